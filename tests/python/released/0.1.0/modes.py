import numpy as np
import pyrnn

reviews = ["great food and fast delivery", "cold soup and a long wait", "fast and great", "a cold and long evening"]
model = pyrnn.ManyToOne(random_state=0).fit(reviews, ["good", "bad", "good", "bad"])
print(model.predict(["great soup"]), model.predict_proba(["great soup"]), model.classes_)

signals = [np.random.default_rng(n).normal(size=(n, 3)) for n in range(5, 60)]
peaks = [signal[:, 0].max() for signal in signals]
print(pyrnn.ManyToOne(task="regression").fit(signals, peaks).score(signals, peaks))  # R²

sentences = [["we", "like", "eating", "apple"], ["apple", "is", "a", "company"]]
tags = [["-", "-", "-", "fruit"], ["company", "-", "-", "-"]]
tagger = pyrnn.ManyToMany(random_state=0).fit(sentences, tags)
print(tagger.predict([["I", "like", "eating", "apple"]]))

english, chinese = ["good morning", "thank you", "good night"], ["早上好", "谢谢你", "晚安"]
translator = pyrnn.Seq2Seq(random_state=0).fit(english, chinese)
print(translator.predict(["thank you"], beam_size=5))
print(translator.sample(["good night"], temperature=0.8, top_p=0.9, random_state=0))

namer = pyrnn.OneToMany(random_state=0).fit(np.eye(3), ["one", "two", "three"])
print(namer.predict([[0, 1, 0]]))

poet = pyrnn.LanguageModel(hidden_size=64, random_state=0).fit("床前明月光，疑是地上霜。" * 50)
print(poet.generate("床前", max_length=10), poet.perplexity("疑是地上霜。"))

from sklearn.model_selection import cross_val_score

tagger.save("tagger.safetensors")
assert pyrnn.load("tagger.safetensors").predict(sentences) == tags
print(cross_val_score(pyrnn.ManyToOne(task="regression", epochs=5), signals, peaks, cv=3))

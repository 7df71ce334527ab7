import pyrnn

sentences = [["we", "like", "eating", "apple"], ["apple", "is", "a", "company"]]
tags = [["-", "-", "-", "fruit"], ["company", "-", "-", "-"]]

model = pyrnn.ManyToMany().fit(sentences, tags)
print(model.predict([["I", "like", "eating", "apple"]]))
model.save("tagger.safetensors")

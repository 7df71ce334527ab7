import numpy as np
import pyrnn

layer = pyrnn.LSTM(input_size=8, hidden_size=32)
stream, out = layer.stream(), np.empty(32, np.float32)
stream.step(np.zeros(8, np.float32), out=out)  # allocates nothing
saved = stream.state
block = stream.run(np.ones((100, 8), np.float32))
stream.state = saved

calls = layer.stream(batch_size=50)  # 50 sequences that step together
calls.step(np.zeros((50, 8), np.float32))
calls.reset([3, 17])

X = np.random.default_rng(0).normal(size=(100, 20, 2))
detector = pyrnn.ManyToMany(epochs=5).fit(X, X[:, :, 0].cumsum(axis=1) > 0)
live = detector.stream()
print(live.step([0.9, 0.1]), live.run([[0.3, 0.0], [-2.5, 0.2]]), live.probabilities)

small = detector.with_precision("int8")
print(small.score(X, X[:, :, 0].cumsum(axis=1) > 0))
trained = pyrnn.ManyToOne(precision="bfloat16", epochs=2).fit(X, X[:, 0, 0] > 0)

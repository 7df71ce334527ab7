import numpy as np
import pyrnn

X = np.random.default_rng(0).normal(size=(200, 50, 2))
model = pyrnn.ManyToOne(cell="rnn", task="regression", epochs=3, random_state=0).fit(X, X[:, -1, 0])
flow = model.gradient_flow(X, X[:, -1, 0])
print(flow)  # the verdict, the reach and advice
figure = flow.plot()

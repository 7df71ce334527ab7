import numpy as np
import pyrnn

x = np.random.default_rng(0).normal(size=(8, 20, 3))
target = np.tanh(x[:, :, :1].cumsum(axis=1))
layer = pyrnn.GRU(input_size=3, hidden_size=1, random_state=0)
optimizer = pyrnn.optim.Adam(layer, learning_rate=0.05, clip_norm=1.0)
for _ in range(100):
    y, state, tape = layer.forward(x)
    optimizer.step(layer.backward(tape, dy=2 * (y - target) / y.size))
print(np.mean((layer(x)[0] - target) ** 2))

"""Networks of one's own, on batches of sequences of any lengths. Nobody pads or masks.

Example:
    >>> class Reader(nn.Module):
    ...     def __init__(self):
    ...         self.lstm = nn.LSTM(3, 8)
    ...         self.head = nn.Dense(8, 2)
    ...
    ...     def forward(self, x):
    ...         y, state = self.lstm(x)
    ...         return self.head(nn.pool(y, "max"))
    >>> net, x = Reader(), nn.sequences([np.ones((5, 3)), np.zeros((2, 3))])
    >>> optimizer = pyrnn.optim.Adam(net)
    >>> with nn.Tape() as tape:
    ...     loss = nn.cross_entropy(net(x), [0, 1])
    >>> norm = optimizer.step(tape.gradients(loss, net))
    >>> net(x).numpy().shape
    (2, 2)
"""

__path__ = __import__("pkgutil").extend_path(__path__, __name__)  # see pyrnn/__init__.py

from pyrnn.nn.activations import abs, exp, log, relu, sigmoid, silu, softmax, tanh
from pyrnn.nn.attention import attend
from pyrnn.nn.convolution import Conv1d
from pyrnn.nn.crf import CRF
from pyrnn.nn.ctc_loss import ctc
from pyrnn.nn.dense import Dense
from pyrnn.nn.dropping import dropout
from pyrnn.nn.embedding import Embedding
from pyrnn.nn.extending import check_gradients, custom_op
from pyrnn.nn.images import Conv2d, max_pool2d
from pyrnn.nn.initializers import seeded
from pyrnn.nn.losses import binary_cross_entropy, cross_entropy, mae, mse
from pyrnn.nn.mamba import Mamba
from pyrnn.nn.module import Module
from pyrnn.nn.normalization import LayerNorm
from pyrnn.nn.parameter import Parameter
from pyrnn.nn.pooling import mean, pool, sum
from pyrnn.nn.recurrent import GRU, LSTM, RNN, MinGRU
from pyrnn.nn.sequential import Sequential
from pyrnn.nn.shaping import concat, flatten
from pyrnn.nn.tape import Tape
from pyrnn.nn.tensors import Tensor, sequences, tensor

__all__ = [
    "CRF", "GRU", "LSTM", "RNN", "Conv1d", "Conv2d", "Dense", "Embedding", "LayerNorm", "Mamba", "MinGRU", "Module",
    "Parameter", "Sequential", "Tape", "Tensor", "abs", "attend", "binary_cross_entropy", "check_gradients", "concat",
    "cross_entropy", "ctc", "custom_op", "dropout", "exp", "flatten", "log", "mae", "max_pool2d", "mean", "mse", "pool",
    "relu", "seeded", "sequences", "sigmoid", "silu", "softmax", "sum", "tanh", "tensor",
]  # fmt: skip

import enum
from typing import Any, TypeAlias, type_check_only

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Maybe: TypeAlias = _Array | None
_Sequences: TypeAlias = _Array | tuple[_Array, ...]

Cell = enum.Enum("Cell", "rnn gru lstm")
Activation = enum.Enum("Activation", "tanh relu sigmoid identity")
Directions = enum.Enum("Directions", "forward reverse both")
Loss = enum.Enum("Loss", "sigmoid_cross_entropy mse mae quantile")
Precision = enum.Enum("Precision", "float32 float64 bfloat16 int8")
Rule = enum.Enum("Rule", "sgd rmsprop adam")

class Architecture:
    def __init__(
        self,
        cell: Cell,
        inputs: int,
        hidden: int,
        layers: int,
        directions: Directions,
        bias: bool,
        precision: Precision,
        activation: Activation = ...,
        reset_after: bool = ...,
        projection: int = ...,
        peephole: bool = ...,
    ) -> None: ...
    def parameter_shapes(self, layer: int, /) -> dict[str, tuple[int, ...]]: ...

class Dropout:
    def __init__(self, between_layers: float, recurrent: float, seed: int, /) -> None: ...

class OptimizerSettings:
    def __init__(
        self,
        rule: Rule,
        learning_rate: float,
        momentum: float,
        square_decay: float,
        epsilon: float,
        weight_decay: float,
        clip_norm: float,
        /,
    ) -> None: ...

@type_check_only
class Tape:
    def backward(
        self, dy: _Sequences | None, dh: _Maybe, dc: _Maybe, time: int, dx: bool, dstate: bool, deltas: bool, /
    ) -> tuple[list[_Array], Any, Any, Any, Any, Any]: ...
    def trace(self) -> tuple[_Array, _Maybe, _Maybe]: ...

@type_check_only
class Pack:
    trainable: bool
    def stream(self, batch: int, /) -> object: ...
    def run(
        self,
        x: _Sequences,
        ids: _Maybe,
        lengths: _Array,
        h: _Maybe,
        c: _Maybe,
        time: int,
        y: bool,
        dropout: Dropout | None,
        /,
    ) -> tuple[Any, _Array, _Maybe, Any]: ...

@type_check_only
class Linear:
    trainable: bool
    def forward(self, x: _Array, tanh: bool, /) -> _Array: ...
    def backward(
        self, x: _Array, y: _Maybe, dy: _Array, sums: tuple[_Array, _Array] | None, /
    ) -> tuple[Any, tuple[_Array, _Array]]: ...

@type_check_only
class Kernels:
    def Pack(self, architecture: Architecture, parameters: tuple[_Array, ...], trainable: bool, /) -> Pack: ...
    def Linear(self, weight: _Array, bias: _Maybe, trainable: bool, precision: Precision, /) -> Linear: ...
    def embed(self, table: _Array, ids: _Array, /) -> _Array: ...
    def embed_backward(self, ids: _Array, dy: _Array, table_rows: int, /) -> _Array: ...
    def dropout(self, x: _Array, rate: float, seed: int, /) -> _Array: ...
    def pool(self, x: _Array, lengths: _Array, maximum: bool, /) -> tuple[_Array, _Maybe]: ...
    def pool_backward(self, dy: _Array, lengths: _Array, steps: _Maybe, /) -> _Array: ...
    def attend(
        self, queries: _Array, query_lengths: _Array, keys: _Array, key_lengths: _Array, owners: _Maybe, /
    ) -> _Array: ...
    def attend_backward(
        self, queries: _Array, query_lengths: _Array, keys: _Array, key_lengths: _Array, d_joined: _Array, /
    ) -> tuple[_Array, _Array]: ...
    def softmax_cross_entropy(self, logits: _Array, targets: _Array, weights: _Maybe, scale: float, /) -> float: ...
    def pointwise_loss(
        self, kind: Loss, outputs: _Array, targets: _Array, quantiles: _Maybe, weights: _Maybe, scale: float, /
    ) -> float: ...
    def log_softmax(self, logits: _Array, /) -> None: ...
    def optimizer_step(
        self, settings: OptimizerSettings, step: int, slots: tuple[Any, ...], gradients: tuple[Any, ...], /
    ) -> float: ...

float32: Kernels
float64: Kernels
compiler: str

def distinct(ids: _Array, /) -> tuple[_Array, _Array]: ...
def orthonormalize(rows: _Array, /) -> None: ...
def instruction_set() -> str: ...
def supported_instruction_sets() -> list[str]: ...
def dot_product(precision: Precision, /) -> str | None: ...
def spin(rounds: int, /) -> float: ...
def default_num_threads() -> int: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...

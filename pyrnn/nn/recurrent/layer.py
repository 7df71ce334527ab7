"""What the recurrent layers share: their weights, and the way into and out of the core."""

import math
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from pyrnn import checks
from pyrnn.native import FLOAT_TYPES, Array, core, kernels_for, split
from pyrnn.nn._batch_loops import arrays_of, versions_of
from pyrnn.nn.errors import NetworkError
from pyrnn.nn.initializers import Initializer, initializer_for
from pyrnn.nn.module import Module
from pyrnn.nn.parameter import PackCache, Parameter
from pyrnn.nn.recurrent.forms import END_TO_END, Form, read_input
from pyrnn.nn.recurrent.on_tensors import recur
from pyrnn.nn.tensors import Tensor
from pyrnn.storage import PathLike
from pyrnn.storage.gates import SUFFIXES
from pyrnn.stream import Stream

State = Array | tuple[Array, Array]


@dataclass(frozen=True, repr=False)
class Tape:
    """What `backward` needs from one call of `forward`. It owns its memory and can be used again."""

    layer: Layer
    form: Form
    native: core.Tape


@dataclass(frozen=True)
class Gradients:
    params: dict[str, Array]  # under the names of `state_dict`
    x: Any  # in the form of x; None if it was not asked for
    state: State  # of the initial state


@dataclass(frozen=True)
class Trace:
    """Every step of every layer and direction. Arrays are (L*D, B, T, H), or (L*D, T, H) for each bare sequence."""

    hidden: Any
    cell: Any  # None but for an LSTM
    gates: dict[str, Any]  # after their activations


class Layer(Module):
    """A stack of recurrent layers. It holds no state between calls and never changes the caller's arrays.

    It works on tensors, as a module of a network, and on plain arrays. B is the batch, T time, I inputs, H hidden
    units, L layers and D directions.
    """

    cell: ClassVar[str]
    gate_names: ClassVar[tuple[str, ...]] = ()
    proj_size = 0
    layer_norm = False
    activation, recurrent_activation = "tanh", "sigmoid"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        bidirectional: bool,
        bias: bool,
        dropout: float,
        recurrent_dropout: float,
        precision: str,
        random_state: Any,
        reverse: bool,
    ) -> None:
        self.input_size = checks.integer("input_size", input_size)
        self.hidden_size = checks.integer("hidden_size", hidden_size)
        self.num_layers = checks.integer("num_layers", num_layers)
        self.bidirectional = checks.flag("bidirectional", bidirectional)
        self.bias = checks.flag("bias", bias)
        self.dropout = checks.number("dropout", dropout, "[0, 1]")
        self.recurrent_dropout = checks.number("recurrent_dropout", recurrent_dropout, "[0, 1)")
        self.precision = checks.choice("precision", precision, FLOAT_TYPES)
        self.reverse = checks.flag("reverse", reverse)
        if self.reverse and self.bidirectional:
            raise ValueError("reverse=True is one direction, and bidirectional=True is both; choose one")
        initializer = initializer_for(random_state, self.dtype)
        weights = self._initial_weights(initializer)
        self._names = " ".join(weights)  # one str, so that the search for parts passes over it
        for name in list(weights):
            setattr(self, name, Parameter(weights.pop(name), decays=not name.startswith("gain")))
        self._rng = np.random.default_rng(initializer.rng.integers(2**63))
        self._packs: PackCache[core.Pack] = PackCache()

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the weights, the states and the outputs."""
        return FLOAT_TYPES[self.precision]

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def output_size(self) -> int:
        return self.directions * (self.proj_size or self.hidden_size)

    @property
    def state_sizes(self) -> list[int]:
        """Of one layer and direction's h, and if there is one, c."""
        return [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.cell == "lstm")

    def __call__(self, x: Any, state: Any = None, lengths: Any = None) -> tuple[Any, Any]:
        """Run the layers. On arrays that is inference, which keeps nothing and drops nothing.

        Args:
            x: A tensor of sequences; or a padded (B, T, I) array, one (T, I) sequence, or a list of those.
            state: The first `h`, or `(h, c)` for an LSTM; zeros by default. With arrays each is (L*D, B, H), or
                (L*D, H) for one sequence. With a tensor each is a tensor with a row of L*D*H for each sample.
            lengths: With a padded array, each sequence's steps. Those past it are never read, and give zeros.

        Returns:
            `(y, state)`. `y` has the form of `x`, with D*H features. `state` is the last, in the form above.

        Example:
            >>> y, (h, c) = pyrnn.LSTM(3, 8)(np.ones((2, 5, 3)), lengths=[5, 2])
            >>> y.shape, h.shape
            ((2, 5, 8), (1, 2, 8))
        """
        if not isinstance(x, Tensor):
            return self._run(x, state, lengths, None)[:2]
        if lengths is not None:
            raise ValueError("lengths goes with a padded array; a tensor has its own")
        return self.on_tensor(x, state)

    def on_tensor(self, x: Tensor, state: Any = None, outputs: bool = True) -> tuple[Any, Any]:
        """Without `outputs`, y is None and costs nothing."""
        try:
            return recur(self, x, state, outputs)
        except NetworkError as error:
            self._claim(error)
            raise

    def forward(self, x: Any, state: Any = None, lengths: Any = None) -> tuple[Any, State, Tape]:
        """The training pass on arrays, with dropout. The arguments are those of a call.

        Returns:
            `(y, state, tape)`, where the tape is for `backward`.

        Example:
            >>> y, state, tape = pyrnn.GRU(3, 8).forward(np.ones((2, 5, 3)))
        """
        if isinstance(x, Tensor):
            raise TypeError("forward takes arrays; with a tensor, call the layer itself: y, state = layer(x)")
        checks.trainable(self.precision)
        seed = self._rng.bit_generator.random_raw() if self.dropout or self.recurrent_dropout else 0
        return self._run(x, state, lengths, core.Dropout(self.dropout, self.recurrent_dropout, seed))

    def backward(self, tape: Tape, dy: Any, dstate: Any = None, input_gradient: bool = True) -> Gradients:
        """Backpropagation through time.

        Args:
            tape: From `forward`.
            dy: The gradient of `y`, in its form, or None.
            dstate: The gradient of the last state, in its form, or None.
            input_gradient: Whether to compute that of `x`.

        Returns:
            The gradients `.params`, `.x` and `.state`.

        Example:
            >>> layer = pyrnn.GRU(3, 8)
            >>> y, state, tape = layer.forward(np.ones((2, 5, 3)))
            >>> layer.backward(tape, np.ones_like(y)).params["weight_hh_l0"].shape
            (24, 8)
        """
        if not isinstance(tape, Tape):
            raise TypeError(f"tape must be the third result of forward, got {type(tape).__name__}")
        if tape.layer is not self:
            raise ValueError("this tape was recorded by another layer")
        form = tape.form
        dy = None if dy is None else form.read("dy", dy, self.output_size, self.dtype)
        dh, dc = self._read_state("dstate", dstate, form)
        wanted = checks.flag("input_gradient", input_gradient)
        arrays, dx, dh, dc = tape.native.backward(dy, dh, dc, form.time, dx=wanted, dstate=True)
        params = dict(zip(self._names.split(), arrays, strict=True))
        return Gradients(params, form.restore(dx) if wanted else None, _state(dh, dc, form))

    def trace(self, x: Any, state: Any = None, lengths: Any = None) -> Trace:
        """The hidden state, cell state and gates at every step, without dropout. The arguments are a call's arrays.

        Example:
            >>> pyrnn.LSTM(3, 8).trace(np.ones((2, 5, 3))).gates["forget"].shape
            (1, 2, 5, 8)
        """
        tape = self._run(x, state, lengths, core.Dropout(0, 0, 0))[2]
        h, c, gates = tape.native.trace()
        parts = [] if gates is None else np.split(gates, len(self.gate_names), axis=-1)
        named = {name: _by_pass(part, tape.form) for name, part in zip(self.gate_names, parts, strict=True)}
        return Trace(_by_pass(h, tape.form), None if c is None else _by_pass(c, tape.form), named)

    def stream(self, batch_size: int | None = None) -> Stream:
        """A stream over the weights as they are now. The layer must run forwards only.

        Args:
            batch_size: How many sequences step together; by default one, with no batch axis.

        Example:
            >>> pyrnn.LSTM(3, 8).stream().step(np.ones(3)).shape
            (8,)
        """
        return Stream(self.pack(False), batch_size)

    def _own_names(self, state: dict[str, Any]) -> dict[str, Any]:
        """A PyTorch cell's weights lack the layer's number."""
        numbered = {f"{name}_l0": value for name, value in state.items()}
        return numbered if numbered.keys() == self.weights.keys() else state

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, but for the seed."""
        return {
            name: getattr(self, name) for name in checks.signature_of(type(self)).parameters if name != "random_state"
        }

    def to_onnx(self, path: PathLike) -> None:
        """Write a graph from `x`, `lengths`, `h0` and `c0` to `y`, `h` and `c`, for any batch size and length.

        Example:
            >>> pyrnn.GRU(3, 8).to_onnx("gru.onnx")
        """
        from pyrnn.export.onnx_model import export_layer  # late, to keep `import pyrnn` quick

        export_layer(self, path)

    def parameters(self) -> tuple[Parameter, ...]:
        """In the core's order."""
        return self._own_parameters(self)

    def pack(self, trainable: bool) -> core.Pack:
        """The core's copy of the weights as they are now."""
        versions = versions_of(self.parameters()), self.precision
        return self._packs.get(versions, trainable, self._make_pack)

    def _set_precision(self, precision: str) -> None:
        super()._set_precision(precision)
        vars(self).pop("_architecture", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_architecture", "_own_parameters")}

    @cached_property
    def _own_parameters(self) -> Any:
        names = self._names.split()
        return attrgetter(*names) if len(names) > 1 else lambda layer: (getattr(layer, names[0]),)

    def _make_pack(self, trainable: bool) -> core.Pack:
        return kernels_for(self.dtype).Pack(self._architecture, arrays_of(self.parameters()), trainable)

    def _cell_options(self) -> dict[str, Any]:
        """The cell's own arguments to `core.Architecture`."""
        raise NotImplementedError

    @cached_property
    def _architecture(self) -> core.Architecture:
        directions = core.Directions["both" if self.bidirectional else "reverse" if self.reverse else "forward"]
        sizes = self.input_size, self.hidden_size, self.num_layers
        return core.Architecture(
            core.Cell[self.cell], *sizes, directions, self.bias, core.Precision[self.precision], **self._cell_options()
        )

    def _initial_weights(self, initializer: Initializer) -> dict[str, Array]:
        weights, hidden = {}, self.hidden_size
        layers = [self._architecture.parameter_shapes(layer) for layer in range(self.num_layers)]
        initializer.expect(self.directions * sum(math.prod(shape) for shapes in layers for shape in shapes.values()))
        for layer, shapes in enumerate(layers):
            for suffix in SUFFIXES[: self.directions]:
                for name, shape in shapes.items():
                    if name == "weight_hh":  # orthogonal, so that at first it neither shrinks nor grows a gradient
                        array = initializer.orthogonal(shape, shape[0] // hidden)
                    elif len(shape) == 2:
                        array = initializer.uniform(shape, hidden**-0.5)
                    else:
                        array = initializer.zeros(shape) + name.startswith("gain")
                    if name == "bias_ih" and self.cell == "lstm":
                        array[hidden : 2 * hidden] = 1  # the forget gate starts open
                    weights[f"{name}_l{layer}{suffix}"] = array
        return weights

    def _run(self, x: Any, state: Any, lengths: Any, dropout: core.Dropout | None) -> tuple[Any, State, Tape]:
        x, form = read_input(x, lengths, self.input_size, self.dtype)
        h, c = self._read_state("state", state, form)
        pack = self.pack(trainable=dropout is not None and self.precision != "int8")
        y, h, c, tape = pack.run(x, form.lengths, h, c, form.time, ids=None, outputs=True, dropout=dropout)
        return form.restore(y), _state(h, c, form), tape and Tape(self, form, tape)

    def _read_state(self, name: str, state: Any, form: Form) -> tuple[Array | None, Array | None]:
        def part(label: str, value: Any, width: int) -> Array | None:
            if value is None:
                return None
            array = np.require(checks.real_array(label, value), self.dtype, ["C", "A"])
            shape = (self.num_layers * self.directions, len(form.lengths), width)
            if array.shape != shape and not (form.single and array.shape == shape[::2]):
                raise ValueError(
                    f"{label} must have shape {shape} (layers * directions, batch, size), got {array.shape}"
                )
            return array.reshape(shape)

        if state is None:
            return None, None
        if self.cell != "lstm":
            if isinstance(state, tuple):
                raise TypeError(f"{name} of a {type(self).__name__} is one array; only an LSTM's is a pair")
            return part(name, state, self.hidden_size), None
        if not isinstance(state, (tuple, list)) or len(state) != 2:
            raise TypeError(f"{name} of an LSTM must be a pair (h, c), got {type(state).__name__}")
        return part(f"{name}'s h", state[0], self.proj_size or self.hidden_size), part(
            f"{name}'s c", state[1], self.hidden_size
        )


def _state(h: Array, c: Array | None, form: Form) -> State:
    if form.single:
        return h[:, 0] if c is None else (h[:, 0], c[:, 0])
    return h if c is None else (h, c)


def _by_pass(steps: Array, form: Form) -> Any:
    """Gives a (passes, all steps, width) array the caller's form, behind the axis of passes."""
    if form.listed:
        return [sequence.swapaxes(0, 1) for sequence in split(steps.swapaxes(0, 1), form.lengths)]
    if form.time == END_TO_END:
        return steps
    padded = np.zeros((len(steps), len(form.lengths), form.time, steps.shape[-1]), steps.dtype)
    padded[:, np.arange(form.time) < form.lengths[:, None]] = steps
    return padded

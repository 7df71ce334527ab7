"""The cells. Where PyTorch has one, the equations, parameter names and gate order are its."""

from typing import Any

from pyrnn import checks
from pyrnn.native import core
from pyrnn.nn.recurrent.layer import Layer

ACTIVATIONS = tuple(core.Activation.__members__)
GATE_SLOPES = {"sigmoid": 0.0, "hard_sigmoid": 1 / 6, "steep_hard_sigmoid": 0.2}  # the core takes 0 for the smooth one


class RNN(Layer):
    """The Elman network: h' = activation(U x + W h + b).

    Args:
        input_size: I, the features of a step.
        hidden_size: H, the units of each layer and direction.
        num_layers: L, the layers in the stack.
        bidirectional: Whether each layer also reads from the end, which doubles the output's features.
        bias: Whether the gates have biases.
        dropout: The share of the outputs between layers that training drops.
        recurrent_dropout: The same for the state that enters the recurrent product, with one mask for all steps.
        precision: "float32", "float64", "bfloat16", or for inference "int8".
        random_state: Seeds the first weights, and dropout on arrays.
        reverse: Whether it reads from the end alone. The outputs stay in the input's order.
        activation: "tanh", "relu", "sigmoid" or "identity".

    Example:
        >>> y, state = pyrnn.RNN(3, 8, bidirectional=True)([np.ones((5, 3)), np.ones((2, 3))])
        >>> [steps.shape for steps in y]
        [(5, 16), (2, 16)]
    """

    cell = "rnn"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        bias: bool = True,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        precision: str = "float32",
        random_state: Any = None,
        *,
        reverse: bool = False,
        activation: str = "tanh",
    ) -> None:
        self.activation = checks.choice("activation", activation, ACTIVATIONS)
        super().__init__(
            input_size,
            hidden_size,
            num_layers,
            bidirectional,
            bias,
            dropout,
            recurrent_dropout,
            precision,
            random_state,
            reverse,
        )

    def _cell_options(self) -> dict[str, Any]:
        return {"activation": core.Activation[self.activation]}


class GRU(Layer):
    """The gated recurrent unit::

        r, z = sigmoid(U x + W h + b)
        n = tanh(U x + b_ih + r * (W h + b_hh))
        h' = (1 - z) * n + z * h

    Args:
        input_size: I, the features of a step.
        hidden_size: H, the units of each layer and direction.
        num_layers: L, the layers in the stack.
        bidirectional: Whether each layer also reads from the end, which doubles the output's features.
        bias: Whether the gates have biases.
        dropout: The share of the outputs between layers that training drops.
        recurrent_dropout: The same for the state that enters the recurrent product, with one mask for all steps.
        precision: "float32", "float64", "bfloat16", or for inference "int8".
        random_state: Seeds the first weights, and dropout on arrays.
        reverse: Whether it reads from the end alone. The outputs stay in the input's order.
        reset_after: False gives the first published form, n = tanh(U x + b_ih + W (r * h) + b_hh).
        layer_norm: Whether U x and W h are each normalised over all their gates, and multiplied by `gain_ih` and
            `gain_hh`, before their biases are added.
        activation: In place of tanh: "relu", "sigmoid" or "identity".
        recurrent_activation: The gates': "sigmoid"; or clipped to [0, 1], "hard_sigmoid", which is x / 6 + 0.5, or
            "steep_hard_sigmoid", x / 5 + 0.5.

    Example:
        >>> y, state = pyrnn.GRU(3, 8, bidirectional=True)([np.ones((5, 3)), np.ones((2, 3))])
        >>> [steps.shape for steps in y]
        [(5, 16), (2, 16)]
    """

    cell = "gru"
    gate_names = ("reset", "update", "candidate")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        bias: bool = True,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        precision: str = "float32",
        random_state: Any = None,
        *,
        reverse: bool = False,
        reset_after: bool = True,
        layer_norm: bool = False,
        activation: str = "tanh",
        recurrent_activation: str = "sigmoid",
    ) -> None:
        self.activation = checks.choice("activation", activation, ACTIVATIONS)
        self.recurrent_activation = checks.choice("recurrent_activation", recurrent_activation, GATE_SLOPES)
        self.layer_norm = checks.flag("layer_norm", layer_norm)
        self.reset_after = checks.flag("reset_after", reset_after)
        super().__init__(
            input_size,
            hidden_size,
            num_layers,
            bidirectional,
            bias,
            dropout,
            recurrent_dropout,
            precision,
            random_state,
            reverse,
        )

    def _cell_options(self) -> dict[str, Any]:
        return {"reset_after": self.reset_after, **_gated_options(self)}


class LSTM(Layer):
    """Long short-term memory. Its state is a pair `(h, c)`::

        i, f, o = sigmoid(U x + W h + b),  g = tanh(U x + W h + b)
        c' = f * c + i * g
        h' = o * tanh(c')

    Args:
        input_size: I, the features of a step.
        hidden_size: H, the units of each layer and direction.
        num_layers: L, the layers in the stack.
        bidirectional: Whether each layer also reads from the end, which doubles the output's features.
        bias: Whether the gates have biases.
        dropout: The share of the outputs between layers that training drops.
        recurrent_dropout: The same for the state that enters the recurrent product, with one mask for all steps.
        precision: "float32", "float64", "bfloat16", or for inference "int8".
        random_state: Seeds the first weights, and dropout on arrays.
        reverse: Whether it reads from the end alone. The outputs stay in the input's order.
        proj_size: If above 0, h' is then multiplied by `weight_hr`, down to this size.
        peephole: Whether i and f also see c, and o sees c', through one weight a unit (`weight_peephole`: i, f, o).
        layer_norm: Whether the gates are LN(U x) + LN(W h), and h' = o * tanh(LN(c')). The norms have the gains
            `gain_ih`, `gain_hh` and `gain_c`, and the biases `bias_ih`, `bias_hh` and `bias_c`. The state keeps c raw.
        activation: In place of tanh: "relu", "sigmoid" or "identity".
        recurrent_activation: The gates': "sigmoid"; or clipped to [0, 1], "hard_sigmoid", which is x / 6 + 0.5, or
            "steep_hard_sigmoid", x / 5 + 0.5.

    Example:
        >>> y, state = pyrnn.LSTM(3, 8, bidirectional=True)([np.ones((5, 3)), np.ones((2, 3))])
        >>> [steps.shape for steps in y]
        [(5, 16), (2, 16)]
    """

    cell = "lstm"
    gate_names = ("input", "forget", "candidate", "output")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        bias: bool = True,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        precision: str = "float32",
        random_state: Any = None,
        *,
        reverse: bool = False,
        proj_size: int = 0,
        peephole: bool = False,
        layer_norm: bool = False,
        activation: str = "tanh",
        recurrent_activation: str = "sigmoid",
    ) -> None:
        self.activation = checks.choice("activation", activation, ACTIVATIONS)
        self.recurrent_activation = checks.choice("recurrent_activation", recurrent_activation, GATE_SLOPES)
        self.layer_norm = checks.flag("layer_norm", layer_norm)
        self.proj_size = checks.integer("proj_size", proj_size, 0)
        self.peephole = checks.flag("peephole", peephole)
        super().__init__(
            input_size,
            hidden_size,
            num_layers,
            bidirectional,
            bias,
            dropout,
            recurrent_dropout,
            precision,
            random_state,
            reverse,
        )

    def _cell_options(self) -> dict[str, Any]:
        return {"projection": self.proj_size, "peephole": self.peephole, **_gated_options(self)}


class MinGRU(Layer):
    """The minimal GRU of Feng and others (2024). Its gates read only the input, so no product waits for the state::

        z = sigmoid(U_z x + b_z)
        h' = (1 - z) * h + z * g(U_h x + b_h),  where g(v) is v + 0.5 from 0 up, and sigmoid(v) below

    `weight_ih_l0` holds U_z above U_h, and `bias_ih_l0` holds b_z and then b_h.

    Args:
        input_size: I, the features of a step.
        hidden_size: H, the units of each layer and direction.
        num_layers: L, the layers in the stack.
        bidirectional: Whether each layer also reads from the end, which doubles the output's features.
        bias: Whether the gates have biases.
        dropout: The share of the outputs between layers that training drops.
        precision: "float32", "float64", "bfloat16", or for inference "int8".
        random_state: Seeds the first weights, and dropout on arrays.
        reverse: Whether it reads from the end alone. The outputs stay in the input's order.

    Example:
        >>> y, state = nn.MinGRU(3, 8)(nn.sequences([np.ones((5, 3)), np.ones((2, 3))]))
        >>> y
        Tensor(2 sequences of 2 to 5 steps, shape (8,))
    """

    cell = "mingru"
    gate_names = ("update", "candidate")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bidirectional: bool = False,
        bias: bool = True,
        dropout: float = 0.0,
        *,
        precision: str = "float32",
        random_state: Any = None,
        reverse: bool = False,
    ) -> None:
        super().__init__(
            input_size, hidden_size, num_layers, bidirectional, bias, dropout, 0.0, precision, random_state, reverse
        )

    def _cell_options(self) -> dict[str, Any]:
        return {}


def _gated_options(layer: GRU | LSTM) -> dict[str, Any]:
    activation, slope = core.Activation[layer.activation], GATE_SLOPES[layer.recurrent_activation]
    return {"layer_norm": layer.layer_norm, "activation": activation, "gate_slope": slope}


CELLS: dict[str, Any] = {kind.cell: kind for kind in (LSTM, GRU, RNN)}

"""What `cell="mingru"` and `"mamba"` build. Those layers are linear in their state, so they work in residual blocks."""

from pyrnn import nn
from pyrnn.nn.channel_filter import ChannelFilter
from pyrnn.nn.shaping import reverse
from pyrnn.options import Options

KERNEL_SIZE, EXPANSION = 4, 2  # Mamba's own


class MambaBlock(nn.Module):
    def __init__(self, width: int, dropout: float, precision: str) -> None:
        self.dropout = dropout
        self.norm = nn.LayerNorm(width, precision=precision)
        self.mamba = nn.Mamba(width, precision=precision)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        y, _ = self.mamba(self.norm(x))
        return x + nn.dropout(y, self.dropout)


class MinGruBlock(nn.Module):
    """The gates see no state, so a convolution shows them the latest steps, and dense layers mix what was kept."""

    def __init__(self, width: int, dropout: float, precision: str) -> None:
        self.dropout = dropout
        self.norm = nn.LayerNorm(width, precision=precision)
        self.filter = ChannelFilter(width, KERNEL_SIZE, bias=True, precision=precision)
        self.gru = nn.MinGRU(width, width, precision=precision)
        self.dense_norm = nn.LayerNorm(width, precision=precision)
        self.widen = nn.Dense(width, EXPANSION * width, precision=precision)
        self.narrow = nn.Dense(EXPANSION * width, width, precision=precision)

    def forward(self, x: nn.Tensor) -> nn.Tensor:
        latest, _ = self.filter(self.norm(x))
        y, _ = self.gru(latest)
        x = x + nn.dropout(y, self.dropout)
        return x + nn.dropout(self.narrow(nn.silu(self.widen(self.dense_norm(x)))), self.dropout)


BLOCKS = {"mamba": MambaBlock, "mingru": MinGruBlock}


class Blocks(nn.Module):
    """Stands where recurrent layers would. Each direction has a stack of blocks to itself."""

    def __init__(self, options: Options, input_size: int, bidirectional: bool) -> None:
        self.cell, width, precision = options.cell, options.hidden_size, options.precision
        self.stacks = [
            nn.Sequential(
                nn.Dense(input_size, width, precision=precision),
                *(BLOCKS[self.cell](width, options.dropout, precision) for _ in range(options.num_layers)),
                nn.LayerNorm(width, precision=precision),
            )
            for _ in range(1 + bidirectional)
        ]
        self.output_size = len(self.stacks) * width

    def forward(self, x: nn.Tensor) -> tuple[nn.Tensor, None]:
        """Their states stay within them, unless a `Carry` keeps those."""
        return _in_order(self._by_direction(x)), None

    def outputs_and_last(self, x: nn.Tensor) -> tuple[nn.Tensor, nn.Tensor]:
        outputs = self._by_direction(x)
        return _in_order(outputs), nn.concat([nn.pool(y, "last") for y in outputs])

    def _by_direction(self, x: nn.Tensor) -> list[nn.Tensor]:
        return [stack(reverse(x) if backwards else x) for backwards, stack in enumerate(self.stacks)]


def _in_order(outputs: list[nn.Tensor]) -> nn.Tensor:
    return outputs[0] if len(outputs) == 1 else nn.concat([outputs[0], reverse(outputs[1])])

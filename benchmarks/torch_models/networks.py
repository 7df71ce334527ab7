"""The networks that the models are made of. Steps are (T, B, ...)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.torch_models.data import BEGIN, NO_TARGET, STOP, UNKNOWN, Lexicon, padding


def recurrent_layer(cell: str, inputs: int, hidden: int) -> nn.RNNBase:
    """Initialised like pyrnn's: orthogonal recurrent weights, and an open forget gate."""
    layer = getattr(nn, cell.upper())(inputs, hidden)
    with torch.no_grad():
        for gate in layer.weight_hh_l0.view(-1, hidden, hidden):
            nn.init.orthogonal_(gate)
        if cell == "lstm":
            layer.bias_ih_l0.view(4, hidden)[1].add_(1)
    return layer


def token_loss(logits: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction=reduction)


class Reversal:
    """Reverses each sequence within its length, so that the padding stays at the end."""

    def __init__(self, lengths: Tensor) -> None:
        batch, time = len(lengths), int(lengths.max())
        source = (lengths - torch.arange(1, time + 1).unsqueeze(1)).remainder(time)
        self.rows = (source * batch + torch.arange(batch)).view(-1)

    def __call__(self, steps: Tensor) -> Tensor:
        return steps.reshape(len(self.rows), -1).index_select(0, self.rows).view(steps.shape)


class WordEmbedding(nn.Embedding):
    """Half the time a word seen once trains the unknown word's vector instead."""

    def __init__(self, lexicon: Lexicon, width: int) -> None:
        super().__init__(lexicon.size, width)
        self.weight.data *= 0.3
        self.chance_of_hiding = lexicon.seen_once * 0.5

    def forward(self, ids: Tensor) -> Tensor:
        if self.training:
            ids = ids.masked_fill(torch.rand(ids.shape) < self.chance_of_hiding[ids], UNKNOWN)
        return super().forward(ids)


@dataclass
class Reading:
    """Each direction's outputs, in the order it made them. They are joined only on demand."""

    passes: list[Tensor]
    lengths: Tensor
    reverse: Reversal | None

    def steps(self) -> Tensor:
        return torch.cat([self.passes[0], self.reverse(self.passes[1])], dim=2) if self.reverse else self.passes[0]

    def summary(self) -> Tensor:
        ends = self.lengths - 1, torch.arange(len(self.lengths))
        return torch.cat([outputs[ends] for outputs in self.passes], dim=1)


class Reader(nn.Module):
    def __init__(self, embedding: nn.Module, layers: list[nn.RNNBase]) -> None:
        super().__init__()
        self.embedding, self.layers = embedding, nn.ModuleList(layers)
        self.width = sum(layer.hidden_size for layer in layers)

    def forward(self, steps: Tensor, lengths: Tensor) -> Reading:
        x, reverse = self.embedding(steps), Reversal(lengths) if len(self.layers) == 2 else None
        inputs = [x, reverse(x)] if reverse else [x]
        return Reading([layer(x)[0] for layer, x in zip(self.layers, inputs, strict=True)], lengths, reverse)


class Attention(nn.Module):
    def __init__(self, source_width: int, hidden: int) -> None:
        super().__init__()
        self.project, self.blend = nn.Linear(source_width, hidden), nn.Linear(2 * hidden, hidden)

    def over(self, source: Reading) -> Any:
        """A function from the decoder's outputs to the attended ones. The keys are made once."""
        keys = self.project(source.steps()).swapaxes(0, 1)
        barred = torch.where(padding(source.lengths).T.unsqueeze(1), -torch.inf, 0.0)

        def attend(y: Tensor) -> Tensor:
            context = torch.baddbmm(barred, y.swapaxes(0, 1), keys.mT).softmax(dim=2).bmm(keys)
            return self.blend(torch.cat([y, context.swapaxes(0, 1)], dim=2)).tanh()

        return attend


class Predictor(nn.Module):
    """From tokens to the logits of the next ones."""

    def __init__(self, words: int, layer: nn.RNNBase) -> None:
        super().__init__()
        self.embedding, self.layer = nn.Embedding(words, layer.input_size), layer
        self.head = nn.Linear(layer.hidden_size, words)

    def forward(self, ids: Tensor, state: Any, attend: Any = None) -> tuple[Tensor, Any]:
        y, state = self.layer(self.embedding(ids), state)
        return self.head(attend(y) if attend else y), state


class Writer(nn.Module):
    """A `Predictor` whose first state comes from a vector."""

    def __init__(self, source_width: int, predictor: Predictor) -> None:
        super().__init__()
        self.bridge, self.predictor = nn.Linear(source_width, predictor.layer.hidden_size), predictor

    def loss(self, targets: Tensor, source: Tensor, attend: Any) -> Tensor:
        """`targets` end with STOP."""
        fed = nn.functional.pad(targets[:-1], (0, 0, 1, 0), value=BEGIN)
        fed.masked_fill_(fed == NO_TARGET, STOP)
        return token_loss(self.predictor(fed, self._first_state(source), attend)[0], targets)

    def write(self, limit: int, source: Tensor, attend: Any) -> tuple[Tensor, Tensor]:
        """The likeliest token at each step, and the lengths before STOP."""
        state, written = self._first_state(source), [torch.full((1, len(source)), BEGIN)]
        going, lengths = torch.ones(len(source), dtype=torch.bool), torch.zeros(len(source), dtype=torch.long)
        for _ in range(limit):
            logits, state = self.predictor(written[-1], state, attend)
            written.append(logits.argmax(dim=2))
            going &= written[-1][0] != STOP
            if not going.any():
                break
            lengths += going
        return torch.cat(written[1:]), lengths

    def _first_state(self, source: Tensor) -> Any:
        h = torch.tanh(self.bridge(source)).unsqueeze(0)
        return (h, h) if self.predictor.layer.mode == "LSTM" else h

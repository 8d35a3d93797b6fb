"""Fits the weights of a trace network. Only training needs PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from raypipe.actors.lanes import WIDE
from raypipe.actors.trace_network import LOG_WIDTH, LOGIT, SHIFT, Evidence
from raypipe.actors.traces import Traces
from raypipe.training.optimising import Schedule, halved_precision, optimise_in_shares

_PIECE_POINTS = 700
_CHANNELS = 16


class Piece(NamedTuple):
    """Some neighbouring traces of one view."""

    inputs: np.ndarray  # (points, sections + facts) float16
    neighbours: np.ndarray  # (layers, 2, points) int16; -1 for none
    targets: np.ndarray  # (points, 3) float16


def cut_pieces(
    traces: Traces, evidence: Evidence, targets: np.ndarray, most: int, random: np.random.Generator
) -> list[Piece]:
    """At most `most` pieces, each of whole traces that lie together."""
    counts, owners = traces.counts(), traces.owners()
    middles = traces.points[(traces.offsets[:-1] + traces.offsets[1:]) // 2, :2]
    groups, pending = [], [np.arange(len(counts))] if len(counts) else []
    while pending:
        group = pending.pop()
        if counts[group].sum() <= 1.4 * _PIECE_POINTS or len(group) == 1:
            groups.append(group)
        else:
            pending += np.array_split(
                group[middles[group, np.ptp(middles[group], axis=0).argmax()].argsort()], 2
            )
    pieces = []
    for index in random.permutation(len(groups))[:most]:
        chosen = np.flatnonzero(np.isin(owners, groups[index]))
        renumbered = np.full(len(owners) + 1, -1, np.int16)
        renumbered[chosen] = np.arange(len(chosen))
        inputs = np.concatenate([evidence.sections[chosen], evidence.facts[chosen]], axis=1, dtype=np.float16)
        pieces.append(
            Piece(inputs, renumbered[evidence.neighbours[..., chosen]], targets[chosen].astype(np.float16))
        )
    return pieces


class Network(torch.nn.Module):
    """`actors.trace_network.judge`, for the gradients."""

    def __init__(self, sample: np.ndarray, layers: int, channels: int, outputs: int = 3) -> None:
        super().__init__()
        self.mean = torch.nn.Buffer(torch.tensor(sample.mean(axis=0)))
        self.gain = torch.nn.Buffer(torch.tensor(1 / (sample.std(axis=0) + 0.05)))
        self.input = torch.nn.Linear(sample.shape[1], channels)
        self.hidden = [torch.nn.Linear(3 * channels, channels) for _ in range(layers)]
        self.registered = torch.nn.ModuleList(self.hidden)
        self.output = torch.nn.Linear(channels, outputs)

    def first_layer(self) -> tuple[torch.Tensor, torch.Tensor]:
        """With the standardisation of the inputs folded in."""
        weight = self.input.weight * self.gain
        return weight, self.input.bias - weight @ self.mean

    def forward(self, inputs: torch.Tensor, neighbours: torch.Tensor) -> torch.Tensor:
        """`neighbours` is (layers, points · 3): each point's own index, then its two neighbours'."""
        h = functional.linear(inputs, *self.first_layer()).relu()
        for layer, rows in zip(self.hidden, neighbours, strict=True):
            around = functional.pad(h, (0, 0, 0, 1)).index_select(0, rows)
            h = (h + layer(around.view(len(h), -1))).relu()
        return self.output(h)

    def quickly(self, inputs: torch.Tensor, neighbours: torch.Tensor) -> torch.Tensor:
        """`forward`, in bfloat16 where that is faster."""
        with halved_precision():
            return self(inputs, neighbours).float()

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        weight, bias = self.first_layer()
        weights = {
            "input": weight.T,
            "input_bias": bias,
            "hidden": torch.stack([layer.weight.T for layer in self.hidden]),
            "hidden_bias": torch.stack([layer.bias for layer in self.hidden]),
            "output": functional.pad(self.output.weight.T, (0, WIDE - self.output.out_features)),
            "output_bias": functional.pad(self.output.bias, (0, WIDE - self.output.out_features)),
        }
        return {name: array.contiguous().numpy().copy() for name, array in weights.items()}

    @torch.no_grad()
    def restore(self, weights: dict[str, np.ndarray]) -> None:
        given = {name: torch.tensor(array) for name, array in weights.items()}
        self.input.weight[:] = given["input"].T / self.gain
        self.input.bias[:] = given["input_bias"] + self.mean @ given["input"]
        for layer, weight, bias in zip(self.hidden, given["hidden"], given["hidden_bias"], strict=True):
            layer.weight[:], layer.bias[:] = weight.T, bias
        self.output.weight[:], self.output.bias[:] = given["output"][:, :3].T, given["output_bias"][:3]


def batch(pieces: Sequence[Piece]) -> tuple[torch.Tensor, ...]:
    starts = np.cumsum([0, *(len(piece.inputs) for piece in pieces)])
    count = starts[-1]
    pairs = [
        np.where(piece.neighbours < 0, count, piece.neighbours + start)
        for piece, start in zip(pieces, starts, strict=False)
    ]
    rows = np.empty((len(pairs[0]), count, 3), np.int64)
    rows[..., 0], rows[..., 1:] = np.arange(count), np.concatenate(pairs, axis=2).swapaxes(1, 2)
    inputs, targets = (
        np.concatenate([piece.inputs for piece in pieces]),
        np.concatenate([piece.targets for piece in pieces]),
    )
    return (
        torch.from_numpy(inputs).float(),
        torch.from_numpy(rows).flatten(1),
        torch.from_numpy(targets).float(),
    )


def loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    on = targets[:, LOGIT]
    shift, width = (
        functional.smooth_l1_loss(outputs[:, at], targets[:, at], reduction="none", beta=0.3)
        for at in (SHIFT, LOG_WIDTH)
    )
    return (
        functional.binary_cross_entropy_with_logits(outputs[:, LOGIT], on)
        + (on * (0.3 * shift + 0.3 * width)).mean()
    )


def fit(
    pieces: Sequence[Piece],
    schedule: Schedule,
    seed: int,
    start: dict[str, np.ndarray] | None,
    stepped: Callable[[], object],
) -> dict[str, np.ndarray]:
    """Weights for `judge`, from scratch or by going on from `start`."""
    torch.manual_seed(seed)
    sample = np.concatenate([piece.inputs[::50] for piece in pieces], dtype=np.float32)
    network = Network(sample, len(pieces[0].neighbours), len(start["input_bias"]) if start else _CHANNELS)
    if start:
        network.restore(start)

    def gradients_of(count: int, random: np.random.Generator) -> Iterator[Sequence[torch.Tensor]]:
        while True:
            inputs, neighbours, targets = batch(
                [pieces[at] for at in random.integers(len(pieces), size=count)]
            )
            yield torch.autograd.grad(loss(network.quickly(inputs, neighbours), targets), parameters)

    parameters = list(network.parameters())
    optimise_in_shares(network, schedule, seed, gradients_of, stepped)
    return network.export()

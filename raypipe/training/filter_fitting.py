"""Fits the weights of the learned filter."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from raypipe.actors.learned_filter import network
from raypipe.actors.learned_filter.convolution import MIDDLE, ONE
from raypipe.actors.learned_filter.inputs import INPUTS
from raypipe.schemas.model import FILTER_LAYERS
from raypipe.training import filter_samples as samples
from raypipe.training.optimising import Schedule, halved_precision, optimise_in_shares

_SIDE = 64  # cells of a piece
_OUTSIDE_CHANCE = 0.3  # that a piece is kept whose middle is outside the field
_LINE_SIGMA, _WIDTH_SHARE = 1.1, 0.15  # the target's spread about a centerline: px, and of the vessel's width
_INPUT_GAIN = 3.0  # brings the inputs to about unit spread; it is folded into the first layer
_RARE = -2.5  # the logit that untrained outputs start from


class FilterNetwork(torch.nn.Module):
    """`actors.learned_filter.network.apply_network` in floats. Its layers are matrices, as Muon needs."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = {
            name: torch.nn.Linear(rows * columns * inputs, outputs)
            for name, (rows, columns, inputs, outputs) in FILTER_LAYERS.items()
        }
        self.input, *self.hidden, self.output = self.layers.values()
        self.registered = torch.nn.ModuleList(self.hidden)
        self.output.bias.data[:4] = _RARE

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """(pieces, rows, columns, OUTPUTS) from (pieces, rows, columns, INPUTS) bytes."""
        h, skipped = ((inputs.float() - MIDDLE) * (_INPUT_GAIN / ONE)).permute(0, 3, 1, 2), []
        for name, layer in self.layers.items():
            rows, columns, channels, _ = FILTER_LAYERS[name]
            weight = layer.weight.view(-1, rows, columns, channels).permute(0, 3, 1, 2)
            used = slice(network.CELL_BYTES if name == "leave" else None)
            stride = 2 if name.startswith("down") else 1
            made = functional.conv2d(h, weight[used], layer.bias[used], stride, padding=rows // 3)
            if name.startswith("mix"):
                made += h
            elif name.startswith("down"):
                skipped.append(h)
            elif name.startswith("up"):
                count, _, rows, columns = made.shape
                finer = made.permute(0, 2, 3, 1).reshape(count, rows, columns, 2, -1).transpose(2, 3)
                made = finer.reshape(count, 2 * rows, 2 * columns, -1).permute(0, 3, 1, 2) + skipped.pop()
            h = made if name == "leave" else functional.hardtanh(made, 0, 255 / ONE)
        return h.permute(0, 2, 3, 1)[..., : network.OUTPUTS]

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        arrays = {}
        for name, layer in self.layers.items():
            arrays[name] = layer.weight.T.reshape(FILTER_LAYERS[name]).contiguous().numpy().copy()
            arrays[f"{name}_bias"] = layer.bias.numpy().copy()
        arrays["enter"] *= _INPUT_GAIN
        return arrays

    @torch.no_grad()
    def restore(self, weights: dict[str, np.ndarray]) -> None:
        for name, layer in self.layers.items():
            layer.weight[:] = torch.tensor(weights[name]).flatten(0, 2).T
            layer.bias[:] = torch.tensor(weights[f"{name}_bias"])
        self.input.weight /= _INPUT_GAIN


def loss(outputs: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
    """Both take the channels first, so that each is contiguous."""
    cos, sin, log_width = (cells[at] - MIDDLE for at in (samples.COS, samples.SIN, samples.LOG_WIDTH))
    log_width = log_width / samples.PER_LOG
    variance = _LINE_SIGMA**2 + (_WIDTH_SHARE * log_width.exp()).square()
    lines = torch.exp(
        (cells[samples.DISTANCES].square() * (-0.5 / samples.PER_PX**2 / variance)).clamp(min=-20)
    )
    errors = (
        0.05 * (outputs[network.COS] / network.DIRECTION_GAIN - cos / samples.PER_COS).square()
        + 0.05 * (outputs[network.SIN] / network.DIRECTION_GAIN - sin / samples.PER_COS).square()
        + 0.1 * (outputs[network.LOG_WIDTH] / network.WIDTH_GAIN - log_width).square()
    )
    return functional.binary_cross_entropy_with_logits(outputs[:4], lines) + (lines.mean(0) * errors).mean()


def fit_filter(
    views: Sequence[np.ndarray],
    schedule: Schedule,
    seed: int,
    start: dict[str, np.ndarray] | None,
    stepped: Callable[[], object],
) -> dict[str, np.ndarray]:
    """From samples, from scratch or by going on from `start`."""
    torch.manual_seed(seed)
    fitted = FilterNetwork()
    if start:
        fitted.restore(start)
    side = min(_SIDE, max(min(view.shape[:2]) for view in views))
    views = [view for view in views if min(view.shape[:2]) >= side]

    def next_piece(random: np.random.Generator) -> np.ndarray:
        while True:
            view = views[random.integers(len(views))]
            top, left = (random.integers(length - side + 1) for length in view.shape[:2])
            piece = view[top : top + side, left : left + side]
            in_field = (piece[side // 2, side // 2, :INPUTS] != MIDDLE).any()
            if in_field or random.random() < _OUTSIDE_CHANCE:
                return piece

    def loss_of(count: int, random: np.random.Generator) -> torch.Tensor:
        cells = torch.from_numpy(samples.turn(np.stack([next_piece(random) for _ in range(count)]), random))
        with halved_precision():
            outputs = fitted(cells[..., :INPUTS])
        outputs, cells = (
            part.permute(3, 0, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
            for part in (outputs, cells)
        )
        return loss(outputs, cells)

    optimise_in_shares(fitted, schedule, seed, loss_of, stepped)
    return fitted.export()

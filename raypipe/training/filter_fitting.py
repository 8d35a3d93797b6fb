"""Fits the weights of the learned filter."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from raypipe.actors.learned_filter import network
from raypipe.actors.learned_filter.gradients import backwards, first_scales, forwards
from raypipe.actors.learned_filter.inputs import INPUTS
from raypipe.schemas.model import FILTER_LAYERS
from raypipe.training.filter_loss import loss_slopes, second_opinion
from raypipe.training.filter_samples import SIDE, draw_mosaic
from raypipe.training.grafting import graft
from raypipe.training.optimising import Schedule, optimise_in_shares

_INPUT_GAIN = 3.0  # brings the inputs to about unit spread; it is folded into the first layer
_RARE = -2.5  # the logit that untrained outputs start from
_MOST_TRUST = 0.5  # in the second opinion. It grows from 0 in the second quarter of the steps
_GRAFTED = 0.75  # of the steps. Grafts make the network too bold, which the last steps undo
_PER_SLOPE = 70  # steps of a byte in a slope of 1 by an output
_SPREAD = 4.0  # of a channel's slopes, in steps of a byte: less rounds more to 0, and more clips more
_ADAPTATION = 0.1  # the share of its error that a channel's scale makes up in a step


class FilterWeights(torch.nn.Module):
    """The layers as matrices, which Muon needs."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = {
            name: torch.nn.Linear(rows * columns * inputs, outputs)
            for name, (rows, columns, inputs, outputs) in FILTER_LAYERS.items()
        }
        self.input, *self.hidden, self.output = self.layers.values()
        self.registered = torch.nn.ModuleList(self.hidden)
        self.output.bias.data[:4] = _RARE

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

    def gradients(self, arrays: dict[str, np.ndarray]) -> list[torch.Tensor]:
        """In the order of `parameters`, from those of the exported arrays."""
        found = {}
        for name, layer in self.layers.items():
            gain = _INPUT_GAIN if layer is self.input else 1
            found[layer.weight] = gain * torch.from_numpy(arrays[name]).flatten(0, 2).T
            found[layer.bias] = torch.from_numpy(arrays[f"{name}_bias"])
        return [found[parameter] for parameter in self.parameters()]


def fit_filter(
    views: Sequence[np.ndarray],
    schedule: Schedule,
    seed: int,
    start: dict[str, np.ndarray] | None,
    stepped: Callable[[], object],
) -> dict[str, np.ndarray]:
    """From samples, from scratch or by going on from `start`."""
    torch.manual_seed(seed)
    fitted = FilterWeights()
    if start:
        fitted.restore(start)

    def gradients_of(count: int, random: np.random.Generator) -> Iterator[list[torch.Tensor]]:
        scales = first_scales(_PER_SLOPE)
        for step in range(schedule.steps):
            weights, cells = fitted.export(), draw_mosaic(views, count, random)
            if step < _GRAFTED * schedule.steps:
                graft(cells, np.roll(cells, SIDE, axis=1), random)
            layers, inputs = network.prepare(weights), cells[..., :INPUTS].copy()
            outputs, kept = forwards(layers, inputs)
            trust = _MOST_TRUST * min(max(4 * step / schedule.steps - 1, 0), 1)
            # Trust shrinks the slopes. The sign makes the kernels' rounding err both ways.
            gain = (1 + trust) * (-1) ** step
            opinion = second_opinion(layers, inputs, random) if trust else outputs[..., :4].copy()
            slopes = loss_slopes(outputs, cells, opinion, trust, gain * _PER_SLOPE, random)
            arrays, spreads = backwards(weights, scales, slopes, kept)
            for name in list(scales)[:-1]:  # the outputs' stay
                change = (_SPREAD / spreads[name].clip(_SPREAD / 10)) ** _ADAPTATION
                scales[name] = (scales[name] * change).clip(1e-3, 1e6)
            arrays = {name: array / (gain * cells[..., 0].size) for name, array in arrays.items()}
            yield fitted.gradients(arrays)

    optimise_in_shares(fitted, schedule, seed, gradients_of, stepped)
    return fitted.export()

"""The learned filter's loss, which training knows by its derivatives alone.

It is the cross-entropy of each pixel's chance against the bell along a centerline; and, as far as a cell
lies on that bell, the squared errors of its direction and log width. The bell is blended with the network's
second opinion, of the same cells turned and shifted, which teaches it what an average of turns would know.
"""

import numpy as np
from scipy.special import expit

from raypipe.actors.kernels import kernel
from raypipe.actors.learned_filter import network
from raypipe.actors.learned_filter.convolution import MIDDLE, Layer
from raypipe.training import filter_samples as samples

f32 = np.float32
_COARSEST = 4  # cells in one of the network's coarsest
_SIGNED = np.arange(256) - MIDDLE
_OUTPUTS = _SIGNED / network.OUTPUT_ONE
_CHANCES = np.append(0, expit(_OUTPUTS[1:]))  # a logit that is clipped is pushed no further
_DIRECTION = _OUTPUTS / network.DIRECTION_GAIN, _SIGNED / samples.PER_COS, 0.4 / network.DIRECTION_GAIN
_WIDTH = _OUTPUTS / network.WIDTH_GAIN, _SIGNED / samples.PER_LOG, 0.8 / network.WIDTH_GAIN
# For each output: what its byte stands for, what the sample's byte does, and the weight of their difference.
_TERMS = [(_CHANCES, np.arange(256) / samples.PER_LINE, 1)] * 4 + [_DIRECTION] * 2 + [_WIDTH]
_GIVEN, _WANTED = (np.array([term[side] * term[2] for term in _TERMS], np.float32) for side in range(2))
_FIRST = samples.LINES.start
_QUANTUM = 7  # steps of a byte. Later layers would round the background's single steps away


def second_opinion(layers: dict[str, Layer], inputs: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The logits of each cell's pixels."""
    turn, shift = samples.Turn.draw(random), random.integers(_COARSEST, size=2)
    outputs = network.apply_network(layers, np.roll(turn.of(inputs), shift, (0, 1)))
    return turn.back().of(np.roll(outputs, -shift, (0, 1))[..., :4])


def loss_slopes(
    outputs: np.ndarray,
    cells: np.ndarray,
    opinion: np.ndarray,
    trust: float,
    scale: float,
    random: np.random.Generator,
) -> np.ndarray:
    """By each output, as signed bytes with `scale` steps in 1. They are rounded at random, without bias.

    `trust` is the opinion's share of the blend.
    """
    slopes, dither = np.full(outputs.shape, MIDDLE, np.uint8), random.random(outputs.shape[:2], f32)
    _fill(outputs, cells, opinion, f32(trust), f32(scale / _QUANTUM), dither, slopes)
    return slopes


@kernel
def _fill(
    outputs: np.ndarray,
    cells: np.ndarray,
    opinion: np.ndarray,
    trust: f32,
    scale: f32,
    dither: np.ndarray,
    slopes: np.ndarray,
) -> None:
    for row in range(len(outputs)):
        for column in range(outputs.shape[1]):
            on = f32(0)
            for at in range(len(_GIVEN)):
                given, wanted = (
                    _GIVEN[at, outputs[row, column, at]],
                    _WANTED[at, cells[row, column, _FIRST + at]],
                )
                if at < 4:
                    on += wanted / f32(4)
                    slope = given - wanted + trust * (wanted - _GIVEN[at, opinion[row, column, at]])
                else:
                    slope = on * (given - wanted)
                quanta = np.int32(np.floor(scale * slope + dither[row, column]))
                slopes[row, column, at] = min(max(MIDDLE + _QUANTUM * quanta, 0), 255)

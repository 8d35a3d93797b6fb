"""What the network sees in each cell of 2 × 2 working pixels."""

import cv2
import numpy as np

from raypipe.actors.field.flattening import Flattened
from raypipe.actors.field.resampling import BLUE, RED, Frame, resample
from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.learned_filter.convolution import MIDDLE

f32 = np.float32
INPUTS = (
    8  # the four pixels' green, row by row; red; blue; and whether its first and last pixel are in the field
)
LEVELS, COLOURS = slice(0, 6), slice(4, 6)  # of the inputs
_PER_SPREAD, _INSIDE = f32(12), f32(8)  # steps of a byte
_PEDESTAL = 0.15  # of the colours' mean brightness: blue is often all but black
_MEAN_SIGMA = 1.5  # in cells of 8 px


def gather_inputs(pixels: np.ndarray, frame: Frame, working: Flattened) -> np.ndarray:
    """(rows / 2, columns / 2, INPUTS) signed bytes, which are 0 outside the field.

    Red and blue are coarser than green, as they are in most files, and are flattened much as it is.
    """
    shift, rows, columns = 0.5 / frame.scale, frame.rows // 2, frame.columns // 2
    halved = Frame(frame.left + shift, frame.top + shift, frame.scale / 2, rows, columns)
    colours = resample(pixels, halved, (RED, BLUE))
    inside = (working.green[2::8, 2::8] != 0) & (working.green[6::8, 6::8] != 0)
    samples = [inside, *(plane[1::4, 1::4] + plane[2::4, 2::4] for plane in colours)]
    sums = [cv2.GaussianBlur((plane * inside).astype(f32), (0, 0), _MEAN_SIGMA) for plane in samples]
    means = np.array(sums[1:]) / (2 * sums[0] + f32(1e-9))
    pedestal = _PEDESTAL * max(means[:, inside].sum() / max(2 * inside.sum(), 1), 1)
    means = np.array([cv2.resize(plane, (columns, rows)) for plane in means])
    inputs = np.empty((rows, columns, INPUTS), np.uint8)
    gains = np.repeat(working.gain, 2, axis=1)
    _fill(
        working.green,
        gains,
        np.ascontiguousarray(colours),
        means,
        f32(pedestal),
        inputs.view(np.uint64)[..., 0],
    )
    return inputs


@inlined
def _byte(value: f32) -> np.int32:
    value = value if value > f32(-127) else f32(-127)
    return np.int32((value if value < f32(127) else f32(127)) + f32(MIDDLE + 0.5))


@inlined
def _word(first: f32, second: f32, third: f32, fourth: f32) -> np.uint64:
    """Four bytes at once, lowest first, which lets LLVM vectorise the loop that stores them."""
    return np.uint64(_byte(first) | _byte(second) << 8 | _byte(third) << 16 | _byte(fourth) << 24)


@kernel
def _fill(
    green: np.ndarray,
    gains: np.ndarray,
    colours: np.ndarray,
    means: np.ndarray,
    pedestal: f32,
    out: np.ndarray,
) -> None:
    """The lighting and the local spread are left out: with them, the network overfits."""
    for row in range(out.shape[0]):
        upper, lower, words = green[2 * row], green[2 * row + 1], out[row]
        for column in range(out.shape[1]):
            left, right = np.uint64(2 * column), np.uint64(2 * column + 1)
            a, b, c, d = upper[left], upper[right], lower[left], lower[right]
            greens = _word(_PER_SPREAD * a, _PER_SPREAD * b, _PER_SPREAD * c, _PER_SPREAD * d)
            first, last = f32(a != f32(0)), f32(d != f32(0))
            gain = first * last * _PER_SPREAD * gains[row // 2, column]
            red = (
                gain * (colours[0, row, column] - means[0, row, column]) / (means[0, row, column] + pedestal)
            )
            blue = (
                gain * (colours[1, row, column] - means[1, row, column]) / (means[1, row, column] + pedestal)
            )
            words[column] = greens | _word(red, blue, _INSIDE * first, _INSIDE * last) << np.uint64(32)

"""A first look at a thumbnail's lines: how wide the strongest are, and whether they are dark or bright."""

from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE, Vector, lanes16, larger, load16, smaller, total

_REACH = 3  # px, at every level of the pyramid
_LEVELS = 9  # half an octave apart
_GREY_MARGIN, _COLOUR_MARGIN = 1.05, 1.3  # by which bright lines must win; angiograms are grey


class Survey(NamedTuple):
    polarity: str
    calibre: (
        float  # width of the dominant vessels in the thumbnail's pixels; near 0 if it cannot resolve them
    )


def survey(log_green: np.ndarray, inside: np.ndarray, polarity: str, coloured: bool, whole: bool) -> Survey:
    """`whole` says that a camera's whole field is in view, and so that it has thin vessels too."""
    image = cv2.copyTo(log_green, inside.view(np.uint8), np.full(inside.shape, np.nan, np.float32))
    pyramid = [image]
    if min(image.shape) > 4 * _REACH:
        pyramid.append(cv2.resize(cv2.GaussianBlur(image, (3, 3), 0.6), None, fx=0.707, fy=0.707))
        while len(pyramid) < _LEVELS and min(pyramid[-2].shape) > 10 * _REACH:
            pyramid.append(cv2.resize(pyramid[-2], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    blocks = [_line_energies(level) for level in pyramid]
    if polarity == "auto":
        # Roots make it nearly a vote of the blocks, which burnt-in text or a patch of exudates cannot win.
        dark, bright = np.sqrt(np.concatenate(blocks)).sum(axis=0)
        polarity = "bright" if bright > (_COLOUR_MARGIN if coloured else _GREY_MARGIN) * dark else "dark"

    # Lines of the other polarity measure the noise, but are also the gaps between vessels: half is taken off.
    weighing = (1, -0.5) if polarity == "dark" else (-0.5, 1)
    excess = np.array([energies.sum(axis=0) @ weighing for energies in blocks])
    widths = _REACH * np.sqrt(2) ** np.arange(len(pyramid))
    weights = np.maximum(excess * widths, 0) ** 2
    rises_again = (weights[:-2] > weights[1:-1]) & (weights[1:-1] <= weights[2:])
    rises_again &= np.maximum.accumulate(weights)[1:-1] > 0.01 * weights.max()
    if whole and rises_again.any():  # a second peak at coarse scales is a lesion or the macula
        weights[rises_again.argmax() + 2 :] = 0
    if not weights.any():
        return Survey(polarity, 0.0)
    seen = np.exp(np.average(np.log(widths), weights=weights))
    return Survey(polarity, float(np.sqrt(max(seen**2 - _REACH**2, 0))))


def _line_energies(image: np.ndarray) -> np.ndarray:
    """(blocks, 2): the summed cubed depth of dark and of bright lines that are about `_REACH` wide."""
    # The margin lets whole runs of lanes be read, and comparisons with NaN count nothing.
    padded = cv2.copyMakeBorder(image, 0, 0, 0, WIDE, cv2.BORDER_CONSTANT, value=np.nan)
    energies = np.zeros((image.shape[0] // WIDE + 1, image.shape[1] // WIDE + 1, 2))
    _add_energies(padded, energies)
    return energies.reshape(-1, 2)


@inlined
def _depths(image: np.ndarray, at: int, across: int, along: int) -> tuple[Vector, Vector]:
    """How far three pixels in a row lie below, and above, both sides. Edges and blobs give nothing."""
    left, right = load16(image, at - across), load16(image, at + across)
    behind, middle, ahead = load16(image, at - along), load16(image, at), load16(image, at + along)
    unknown = (left + right + behind + middle + ahead) * 0.0
    dark = smaller(left, right) - larger(middle, larger(behind, ahead))
    bright = smaller(middle, smaller(behind, ahead)) - larger(left, right)
    return dark + unknown, bright + unknown


@kernel
def _add_energies(image: np.ndarray, energies: np.ndarray) -> None:
    rows, columns = image.shape
    for row in range(_REACH, rows - _REACH):
        for column in range(_REACH, columns - _REACH - WIDE + 1, WIDE):
            dark = bright = lanes16(0)
            for x, y in ((3, 0), (3, 1), (2, 2), (1, 3), (0, 3), (-1, 3), (-2, 2), (-3, 1)):
                below, above = _depths(image, row * columns + column, y * columns + x, x * columns - y)
                dark, bright = larger(dark, below), larger(bright, above)
            energies[row // WIDE, column // WIDE, 0] += total(dark * dark * dark)
            energies[row // WIDE, column // WIDE, 1] += total(bright * bright * bright)

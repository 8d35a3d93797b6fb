"""An image's centerlines as registration takes them. Positions are complex: x + iy, in the image's pixels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

PIECE_POINTS = 16
_PIECE_STEPS = 20  # points of a segment, 2 working px apart, for each piece
_FEWEST_STEPS = 7
_END_STEPS = 3  # left out at each end of a segment, where a junction spoils the cross-section


class Centerlines(NamedTuple):
    """The arrays are (points,), or (pieces, PIECE_POINTS)."""

    places: np.ndarray
    tangents: np.ndarray  # of length 1
    widths: np.ndarray

    @classmethod
    def of(cls, points: pa.Table) -> Centerlines:
        x, y, direction, width = (points[name].to_numpy() for name in ("x", "y", "direction", "width"))
        return cls(x + 1j * y.astype(float), np.cos(direction) + 1j * np.sin(direction), width)

    def pick(self, index: Any) -> Centerlines:
        return Centerlines(self.places[index], self.tangents[index], self.widths[index])

    def samples(self) -> Centerlines:
        """Of pieces: the few points of each that are registered."""
        return self.pick(np.s_[:, 2::4]).flat()

    def flat(self) -> Centerlines:
        return Centerlines(self.places.ravel(), self.tangents.ravel(), self.widths.ravel())


class Sight(NamedTuple):
    """One image, and what the stages found in it."""

    pixels: np.ndarray
    summary: Mapping[str, Any]
    points: pa.Table

    @property
    def centre(self) -> complex:
        return complex(self.pixels.shape[1] - 1, self.pixels.shape[0] - 1) / 2


def cut_pieces(points: pa.Table) -> tuple[Centerlines, np.ndarray]:
    """The segments cut into pieces of about 40 working pixels, and the segment of each piece."""
    segments, starts, counts = np.unique(points["segment"].to_numpy(), return_index=True, return_counts=True)
    steps = counts - 1 - 2 * _END_STEPS
    pieces = np.where(steps < _FEWEST_STEPS, 0, np.maximum(np.rint(steps / _PIECE_STEPS), 1)).astype(int)
    owner = np.repeat(np.arange(len(segments)), pieces)
    rank = np.arange(len(owner)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    shares = (rank[:, None] + (np.arange(PIECE_POINTS) + 0.5) / PIECE_POINTS) / pieces[owner, None]
    rows = starts[owner, None] + _END_STEPS + shares * steps[owner, None]
    before, after = (Centerlines.of(points).pick(rows.astype(int) + step) for step in (0, 1))
    widths = np.median(before.widths, axis=1, keepdims=True).repeat(PIECE_POINTS, axis=1)
    places = before.places + rows % 1 * (after.places - before.places)
    return Centerlines(places, before.tangents, widths), segments[owner]

"""The likelihood ratio at every pixel, tile by tile, and its maxima (Sofka and Stewart, section VI)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.lrv.likelihood import likelihood_ratio
from raypipe.actors.lrv.measures import WINDOW_REACH, straight_measures
from raypipe.actors.matched_filter.filtering import Response
from raypipe.actors.methods.pixels import filtered_points, local_maxima, map_of
from raypipe.actors.tiles import cut_rows

# Not a setting: float32 positions round differently from another origin, which would change a few bins.
_TILE_ROWS = 48
_PLATEAU_SIGMA = 1.0  # px


class Tile(NamedTuple):
    """Whole rows of the working image, with a halo of rows above and below them."""

    green: np.ndarray
    maps: Response
    own: slice  # the rows that are not halo


def tiles_of(green: np.ndarray, maps: Response) -> Iterator[Tile]:
    for rows, own in cut_rows(len(green), _TILE_ROWS, WINDOW_REACH):
        yield Tile(green[rows], Response(*(part[rows] for part in maps)), own)


def tile_measures(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices, within its own rows, of the pixels with a positive response; and their measures."""
    pixels = np.flatnonzero(tile.maps.response[tile.own] > 0)
    points = filtered_points(tile.maps, pixels + tile.own.start * tile.green.shape[1])
    return pixels, straight_measures(tile.green, points)


def tile_ratio(histograms: dict[str, np.ndarray], axes: Sequence[int], tile: Tile) -> np.ndarray:
    """The ratio in a tile's own rows, from the measures that `axes` choose. It is 0 where the response is."""
    pixels, measures = tile_measures(tile)
    return map_of(tile.green[tile.own].shape, pixels, likelihood_ratio(measures.take(axes, 1), histograms))


def ratio_maxima(ratio: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Flat indices. A histogram's ratio is flat across a vessel, so it is smoothed to find the middle."""
    smooth = cv2.GaussianBlur(ratio / (1 + ratio), (0, 0), _PLATEAU_SIGMA)
    return local_maxima(smooth * (ratio > 0), normals)

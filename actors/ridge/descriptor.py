"""The 19-dimensional ridge descriptor (section 3)."""

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, arctan2, load1, load16, store
from raypipe.actors.ridge.radius import RADII, estimate_radius
from raypipe.actors.sampling import sample
from raypipe.actors.traces import around
from raypipe.schemas.record import frozen

SIZE = 19
_PER_ROW = 9  # orientations
_SPACING = 0.2  # of the 11 × 21 grid, in radii


def _nodes() -> np.ndarray:
    """(2, 64): the grid nodes that the gradients need, along and across the vessel from the grid's middle.

    Gradients are taken in the second row from each edge, 4 from the middle, at columns 3, 5, ... 19. Each
    side has 32 places: the nodes between those columns, then the nodes outside them, then those inside.
    """
    columns = range(-8, 9, 2)
    side = (
        [(at, 4) for at in range(-9, 10, 2)] + [(at, row) for row in (5, 3) for at in columns] + [(0, 0)] * 4
    )
    return np.array([(along, way * across) for way in (-1, 1) for along, across in side], np.float32).T.copy()


_NODES = _nodes()


def describe(levels: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's index in `RADII`, and its descriptor.

    Orientations are measured from the outward normal. A vessel's are then near 0, and the wrap at ±π lies
    as far from them as it can.
    """
    indices, responses = estimate_radius(levels, points)
    # Every other scale is the nearest to √2/2 radii.
    return indices, descriptors_at(levels, points, indices // 2, RADII[indices], responses)


def descriptors_at(
    levels: np.ndarray, points: np.ndarray, planes: np.ndarray, radii: np.ndarray, responses: np.ndarray
) -> np.ndarray:
    """(points, 19), each from a grid for its radius on its plane of the scale space."""
    descriptors = np.empty((len(points), SIZE), np.float32)
    _orientations(frozen(levels), frozen(points), planes, radii, np.zeros(6 * WIDE, np.float32), descriptors)
    descriptors[:, -1] = responses
    return descriptors


@kernel
def _orientations(
    levels: np.ndarray,
    points: np.ndarray,
    planes: np.ndarray,
    radii: np.ndarray,
    work: np.ndarray,
    descriptors: np.ndarray,
) -> None:
    _, rows, columns = levels.shape
    for index in range(len(points)):
        plane = planes[index] * rows * columns
        spacing = np.float32(_SPACING * radii[index])
        for first in range(0, _NODES.shape[1], WIDE):
            along, across = load16(_NODES, first), load16(_NODES, _NODES.shape[1] + first)
            x, y = around(points, index, spacing * along, spacing * across)
            store(work, first, sample(levels, plane, (rows, columns, 1), x, y))
        for side in range(2):
            at = side * 2 * WIDE
            lengthwise = load16(work, at + 1) - load16(work, at)
            outward = load16(work, at + _PER_ROW + 1) - load16(work, at + 2 * _PER_ROW + 1)
            store(work, _NODES.shape[1] + WIDE, arctan2(lengthwise, outward))
            for column in range(_PER_ROW):
                descriptors[index, side * _PER_ROW + column] = load1(work, _NODES.shape[1] + WIDE + column)

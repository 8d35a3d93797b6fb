"""The 19-dimensional ridge descriptor (section 3)."""

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, arctan2, load16, store
from raypipe.actors.ridge.radius import RADII, estimate_radius
from raypipe.actors.sampling import sample
from raypipe.actors.traces import TX, TY, X, Y

SIZE = 19
_PER_ROW = 9  # orientations
_SPACING = 0.2  # of the 11 × 21 grid, in radii


def describe(levels: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's index in `RADII`, and its descriptor.

    Orientations are measured from the outward normal. A vessel's are then near 0, and the wrap at ±π lies
    as far from them as it can.
    """
    indices, responses = estimate_radius(levels, points)
    descriptors = np.empty((len(points), SIZE), np.float32)
    _orientations(levels, points, indices, np.zeros((2, WIDE), np.float32), descriptors)
    descriptors[:, -1] = responses
    return indices, descriptors


@kernel
def _orientations(
    levels: np.ndarray,
    points: np.ndarray,
    indices: np.ndarray,
    gradients: np.ndarray,
    descriptors: np.ndarray,
) -> None:
    f32 = np.float32
    for index in range(len(points)):
        smoothed = levels[indices[index] // 2]  # the scale nearest to √2/2 radii
        spacing = f32(_SPACING * RADII[indices[index]])
        ux, uy = spacing * points[index, TX], spacing * points[index, TY]
        for row in range(2):
            vx, vy = (uy, -ux) if row == 0 else (-uy, ux)
            # The second row from the grid's edge is 4 from its middle; columns 3, 5, ... 19 are −8, −6, ... 8.
            x, y = points[index, X] + f32(4) * vx - f32(8) * ux, points[index, Y] + f32(4) * vy - f32(8) * uy
            behind = sample(smoothed, x - ux, y - uy)
            for column in range(_PER_ROW):
                ahead = sample(smoothed, x + ux, y + uy)
                gradients[0, column] = ahead - behind
                gradients[1, column] = sample(smoothed, x + vx, y + vy) - sample(smoothed, x - vx, y - vy)
                x, y, behind = x + ux + ux, y + uy + uy, ahead
            store(gradients, 0, arctan2(load16(gradients, 0), load16(gradients, WIDE)))
            for column in range(_PER_ROW):
                descriptors[index, row * _PER_ROW + column] = gradients[0, column]

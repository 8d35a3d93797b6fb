"""A vessel's radius from the scale at which the normalised curvature across it peaks (section 2)."""

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import load1
from raypipe.actors.scale_space import SIGMAS, STENCIL_VARIANCE, blur_in_turn, hessian
from raypipe.actors.traces import X, Y
from raypipe.schemas.record import frozen

RADIUS_SIGMAS = np.arange(0.5, 6.1, 0.5)
# σ²·f″ peaks at σ = √2·w on a Gaussian profile of deviation w, as section 2.2 derives. Section 3 has the
# factor on the other side, which would double every radius.
RADII = RADIUS_SIGMAS / np.sqrt(2)
# The power of σ that normalises the curvature, and the radius for each scale. Equation 1 with t = 3.5 is
# σ^1.5 times the second derivative of a Gaussian, and peaks at σ = w.
ESTIMATORS = {"matched-filter": (1.5, RADIUS_SIGMAS), "curvature": (2.0, RADII)}


def estimate_radius(
    levels: np.ndarray, points: np.ndarray, power: float = 2.0
) -> tuple[np.ndarray, np.ndarray]:
    """From the scale space, each point's index in `RADIUS_SIGMAS` and the response there (equation 15)."""
    # Coarser scales come from every other pixel, where the stencil smooths four times as much.
    variances = np.square(RADIUS_SIGMAS[len(SIGMAS) :]) / 4 - STENCIL_VARIANCE
    known = (SIGMAS[-1] ** 2 - STENCIL_VARIANCE) / 4
    coarse = blur_in_turn(
        np.ascontiguousarray(levels[-1, ::2, ::2]), np.diff(variances, prepend=known).tolist()
    )
    indices, responses = np.zeros(len(points), np.int64), np.full(len(points), -np.inf, np.float32)
    norms = (RADIUS_SIGMAS**power).astype(np.float32)
    _search(frozen(levels), 0, 1.0, norms, points, indices, responses)
    _search(frozen(coarse), len(SIGMAS), 0.5, norms / 4, points, indices, responses)
    return indices, responses


@kernel
def _search(
    levels: np.ndarray,
    first: int,
    scale: float,
    norms: np.ndarray,
    points: np.ndarray,
    indices: np.ndarray,
    responses: np.ndarray,
) -> None:
    count, rows, columns = levels.shape
    for index in range(len(points)):
        column = min(max(int(points[index, X] * scale + 0.5), 1), columns - 2)
        row = min(max(int(points[index, Y] * scale + 0.5), 1), rows - 2)
        best, highest = indices[index], responses[index]
        for level in range(count):
            xx, xy, yy = hessian(load1, levels, (level * rows + row) * columns + column, columns)
            largest = (xx + yy + np.sqrt((xx - yy) * (xx - yy) + np.float32(4) * xy * xy)) * np.float32(0.5)
            response = norms[first + level] * largest
            best, highest = (first + level if response > highest else best), max(response, highest)
        indices[index], responses[index] = best, highest

"""Labelled centerlines, and what they ask of each traced point."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates
from scipy.spatial import KDTree

from raypipe.actors.thinning import thin
from raypipe.actors.traces import TX, TY

_TOLERANCE = 2.0  # working px (Sofka and Stewart, section VI-A)
_WIDTH_SHARE = 0.3
_LEAST_AGREEMENT = 0.6  # cosine between a trace and the labelled vessel


class Centerlines(NamedTuple):
    xy: np.ndarray  # (n, 2)
    tangents: np.ndarray  # (n, 2)
    widths: np.ndarray

    def transformed(self, affine: np.ndarray) -> Centerlines:
        """By a (2, 3) similarity."""
        linear = affine[:, :2]
        scale = np.sqrt(abs(np.linalg.det(linear)))
        return Centerlines(
            self.xy @ linear.T + affine[:, 2], self.tangents @ linear.T / scale, self.widths * scale
        )


NO_CENTERLINES = Centerlines(np.empty((0, 2)), np.empty((0, 2)), np.empty(0))


def centerlines_of(mask: np.ndarray, radius: float) -> Centerlines:
    """From a boolean vessel mask, smoothed over `radius` px."""
    xy = np.argwhere(thin(mask))[:, ::-1].astype(float)
    if not len(xy):
        return NO_CENTERLINES
    distances, indices = KDTree(xy).query(xy, int(4 * radius) + 1, distance_upper_bound=radius + 0.01)
    near = np.isfinite(distances)[..., None]
    offsets = (xy[np.minimum(indices, len(xy) - 1)] - xy[:, None]) * near
    mean = offsets.sum(axis=1) / near.sum(axis=1)
    centred = (offsets - mean[:, None]) * near
    normals, tangents = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)[1].transpose(2, 0, 1)

    # The painted width along the normal. At a junction that runs down a branch: the inscribed disc caps it.
    inscribed = distance_transform_edt(mask)[tuple(xy.T[::-1].astype(int))]
    reaches = (np.arange(-16, 16) + 0.5) / 16 * (inscribed[:, None] + 1)
    places = xy[:, None] + reaches[..., None] * normals[:, None]
    painted = map_coordinates(mask.astype(np.float32), places.T[::-1], order=1).mean(axis=0)
    smoothed = xy + normals * (mean * normals).sum(axis=1, keepdims=True)
    return Centerlines(smoothed, tangents, np.maximum(painted * 2 * (inscribed + 1), 0.5))


def targets(points: np.ndarray, truth: Centerlines) -> np.ndarray:
    """(points, 3) in the order of a network's outputs: on a vessel or not, shift and log width.

    A point is on a vessel that runs its way within the tolerance, or within a share of its width.
    """
    out = np.zeros((len(points), 3), np.float32)
    if not len(truth.xy):
        return out
    xy, tangents = points[:, :2], points[:, TX : TY + 1]
    distances, indices = KDTree(truth.xy).query(xy, 6, distance_upper_bound=8)
    indices = np.minimum(indices, len(truth.xy) - 1)
    agrees = np.abs((truth.tangents[indices] * tangents[:, None]).sum(axis=2)) > _LEAST_AGREEMENT
    matches = agrees & (distances <= np.maximum(_TOLERANCE, _WIDTH_SHARE * (truth.widths[indices] + 2)))
    nearest = indices[np.arange(len(xy)), matches.argmax(axis=1)]
    x, y = (truth.xy[nearest] - xy).T
    on = matches.any(axis=1)
    out[on] = np.column_stack([on, y * tangents[:, 0] - x * tangents[:, 1], np.log(truth.widths[nearest])])[
        on
    ]
    return out

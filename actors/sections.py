"""Cross-sections: the working image's channels along each point's normal."""

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import store
from raypipe.actors.sampling import sample_channels
from raypipe.actors.traces import TX, TY, X, Y


def cross_sections(channels: np.ndarray, points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(points, places, 4), at `places` px from each point."""
    sections = np.empty((len(points), len(places), 4), np.float32)
    _cross_sections(channels, points, places, sections)
    return sections


@kernel
def _cross_sections(
    channels: np.ndarray, points: np.ndarray, places: np.ndarray, sections: np.ndarray
) -> None:
    for index in range(len(points)):
        x, y, tx, ty = points[index, X], points[index, Y], points[index, TX], points[index, TY]
        for at in range(len(places)):
            pixel = sample_channels(channels, x - places[at] * ty, y + places[at] * tx)
            store(sections, 4 * (index * len(places) + at), pixel)

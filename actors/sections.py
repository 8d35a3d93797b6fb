"""Cross-sections: the working image's channels along each point's normal."""

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, load4, load16, store
from raypipe.actors.sampling import blend, split
from raypipe.actors.traces import TX, TY, X, Y


def cross_sections(channels: np.ndarray, points: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(points, places, 4), at `places` px from each point."""
    sections = np.empty((len(points), len(places), 4), np.float32)
    padded = np.zeros(len(places) + WIDE, np.float32)
    padded[: len(places)] = places
    _cross_sections(channels, points, padded, np.empty((4, WIDE), np.float32), sections)
    return sections


@kernel
def _cross_sections(
    channels: np.ndarray, points: np.ndarray, places: np.ndarray, cells: np.ndarray, sections: np.ndarray
) -> None:
    rows, columns, _ = channels.shape
    count = sections.shape[1]
    for index in range(len(points)):
        for first in range(0, count, WIDE):
            away = load16(places, first)
            column, right = split(points[index, X] - away * points[index, TY], columns)
            row, down = split(points[index, Y] + away * points[index, TX], rows)
            for part, values in enumerate((column, right, row, down)):
                store(cells, part * WIDE, values)
            for place in range(min(WIDE, count - first)):
                at = 4 * (int(cells[2, place]) * columns + int(cells[0, place]))
                a, b = load4(channels, at), load4(channels, at + 4)
                c, d = load4(channels, at + 4 * columns), load4(channels, at + 4 * columns + 4)
                pixel = blend(a, b, c, d, cells[1, place], cells[3, place])
                store(sections, 4 * (index * count + first + place), pixel)

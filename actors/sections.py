"""Cross-sections: the working image along each point's normal."""

import numpy as np

from raypipe.actors.field.flattening import CELL
from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, load16, store
from raypipe.actors.sampling import sample
from raypipe.actors.traces import around, cells_of

# In px along the normal. The third group lies half a step ahead, so that no pixel near the trace goes unseen.
EVEN = 19  # places 1 px apart come first
PLACES = np.array([*range(-9, 10), -16, -12, 12, 16, *range(-4, 5)], np.float32)
_NODES = np.array([np.arange(len(PLACES)) >= EVEN + 4, PLACES], np.float32)


def cross_sections(green: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(points, places)."""
    sections = np.empty((len(points), len(PLACES)), np.float32)
    _cross_sections(green, points, sections)
    return sections


def setting_of(setting: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(3, points): the working image's `setting` where they lie."""
    return setting.reshape(len(setting), -1).take(cells_of(points, setting.shape[1:], CELL), axis=1)


@kernel
def _cross_sections(green: np.ndarray, points: np.ndarray, sections: np.ndarray) -> None:
    for index in range(len(points)):
        for first in range(0, len(PLACES), WIDE):
            along, across = load16(_NODES, first), load16(_NODES, len(PLACES) + first)
            x, y = around(points, index, along, across)
            store(sections, index * len(PLACES) + first, sample(green, 0, (*green.shape, 1), x, y))

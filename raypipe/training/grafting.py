"""Lays one piece's vessels over another's retina, so that no vessel can be known by its surroundings."""

import cv2
import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.learned_filter.convolution import MIDDLE
from raypipe.actors.learned_filter.inputs import LEVELS
from raypipe.training.filter_samples import LINES, SIDE

f32 = np.float32
_CHANCE = 0.7  # that a piece takes a graft
_STRENGTHS = 0.5, 1.0  # of a graft's own contrast
_VEIL = f32(0.3)  # of the host's contrast goes under a full graft, whose grain would otherwise give it away
_FOOT = 2  # the height of a centerline's bell at a wide vessel's walls, and 2 px beyond a thin one's
_FEATHER = 0.7  # cells
_INSIDE, _FIRST, _END = LEVELS.stop, LINES.start, LINES.stop  # a kernel cannot read slices


def graft(host: np.ndarray, donor: np.ndarray, random: np.random.Generator) -> None:
    """Adds the donor's vessels and their labels to the host. Levels are logarithms, so shadows add."""
    pieces = len(host) // SIDE, host.shape[1] // SIDE
    strengths = random.uniform(*_STRENGTHS, pieces) * (random.random(pieces) < _CHANCE)
    strips = np.maximum(donor[..., _FIRST], donor[..., _END - 1]) > _FOOT
    _lay(donor, cv2.GaussianBlur(strips.astype(f32), (0, 0), _FEATHER), strengths.astype(f32), host)


@kernel
def _lay(donor: np.ndarray, strips: np.ndarray, strengths: np.ndarray, host: np.ndarray) -> None:
    for row in range(len(host)):
        for column in range(host.shape[1]):
            strength, cover = strengths[row // SIDE, column // SIDE], strips[row, column]
            if not (strength and cover and host[row, column, _INSIDE] > MIDDLE):
                continue
            own, given = host[row, column], donor[row, column]
            for at in range(_INSIDE):
                under, over = f32(own[at]) - f32(MIDDLE), f32(given[at]) - f32(MIDDLE)
                level = f32(own[at]) + cover * strength * (over - _VEIL * strength * under)
                own[at] = min(max(level + f32(0.5), f32(1)), f32(255))
            lead = np.int64(0)
            for at in range(_FIRST, _END):
                lead += np.int64(given[at]) - np.int64(own[at])
                own[at] = max(own[at], given[at])
            if lead > 0:  # the direction and the width are the nearer vessel's
                for at in range(_END, len(own)):
                    own[at] = given[at]

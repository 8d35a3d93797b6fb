"""Moves all of an image's scores by what its doubtful points look like.

On an unfamiliar camera the networks are too bold or too shy, and their own output shows which. Where faint
vessels are real, doubtful points prolong sure traces. Where the grain misleads, they lie on traces apart.
"""

import numpy as np
from scipy.special import expit, logit

from raypipe.actors.traces import SCORE, Traces

_FEW = 20  # doubt, summed over the points, at which half the shift is made; a photograph has 400 or more
_SHIFTS = -1.5, 0.7  # logits: about the range that was seen when the weights were chosen


def recalibrate(traces: Traces, weights: np.ndarray) -> None:
    """`weights` are of 1, of the best score on a doubtful point's trace, and of the mean score."""
    scores = traces.points[:, SCORE].copy()
    doubts = traces.sums(scores * (1 - scores))
    if doubt := doubts.sum():
        backing = doubts @ np.maximum.reduceat(scores, traces.offsets[:-1]) / doubt
        shift = np.clip(weights @ (1, backing, scores.mean()), *_SHIFTS) * doubt / (doubt + _FEW)
        traces.points[:, SCORE] = expit(logit(scores) + np.float32(shift))

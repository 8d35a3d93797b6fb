"""What the screening network sees of over-traced points, and what is kept of them."""

import numpy as np

from raypipe.actors.linking import mend
from raypipe.actors.matched_filter.filtering import Response
from raypipe.actors.scale_space import SIGMAS
from raypipe.actors.sections import cross_sections
from raypipe.actors.trace_network import Evidence
from raypipe.actors.traces import RESPONSE, SALIENCE, SCORE, SIGMA, Traces, X, Y, bends

DILATIONS = (1, 2, 4, 8)
_PLACES = np.float32([-9, -6.5, -4.5, -3, -2, -1, 0, 1, 2, 3, 4.5, 6.5, 9])
_LEAST_SCORE = 0.06
_GAP, _REACH = 22.0, 8


def gather_evidence(traces: Traces, channels: np.ndarray, spread: float) -> Evidence:
    points = traces.points
    facts = [
        np.log(points[:, RESPONSE] + 0.02),
        points[:, SALIENCE],
        points[:, SIGMA],
        bends(traces),
        np.repeat(np.log(traces.counts()), traces.counts()),
        np.full(len(points), np.log(spread)),
    ]
    sections = cross_sections(channels, points, _PLACES).reshape(len(points), 4 * len(_PLACES))
    return Evidence(sections, np.stack(facts, axis=1, dtype=np.float32), traces.along(DILATIONS))


def keep_likely(traces: Traces, maps: Response) -> Traces:
    """The scored traces without their hopeless points, mended, with the filter's values where they now lie."""
    rows, columns = maps.response.shape
    traces = mend(traces.select(traces.points[:, SCORE] > _LEAST_SCORE), (rows, columns), _GAP, _REACH)
    points = traces.points
    x, y = (
        (points[:, axis] + 0.5).astype(np.int64).clip(0, size - 1) for axis, size in ((X, columns), (Y, rows))
    )
    points[:, RESPONSE] = maps.response.ravel().take(y * columns + x)
    sigmas = np.take(SIGMAS, maps.level.ravel().take(y * columns + x))
    points[:, SIGMA] = np.where(points[:, RESPONSE] > 0, sigmas, points[:, SIGMA])
    return traces

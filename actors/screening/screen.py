"""What the screening network sees of over-traced points, and what is kept of them."""

import numpy as np

from raypipe.actors.linking import mend
from raypipe.actors.matched_filter.filtering import Response
from raypipe.actors.scale_space import SIGMAS
from raypipe.actors.sections import cross_sections, setting_of
from raypipe.actors.stage import Records
from raypipe.actors.trace_network import Evidence
from raypipe.actors.traces import RESPONSE, SALIENCE, SCORE, SIGMA, Traces, bends, cells_of
from raypipe.schemas.packing import unpack

DILATIONS = (1, 2, 4, 8)
_LEAST_SCORE = 0.06
_GAP, _REACH = 22.0, 8  # px, as `mend` takes them


def gather_evidence(traces: Traces, records: Records) -> Evidence:
    green, setting = (unpack(records["working"], name) for name in ("green", "setting"))
    points = traces.points
    facts = [
        np.log(points[:, RESPONSE] + 0.02),
        points[:, SALIENCE],
        points[:, SIGMA],
        bends(traces),
        np.repeat(np.log(traces.counts()), traces.counts()),
        *setting_of(setting, points),
    ]
    return Evidence(
        cross_sections(green, points), np.stack(facts, axis=1, dtype=np.float32), traces.along(DILATIONS)
    )


def keep_likely(traces: Traces, maps: Response) -> Traces:
    """The scored traces less their hopeless points, mended, with the filter's values where they now lie."""
    traces = mend(traces.select(traces.points[:, SCORE] > _LEAST_SCORE), maps.response.shape, _GAP, _REACH)
    points = traces.points
    pixels = cells_of(points, maps.response.shape, 1)
    points[:, RESPONSE] = maps.response.ravel().take(pixels)
    sigmas = np.take(SIGMAS, maps.level.ravel().take(pixels))
    points[:, SIGMA] = np.where(points[:, RESPONSE] > 0, sigmas, points[:, SIGMA])
    return traces

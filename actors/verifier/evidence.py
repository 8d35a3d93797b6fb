"""Everything that the verifier's network sees of a point."""

import numpy as np

from raypipe.actors.stage import Records
from raypipe.actors.trace_network import Evidence
from raypipe.actors.traces import SCORE, WIDTH, Traces, bends

_DILATIONS = (1, 2, 4, 8)  # each layer reads the points so many steps along the trace
# Columns of the facts, by the stage that they come from.
SOURCES = {"lrv": slice(0, 7), "ridge": slice(7, 8)}


def gather_evidence(traces: Traces, records: Records) -> Evidence:
    """Nothing here describes the whole image: the network would learn to tell the training images apart."""
    points, counts, lrv = traces.points, traces.counts(), records["lrv"]
    chances, measures = points[:, SCORE].copy(), lrv["measures"].T
    rows = [
        np.arcsinh(4 * measures[:3]),
        measures[3:],
        [np.log(lrv["lrv"]), np.log1p(records["ridge"]["distance"])],
        [chances, np.log((chances + 1e-3) / (1.001 - chances)), np.log(points[:, WIDTH]), bends(traces)],
        np.repeat(np.array([np.log(counts), traces.sums(chances) / counts], np.float32), counts, axis=1),
    ]
    facts = np.ascontiguousarray(np.concatenate(rows, dtype=np.float32).T)
    return Evidence(lrv["sections"], facts, traces.along(_DILATIONS))

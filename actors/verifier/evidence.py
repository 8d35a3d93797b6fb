"""Everything that the verifier's network sees of a point."""

import numpy as np

from raypipe.actors.sampling import quantile
from raypipe.actors.stage import Records
from raypipe.actors.trace_network import Evidence
from raypipe.actors.traces import SALIENCE, SCORE, SIGMA, WIDTH, Traces, bends
from raypipe.actors.verifier.surroundings import look_around
from raypipe.schemas.packing import unpack

# What each layer reads: the points so many steps along the trace, or with 0 those beside it.
LAYERS = (1, 2, 4, 0, 8, 16, 1)
# Columns of the facts, by the stage that they come from.
SOURCES = {"lrv": slice(0, 7), "ridge": slice(7, 10), "surroundings": slice(10, 26)}


def gather_evidence(traces: Traces, records: Records) -> Evidence:
    points, counts, count = traces.points, traces.counts(), len(traces.points)
    field, lrv, ridge = records["field"], records["lrv"], records["ridge"]
    around = look_around(traces, (unpack(field, "rows"), unpack(field, "columns")))
    scores = points[:, SCORE]
    likely = scores > 0.5
    measures = unpack(lrv, "measures").T
    of_trace = [np.log(counts), traces.sums(scores) / counts]
    of_image = [
        np.log(unpack(field, "spread")),
        scores.sum() / max(count, 1),
        scores.sum() / max(unpack(field, "area") * unpack(field, "scale") ** 2, 1e4) * 50,
        quantile(points[likely, WIDTH], 0.2),
        quantile(points[likely, WIDTH], 0.9),
        quantile(points[likely, SALIENCE], 0.5),
    ]
    rows = [
        np.arcsinh(4 * measures[:3]),
        measures[3:],
        [np.log(unpack(lrv, "lrv")), np.log1p(unpack(ridge, "distance")), unpack(ridge, "radius")],
        [np.arcsinh(4 * unpack(ridge, "curvature"))],
        around.facts,
        [np.log((scores + 1e-3) / (1.001 - scores)), np.log(points[:, WIDTH]), points[:, SALIENCE]],
        [points[:, SIGMA], bends(traces)],
        np.repeat(np.float32(of_trace), counts, axis=1),
        np.broadcast_to(np.float32(of_image)[:, None], (len(of_image), count)),
    ]
    neighbours = traces.along(LAYERS, around.joined)
    neighbours[np.equal(LAYERS, 0)] = around.beside
    sections = unpack(records["sections"], "sections")
    facts = np.ascontiguousarray(np.concatenate(rows, dtype=np.float32).T)
    return Evidence(sections.reshape(count, 4 * sections.shape[1]), facts, neighbours)

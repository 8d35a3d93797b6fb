"""Everything that the verifier's network sees of a point."""

import numpy as np

from raypipe.actors.sections import setting_of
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
    """Nothing here describes the whole image: the network would learn to tell the training images apart."""
    points, counts = traces.points, traces.counts()
    working, lrv, ridge = records["working"], records["lrv"], records["ridge"]
    around = look_around(traces, unpack(working, "green").shape)
    scores, measures = points[:, SCORE], unpack(lrv, "measures").T
    rows = [
        np.arcsinh(4 * measures[:3]),
        measures[3:],
        [np.log(unpack(lrv, "lrv"))],
        [
            np.log1p(unpack(ridge, "distance")),
            unpack(ridge, "radius"),
            np.arcsinh(4 * unpack(ridge, "curvature")),
        ],
        around.facts,
        [np.log((scores + 1e-3) / (1.001 - scores)), np.log(points[:, WIDTH])],
        [points[:, SALIENCE], points[:, SIGMA], bends(traces)],
        np.repeat(np.array([np.log(counts), traces.sums(scores) / counts], np.float32), counts, axis=1),
        setting_of(unpack(working, "setting"), points),
    ]
    neighbours = traces.along(LAYERS, around.joined)
    neighbours[np.equal(LAYERS, 0)] = around.beside
    facts = np.ascontiguousarray(np.concatenate(rows, dtype=np.float32).T)
    return Evidence(unpack(records["sections"], "sections"), facts, neighbours)

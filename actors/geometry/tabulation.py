"""The result tables of one image."""

from typing import Any

import numpy as np
import pyarrow as pa

from raypipe.actors.geometry.graph import Graph
from raypipe.actors.geometry.quality import grade
from raypipe.actors.sampling import medians
from raypipe.actors.traces import LRV, RIDGE_DISTANCE, SCORE, TX, TY, WIDTH, Traces, X, Y, steps
from raypipe.schemas.record import Record
from raypipe.schemas.tables import JUNCTIONS, POINTS, SEGMENTS, SUMMARY


def tabulate(traces: Traces, widths: np.ndarray, graph: Graph, shape: tuple[int, ...]) -> dict[str, pa.Table]:
    segments = Traces(graph.offsets, traces.points.take(graph.indices, axis=0))
    points, widths, owners, counts = (
        segments.points,
        widths[graph.indices],
        segments.owners(),
        segments.counts(),
    )
    at_junction = graph.nodes.ravel() < len(graph.junctions)
    points[segments.ends()[at_junction], :2] = graph.junctions[graph.nodes.ravel()[at_junction]]
    corner = shape[1] - 1, shape[0] - 1
    for axis in (X, Y):
        points[:, axis] = points[:, axis].clip(0, corner[axis])
    junctions = graph.junctions.clip(0, corner)
    return {
        "points": _table(
            POINTS,
            segment=owners,
            x=points[:, X],
            y=points[:, Y],
            direction=np.arctan2(points[:, TY], points[:, TX]),
            width=widths,
            mask_width=points[:, WIDTH],
            lrv=points[:, LRV],
            ridge_distance=points[:, RIDGE_DISTANCE],
            score=points[:, SCORE].clip(0, 1),
        ),
        "segments": _table(
            SEGMENTS,
            segment=np.arange(len(counts)),
            vessel=graph.vessels,
            start_node=graph.nodes[:, 0],
            end_node=graph.nodes[:, 1],
            length=segments.sums(steps(segments)),
            width=medians(owners, widths),
            score=segments.sums(points[:, SCORE]) / counts,
        ),
        "junctions": _table(
            JUNCTIONS,
            node=np.arange(len(junctions)),
            x=junctions[:, 0],
            y=junctions[:, 1],
            kind=np.where(graph.crossings, "crossing", "bifurcation"),
        ),
    }


def summarise(
    shape: tuple[int, ...], field: Record, widths: np.ndarray, segments: pa.Table, credit: float
) -> pa.Table:
    length = float(segments["length"].to_numpy().sum())
    row = {f"field_{name}": field[name] for name in ("x", "y", "diameter", "area")}
    row |= {"rows": shape[0], "columns": shape[1], "scale": field["scale"], "polarity": field["polarity"]}
    return pa.Table.from_pylist(
        [row | {"vessel_length": length} | grade(field, widths, credit * length)._asdict()], SUMMARY
    )


def _table(schema: pa.Schema, **columns: Any) -> pa.Table:
    arrays = [
        pa.array(
            columns[field.name]
            if field.type == pa.string()
            else columns[field.name].astype(field.type.to_pandas_dtype()),
            field.type,
        )
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)

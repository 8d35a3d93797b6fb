"""Eyes whose vessels, disc and kinds are given exactly. Places are complex, from the field's centre."""

from collections import Counter
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypipe.actors.anatomy.landmarks import Landmarks
from raypipe.actors.anatomy.thumbnail import make_thumbnail
from raypipe.actors.anatomy.vessels import Circle, Vessels, field_of
from raypipe.actors.measurement.columns import segments_table
from raypipe.actors.measurement.eye import study_eye
from raypipe.actors.measurement.row import measurements_table
from raypipe.actors.measurement.units import PixelSize
from raypipe.schemas.tables import JUNCTIONS, POINTS, SEGMENTS

DIAMETER, DISC_RADIUS = 1000, 60
CENTRE = 520 + 520j
_PICTURE = np.uint8(120) * (np.hypot(*(np.indices((1041, 1041)) - 520)) <= DIAMETER / 2)


class Line(NamedTuple):
    path: np.ndarray
    width: float = 6
    artery: bool = True


def tables_of(lines, turn=1):
    """Points are 2 px apart, and ends that coincide share a node."""
    points, segments, nodes = [], [], {}
    for segment, (path, width, _) in enumerate(lines):
        path = np.array(path, complex)
        arcs = np.append(0, np.cumsum(np.abs(np.diff(path))))
        places = CENTRE + turn * np.interp(np.linspace(0, arcs[-1], round(arcs[-1] / 2) + 1), arcs, path)
        for place, way in zip(places, np.gradient(places), strict=True):
            points.append(
                {
                    "segment": segment,
                    "x": place.real,
                    "y": place.imag,
                    "direction": np.angle(way),
                    "width": width,
                }
            )
        start, end = (nodes.setdefault(np.round(place, 3), len(nodes)) for place in path[[0, -1]])
        segments.append(
            {
                "segment": segment,
                "vessel": segment,
                "start_node": start,
                "end_node": end,
                "length": arcs[-1],
                "width": width,
            }
        )
    degrees = Counter(segment[end] for segment in segments for end in ("start_node", "end_node"))
    kinds = {3: "bifurcation", 4: "crossing"}
    junctions = [{"node": node, "kind": kinds[degree]} for node, degree in degrees.items() if degree > 2]
    return tuple(
        map(pa.Table.from_pylist, (points, segments, junctions), (POINTS, SEGMENTS, JUNCTIONS), strict=True)
    )


def measure(lines, degrees=0.0, disc=0j, pixel_um=10.0):
    """The row of `measurements` and the rows of `segments`, with the whole drawing turned."""
    turn = np.exp(1j * np.radians(degrees))
    points, segments, junctions = tables_of(lines, turn)
    summary = {"field_x": CENTRE.real, "field_y": CENTRE.imag, "field_diameter": DIAMETER, "gradable": True}
    summary["field_area"] = np.pi * DIAMETER**2 / 4
    origin = CENTRE + turn * (disc or 0)
    eye = study_eye(
        summary,
        make_thumbnail(_PICTURE, field_of(summary), "dark"),
        Vessels.of(points, segments, junctions),
        Landmarks(None if disc is None else Circle(origin, DISC_RADIUS), None, None, origin),
        np.array([line.artery for line in lines], np.float32)[points["segment"].to_numpy()],
        PixelSize(pixel_um),
    )
    row, rows = measurements_table(eye).to_pylist()[0], segments_table(eye, segments).to_pylist()
    for each in (row, *rows):
        check_reasons(each, SEGMENTS.names)
    return row, rows


def check_reasons(row, others=()):
    """Each null has a reason, and each reason's patterns match nulls alone."""
    clauses = row["null_reasons"].split("; ") if row["null_reasons"] else []
    patterns = [pattern for clause in clauses for pattern in clause.partition(": ")[0].split(", ")]
    names = [name for name in row if name not in ("null_reasons", *others)]
    explained = {name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)}
    assert {name for name in names if row[name] is None} == explained
    assert all(np.isfinite(row[name]) for name in names if isinstance(row[name], float))

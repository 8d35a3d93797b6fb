"""The result tables of one image, as arrays in the photograph's pixels."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from raypipe.actors.sampling import quantile
from raypipe.actors.traces import COLUMNS, TX, TY, WIDTH, Traces, X, Y, offsets_of, steps


class Circle(NamedTuple):
    centre: complex  # x + iy, as are all positions and directions in this package
    radius: float


class Vessels(NamedTuple):
    lines: Traces  # one for each segment; only the position, tangent and width are filled
    nodes: np.ndarray  # (2 · segments,): the node at each of `lines.ends()`
    chains: np.ndarray  # (segments,): the column `vessel`
    crossings: np.ndarray  # (nodes,) bool
    places: np.ndarray  # (points,) complex64, as are the tangents
    tangents: np.ndarray
    lengths: np.ndarray  # (points,): of the step from the point before; 0 for a segment's first

    @classmethod
    def of(cls, points: pa.Table, segments: pa.Table, junctions: pa.Table) -> Vessels:
        values = np.zeros((len(points), COLUMNS), np.float32)
        direction = points["direction"].to_numpy()
        values[:, TX], values[:, TY] = np.cos(direction), np.sin(direction)
        for index, name in ((X, "x"), (Y, "y"), (WIDTH, "width")):
            values[:, index] = points[name].to_numpy()
        lines = Traces(offsets_of(np.bincount(points["segment"].to_numpy())), values)
        nodes = np.column_stack([segments[end].to_numpy() for end in ("start_node", "end_node")]).ravel()
        crossings = np.zeros(nodes.max(initial=-1) + 1, bool)
        crossings[junctions["node"].to_numpy()] = junctions["kind"].to_numpy() == "crossing"
        places, tangents = (values[:, x] + 1j * values[:, y] for x, y in ((X, Y), (TX, TY)))
        return cls(lines, nodes, segments["vessel"].to_numpy(), crossings, places, tangents, steps(lines))

    @property
    def widths(self) -> np.ndarray:
        return self.lines.points[:, WIDTH]

    def mean_widths(self) -> np.ndarray:
        """(segments,)"""
        return self.lines.sums(self.widths) / self.lines.counts()

    def calibre(self) -> float:
        """The width of the main vessels."""
        return max(quantile(self.widths[::3], 0.92), 1.0)

    def degrees(self) -> np.ndarray:
        """(2 · segments,): how many ends meet at each end's node."""
        return np.bincount(self.nodes)[self.nodes]


def field_of(summary: dict[str, Any]) -> Circle:
    return Circle(complex(summary["field_x"], summary["field_y"]), max(summary["field_diameter"], 1) / 2)


def as_xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


def search_tree(places: np.ndarray) -> KDTree:
    return KDTree(as_xy(places), balanced_tree=False, compact_nodes=False)


def pairs_within(places: np.ndarray, reach: float) -> np.ndarray:
    return KDTree(as_xy(places)).query_pairs(reach, output_type="ndarray")


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.abs(vectors) + np.float32(1e-9))

"""Cuts traces where they meet, into segments that run from node to node."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from raypipe.actors.canvas import NONE, Canvas, draw, look
from raypipe.actors.kernels import kernel
from raypipe.actors.traces import TX, TY, Traces, runs

_OPPOSITE = -0.5  # cosine between two branches that are one vessel


class Graph(NamedTuple):
    indices: np.ndarray  # of the traces' points, segment after segment
    offsets: np.ndarray  # of the segments, in `indices`
    nodes: np.ndarray  # (segments, 2); the junctions come first, and the free ends after them
    vessels: np.ndarray  # (segments,)
    junctions: np.ndarray  # (junctions, 2) x and y
    crossings: np.ndarray  # (junctions,) bool

    def select(self, kept: np.ndarray) -> Graph:
        """These segments, and the nodes that they end at."""
        offsets, places = runs(self.offsets[:-1][kept], np.diff(self.offsets)[kept])
        used, nodes = np.unique(self.nodes[kept], return_inverse=True)
        used = used[used < len(self.junctions)]
        vessels = np.unique(self.vessels[kept], return_inverse=True)[1]
        return Graph(
            self.indices[places], offsets, nodes, vessels, self.junctions[used], self.crossings[used]
        )


def build_graph(
    traces: Traces, shape: tuple[int, int], scrap: int = 7, stub: int = 3, same_node: float = 4.0
) -> Graph:
    """A trace of fewer than `scrap` points is dropped if it touches no other.

    An overshoot of fewer than `stub` points past a junction is no branch. Contacts within `same_node` px
    are one node; it must be more than a step, or one crossing would make several.
    """
    canvas = draw(traces, shape)
    _touch_ends(traces.points, traces.ends(), canvas)
    cuts, nodes, places = _contacts(traces.points, canvas.met, canvas.owners, same_node)
    owners = canvas.owners[cuts]
    first, last = traces.offsets[:-1].copy(), traces.offsets[1:] - 1

    # A trace gives a node an arm on each side where it runs on for more than a stub.
    follows = np.append(False, owners[1:] == owners[:-1])[: len(cuts)]
    before = follows | (cuts - first[owners] >= stub)
    after = np.roll(follows, -1) | (last[owners] - cuts >= stub)
    is_junction = np.bincount(nodes, before + after.astype(int), len(places)) >= 3
    real = is_junction[nodes]
    cuts, owners, before, after = (part[real] for part in (cuts, owners, before, after))
    nodes, places = (np.cumsum(is_junction) - 1)[nodes[real]], places[is_junction]
    first[owners[~before]], last[owners[~after]] = cuts[~before], cuts[~after]

    kept = traces.counts() >= scrap
    kept[owners] = True
    bounds = np.unique(np.concatenate([first[kept], last[kept], cuts]))
    within = canvas.owners[bounds[:-1]] == canvas.owners[bounds[1:]]
    ends = np.column_stack([bounds[:-1], bounds[1:]])[within]
    node_at = np.full(len(traces.points), NONE)
    node_at[cuts] = nodes
    end_nodes = node_at[ends]
    free = end_nodes == NONE
    end_nodes[free] = len(places) + np.arange(free.sum())

    offsets, indices = runs(ends[:, 0], ends[:, 1] - ends[:, 0] + 1)
    passing = np.bincount(nodes, before & after, len(places))
    stopping = before != after
    joined, at = _opposite_pairs(traces.points[cuts[stopping]], after[stopping], nodes[stopping])
    crossings = passing + np.bincount(at, minlength=len(places)) >= 2
    vessels = components(owners[stopping][joined[crossings[at]]], len(first))[canvas.owners[ends[:, 0]]]
    return Graph(indices, offsets, end_nodes, np.unique(vessels, return_inverse=True)[1], places, crossings)


def drop_strays(graph: Graph, worths: np.ndarray, least: float) -> Graph:
    """Without the connected parts whose points are together worth less than `least`."""
    parts = components(graph.nodes, graph.nodes.max(initial=0) + 1)[graph.nodes[:, 0]]
    sums = np.bincount(parts, np.add.reduceat(worths[graph.indices], graph.offsets[:-1]))
    return graph.select(sums[parts] >= least)


@kernel
def _touch_ends(points: np.ndarray, ends: np.ndarray, canvas: Canvas) -> None:
    """An end in the pixel next to another trace meets it too."""
    for index in ends:
        for neighbour in range(9):
            other, _ = look(canvas, points, index, neighbour % 3 - 1.0, neighbour // 3 - 1.0, 1)
            if other != NONE and canvas.met[index] == NONE:
                canvas.met[index] = other
                if canvas.met[other] == NONE:
                    canvas.met[other] = index


def _contacts(
    points: np.ndarray, met: np.ndarray, owners: np.ndarray, same_node: float
) -> tuple[np.ndarray, ...]:
    """Where to cut, in order; the node of each cut; and the nodes' positions."""
    touching = np.flatnonzero(met != NONE)
    xy = points[touching, :2]
    close = KDTree(xy).query_pairs(same_node, output_type="ndarray")
    partners = np.column_stack([np.arange(len(touching)), np.searchsorted(touching, met[touching])])
    nodes = components(np.concatenate([close, partners]), len(touching))
    places = np.column_stack([np.bincount(nodes, axis) / np.bincount(nodes) for axis in xy.T])
    nearest_first = np.argsort(((xy - places[nodes]) ** 2).sum(axis=1), kind="stable")
    visits = nodes.astype(np.int64) * len(owners) + owners[touching]
    chosen = np.sort(nearest_first[np.unique(visits[nearest_first], return_index=True)[1]])
    return touching[chosen], nodes[chosen], places


def _opposite_pairs(
    ends: np.ndarray, leaving: np.ndarray, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of trace ends that leave one node in opposite directions, and their nodes."""
    order = np.argsort(nodes, kind="stable")
    pairs = np.column_stack([order[:-1], order[1:]])[np.diff(nodes[order]) == 0]
    outward = ends[:, TX : TY + 1] * np.where(leaving, 1, -1)[:, None]
    pairs = pairs[outward[pairs].prod(axis=1).sum(axis=1) < _OPPOSITE]
    return pairs, nodes[pairs[:, 0]]


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Numbers the connected components from 0. SciPy takes longer to check a graph this small."""
    roots = np.arange(count)
    _unite(pairs.astype(np.int64), roots)
    return (np.cumsum(roots == np.arange(count)) - 1)[roots]


@kernel
def _unite(pairs: np.ndarray, roots: np.ndarray) -> None:
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        while roots[a] != a or roots[b] != b:
            a, b = roots[a], roots[b]
        roots[max(a, b)] = min(a, b)
    for index in range(len(roots)):
        roots[index] = roots[roots[index]]

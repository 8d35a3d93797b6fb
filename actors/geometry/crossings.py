"""Crossings at a slant, where two vessels share a stretch and their traces may swap or merge.

Arm 2i of a graph is the start of segment i, and arm 2i + 1 is its end.
"""

from typing import NamedTuple

import numpy as np

from raypipe.actors.geometry.graph import Graph, components
from raypipe.actors.traces import STEP, WIDTH, Traces

_NEAR, _FAR = 3, 9  # points from a node, between which an arm is measured: nearer ones hook
_STRAIGHT = -0.7  # cosine between two arms that are one vessel, which may turn by 45°
_OVERLAP = 0.75  # of (w₁ + w₂) / sin θ, the most that two vessels can share; chosen on DRIVE's training half
_LEAST_SINE = 0.45
_PAIRINGS = np.array([[(0, 2), (1, 3)], [(0, 3), (1, 2)], [(0, 1), (2, 3)]])


class _Pairs(NamedTuple):
    """Sets of four arms, each paired as straight as it can be."""

    arms: np.ndarray  # (sets, 2, 2)
    straight: np.ndarray
    overlaps: np.ndarray  # px: (w₁ + w₂) / sin θ


def settle_crossings(traces: Traces, graph: Graph) -> Graph:
    return _pass_through(traces, _join_forks(traces, graph))


def _join_forks(traces: Traces, graph: Graph) -> Graph:
    """Two forks become one node if the segment between them is no more than a crossing's shared stretch."""
    is_fork = np.bincount(graph.nodes.ravel()) == 3
    shared = np.flatnonzero(is_fork[graph.nodes].all(axis=1) & (graph.nodes[:, 0] != graph.nodes[:, 1]))
    arms = _arms_at(graph, graph.nodes[shared], 3)
    arms = arms[arms // 2 != shared[:, None, None]].reshape(-1, 4)
    pairs = _pair(traces, graph, arms, _PAIRINGS[:2])
    shares = STEP * (np.diff(graph.offsets)[shared] - 1) / pairs.overlaps
    crossed = pairs.straight & (shares < _OVERLAP) & np.diff(np.sort(arms // 2)).all(axis=1)

    # A fork that two could claim goes to the tighter.
    shared = shared[crossed][np.argsort(shares[crossed], kind="stable")]
    claims = np.unique(graph.nodes[shared], return_index=True)[1] // 2
    shared = shared[np.bincount(claims, minlength=len(shared)) == 2]
    forks, dropped = graph.nodes[shared].T
    junctions, names = graph.junctions.copy(), np.arange(len(is_fork))
    junctions[forks], names[dropped] = (junctions[forks] + junctions[dropped]) / 2, forks
    kept = np.bincount(shared, minlength=len(graph.nodes)) == 0
    return graph._replace(nodes=names[graph.nodes], junctions=junctions).select(kept)


def _pass_through(traces: Traces, graph: Graph) -> Graph:
    """A node whose four arms make two straight lines is a crossing, whichever way its traces ran."""
    nodes = np.flatnonzero(np.bincount(graph.nodes.ravel()) == 4)
    pairs, crossings = _pair(traces, graph, _arms_at(graph, nodes, 4), _PAIRINGS), graph.crossings.copy()
    crossings[nodes[pairs.straight]] = True
    # Arms with one key are one vessel.
    keys = (graph.nodes * (graph.vessels.max(initial=0) + 1) + graph.vessels[:, None]).ravel()
    through = pairs.arms[pairs.straight]
    keys[through] = -1 - through[..., :1]
    order = np.argsort(keys, kind="stable")
    joined = np.column_stack([order[:-1], order[1:]])[np.diff(keys[order]) == 0] // 2
    return graph._replace(vessels=components(joined, len(graph.nodes)), crossings=crossings)


def _arms_at(graph: Graph, nodes: np.ndarray, degree: int) -> np.ndarray:
    at = graph.nodes.ravel()
    ends = np.cumsum(np.bincount(at))
    return np.argsort(at, kind="stable")[ends[nodes][..., None] + np.arange(-degree, 0)]


def _pair(traces: Traces, graph: Graph, arms: np.ndarray, pairings: np.ndarray) -> _Pairs:
    """`arms` is (sets, 4)."""
    last = np.diff(graph.offsets)[arms // 2] - 1
    steps = np.stack([np.minimum(_NEAR, last // 2), np.minimum(_FAR, last)])
    near, far = traces.points[
        graph.indices[graph.offsets[arms // 2] + np.where(arms % 2, last - steps, steps)]
    ]
    angles = np.arctan2(far[..., 1] - near[..., 1], far[..., 0] - near[..., 0])
    bends = np.cos(np.diff(angles[:, pairings])[..., 0]).max(axis=2)
    best = np.arange(len(arms))[:, None, None], pairings[bends.argmin(axis=1)]
    courses = np.angle(np.diff(np.exp(1j * angles[best]))[..., 0])
    sines = np.maximum(np.abs(np.sin(courses[:, 0] - courses[:, 1])), _LEAST_SINE)
    return _Pairs(arms[best], bends.min(axis=1) < _STRAIGHT, (near + far)[..., WIDTH].sum(axis=1) / 4 / sines)

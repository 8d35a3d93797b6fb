"""Beads: the short pieces into which segments are cut to be classed, and the links between near ones.

Bead i has the ports 2i, at its first point, and 2i + 1, at its last. A link joins two ports.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from raypipe.actors.anatomy.vessels import Vessels, as_xy, search_tree, unit
from raypipe.actors.traces import Traces, offsets_of

BEADS_ACROSS = 60  # the field's diameter, in beads
_END_REACH, _END_LINKS = 2.8, 5  # in beads; and how many other ends a segment's end may be linked to
_AHEAD, _AHEAD_LINKS = 0.8, 4  # how far past a free end its vessel is sought, and among how many beads
_ASIDE = 1.5  # beads


class Beads(NamedTuple):
    points: Traces  # the vessels' points, with the beads' offsets
    size: float  # px
    segments: np.ndarray  # of each bead
    centres: np.ndarray
    widths: np.ndarray
    ends: np.ndarray  # (2 · segments,): the port at each segment's end
    places: np.ndarray  # of each port
    outward: np.ndarray  # the direction in which the vessel leaves each port

    def means(self, values: np.ndarray) -> np.ndarray:
        return _means(self.points, values)


class Links(NamedTuple):
    """Each is there in both directions. They are sorted by `source`, and then straightest first."""

    source: np.ndarray
    target: np.ndarray
    reverse: np.ndarray  # the same link the other way
    beside: np.ndarray  # (2, beads): the nearest bead of another vessel on each side, or the number of beads


def _means(points: Traces, values: np.ndarray) -> np.ndarray:
    return (points.sums(values).T / points.counts().astype(np.float32)).T


def cut_beads(vessels: Vessels, size: float) -> Beads:
    lines = vessels.lines
    counts = lines.counts()
    cuts = np.rint(lines.sums(vessels.lengths) / size).clip(1, counts // 2).astype(np.int64)
    firsts = offsets_of(cuts)
    segments = np.repeat(np.arange(len(cuts)), cuts)
    ranks = np.arange(len(segments)) - firsts[segments]
    starts = lines.offsets[segments] + np.rint(ranks * (counts / cuts)[segments]).astype(np.int64)
    points = Traces(np.append(starts, len(lines.points)), lines.points)
    tangents = unit(points.sums(vessels.tangents))
    return Beads(
        points,
        size,
        segments,
        _means(points, vessels.places),
        _means(points, vessels.widths),
        np.column_stack([2 * firsts[:-1], 2 * firsts[1:] - 1]).ravel(),
        vessels.places[points.ends()],
        np.column_stack([-tangents, tangents]).ravel(),
    )


def link_beads(beads: Beads, vessels: Vessels) -> Links:
    count, size = len(beads.centres), beads.size
    inner = 2 * np.flatnonzero(np.diff(beads.segments) == 0) + 1
    ends, free = beads.ends, beads.ends[vessels.degrees() == 1]
    near_ends = _nearest(
        search_tree(beads.places[ends]), beads.places[ends], _END_LINKS + 1, _END_REACH * size
    )
    centres = search_tree(beads.centres)
    ahead = _nearest(
        centres, beads.places[free] + _AHEAD * size * beads.outward[free], _AHEAD_LINKS, 2 * size
    )
    sides = beads.centres + _ASIDE * size * np.array([[1j], [-1j]]) * beads.outward[1::2]
    beside = _nearest(centres, sides.ravel(), 1, _ASIDE * size).reshape(2, count)
    chains = np.append(vessels.chains[beads.segments], -1)
    beside[chains[beside] == chains[:-1]] = count

    # Between beads, a link starts from the ports that face each other.
    first, second = np.tile(np.arange(count), 2), beside.ravel()
    first, second = first[second < count], second[second < count]
    seekers, sought = np.repeat(free, _AHEAD_LINKS)[ahead.ravel() < count], ahead[ahead < count]
    found = near_ends < len(ends)
    a = np.concatenate(
        [np.repeat(ends, found.sum(axis=1)), seekers, _facing(beads, first, beads.centres[second])]
    )
    b = np.concatenate(
        [
            ends[near_ends[found]],
            _facing(beads, sought, beads.places[seekers]),
            _facing(beads, second, beads.centres[first]),
        ]
    )
    apart = beads.segments[a // 2] != beads.segments[b // 2]
    a, b = np.append(inner, a[apart]), np.append(inner + 1, b[apart])

    # Two beads keep one link, their shortest.
    gaps = np.abs(beads.places[a] - beads.places[b]) / size
    order = np.argsort(gaps)
    pairs = np.minimum(a, b) // 2 * count + np.maximum(a, b) // 2
    kept = order[np.unique(pairs[order], return_index=True)[1]]
    a, b = a[kept], b[kept]
    costs = gaps[kept] + 2 * (1 + (beads.outward[a] * beads.outward[b].conj()).real)
    costs += np.abs(np.log(beads.widths[a // 2] / beads.widths[b // 2]))
    source, target = np.append(a, b), np.append(b, a)
    order = np.argsort(source + np.tile(costs / (1 + costs), 2).astype(float))
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    return Links(source[order], target[order], np.roll(position, len(a))[order], beside)


def _facing(beads: Beads, chosen: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The port of each chosen bead that is on the side of a place."""
    return 2 * chosen + (((places - beads.centres[chosen]) * beads.outward[2 * chosen].conj()).real < 0)


def _nearest(tree: KDTree, places: np.ndarray, count: int, reach: float) -> np.ndarray:
    """(places, count); the size of the tree stands for none."""
    return tree.query(as_xy(places), count, distance_upper_bound=reach)[1].reshape(len(places), count)

"""Grows the trees of arteries and of veins outwards from the disc."""

import heapq
from typing import NamedTuple

import numpy as np

from raypipe.actors.anatomy.vessels import Circle, Vessels, as_xy, pairs_within, search_tree, unit

NONE = -1
_ROOT_RADII = 1.3  # of the disc: vessels are tangled on it, so each that comes this near is a root
_LONGEST_GAP = 1 / 20  # of the field's diameter
# Where an artery and a vein touch they are traced as one, so a main vessel's gap may be longer there.
_LONGEST_HIDDEN = 1 / 8
_MAIN = 0.5  # of the calibre: a main vessel's least width
_ALONGSIDE = 1.5  # calibres between such a gap and the vessel that hides it
_FACING = 0.75  # cosine between a gap and the ends on its two sides
_HEADING_POINTS = 5
# A segment costs its length in its own widths.
_ROOT_COST, _FAR_ROOT_COST = 30.0, 10.0  # of a root off the disc, and for each main vessel's width from it
_LEAP_COST = 15.0  # of any gap, and again for each side on which it leaves a junction
_GAP_COST = 4.0  # for each width of its length
_TURN_COST = 15.0  # for 1 − cos(turn)


class Trees(NamedTuple):
    """Of each segment."""

    trees: np.ndarray
    parents: np.ndarray  # NONE for a root
    trunks: np.ndarray  # shared with the daughter that feeds the most vessel area
    orders: np.ndarray  # NONE in a tree that does not reach the disc
    entries: np.ndarray  # its end on the side of the root, as in `lines.ends()`
    forks: np.ndarray  # whether it has two daughters or more, and does not end at a crossing


def grow_trees(
    vessels: Vessels, is_artery: np.ndarray, disc: Circle | None, origin: complex, diameter: float
) -> Trees:
    """Each segment hangs on the cheapest path to it through its own kind: a wide and straight one."""
    lines, count, calibre = vessels.lines, len(is_artery), vessels.calibre()
    away = np.abs(vessels.places - origin)
    on_disc = np.minimum.reduceat(away, lines.offsets[:-1]) < (_ROOT_RADII * disc.radius if disc else 0)
    moves = _moves(vessels, is_artery, diameter, calibre)
    # Any end may be a root, at a price. Else a vessel cut off from the disc would be entered by its twigs.
    distances = away[lines.ends()] / calibre
    prices = np.where(np.repeat(on_disc, 2), -1 / (1 + distances), _ROOT_COST + _FAR_ROOT_COST * distances)
    heap = sorted((price, end, NONE) for end, price in enumerate(prices.tolist()))

    trees, parents, entries = [NONE] * count, [NONE] * count, [NONE] * count
    reached: list[int] = []
    tree_count = 0
    while len(reached) < count:
        cost, end, parent = heapq.heappop(heap)
        if entries[segment := end // 2] == NONE:
            trees[segment] = tree_count if parent == NONE else trees[parent]
            tree_count += parent == NONE
            parents[segment], entries[segment] = parent, end
            reached.append(segment)
            for more, onward in moves[end ^ 1]:
                heapq.heappush(heap, (max(cost, 0) + more, onward, segment))

    trunks = _trunks(lines.sums(vessels.lengths * vessels.widths).tolist(), parents, reached)
    forks = np.bincount(np.array(parents, int) + 1, minlength=count + 1)[1:] > 1
    forks &= ~vessels.crossings[vessels.nodes[np.array(entries, int) ^ 1]]
    orders = np.where(on_disc, 1, NONE).tolist()
    for segment in reached:
        if (parent := parents[segment]) != NONE and orders[parent] != NONE:
            orders[segment] = orders[parent] + forks[parent]
    return Trees._make(
        [*(np.array(values, int) for values in (trees, parents, trunks, orders, entries)), forks]
    )


def _trunks(areas: list[float], parents: list[int], reached: list[int]) -> list[int]:
    """Each is named after its first segment. In `reached`, parents come before their daughters."""
    heirs: dict[int, int] = {}
    for segment in reversed(reached):
        if (parent := parents[segment]) != NONE:
            areas[parent] += areas[segment]
            heirs[parent] = max(heirs.get(parent, segment), segment, key=areas.__getitem__)
    trunks = list(range(len(parents)))
    for segment in filter(heirs.__contains__, reached):
        trunks[heirs[segment]] = trunks[segment]
    return trunks


def _moves(
    vessels: Vessels, is_artery: np.ndarray, diameter: float, calibre: float
) -> list[list[tuple[float, int]]]:
    """For each end, the ends by which its vessel may go on, with the cost of its segment and of that move."""
    lines, ends = vessels.lines, vessels.lines.ends()
    places, ways = vessels.places[ends], np.tile([1, -1], len(is_artery))
    depths = np.repeat(np.minimum(lines.counts() - 1, _HEADING_POINTS), 2)
    inward = (
        unit(vessels.tangents[ends + ways * depths] + vessels.tangents[ends + ways * (depths // 2)]) * ways
    )
    widths, longest = vessels.mean_widths(), _LONGEST_GAP * diameter
    is_main = widths > _MAIN * calibre
    mains = np.flatnonzero(np.repeat(is_main, 2))
    far = mains[pairs_within(places[mains], _LONGEST_HIDDEN * diameter)]
    far = far[np.abs(places[far[:, 0]] - places[far[:, 1]]) > longest]
    pairs = np.concatenate([pairs_within(places, longest), far])
    pairs = pairs[
        (is_artery[pairs[:, 0] // 2] == is_artery[pairs[:, 1] // 2]) & (pairs[:, 0] != pairs[:, 1] ^ 1)
    ]
    a, b = np.concatenate([pairs, pairs[:, ::-1]]).T

    gaps, free = places[b] - places[a], vessels.degrees() == 1
    leaving, entering = (-(unit(gaps) * inward[a].conj()).real, (unit(gaps) * inward[b].conj()).real)
    bridged = (entering > _FACING) & (leaving > np.where(free[a], _FACING, -0.2))
    for own in (is_artery, ~is_artery):
        long = np.flatnonzero(bridged & own[a // 2] & (np.abs(gaps) > longest))
        others = vessels.places[np.repeat(is_main & ~own, lines.counts())]
        bridged[long] = _run_along(others, places[a[long]], gaps[long], _ALONGSIDE * calibre)
    straightness = -(inward[a] * inward[b].conj()).real
    # Two vessels of one kind seldom cross, so that only costs more.
    crossed = vessels.crossings[vessels.nodes[a]] & (vessels.chains[a // 2] != vessels.chains[b // 2])
    allowed = bridged | (vessels.nodes[a] == vessels.nodes[b])
    costs = lines.sums(vessels.lengths)[a // 2] / widths[a // 2] + _GAP_COST * np.abs(gaps) / widths[b // 2]
    costs += _TURN_COST * (1 - straightness + crossed) + _LEAP_COST * (gaps != 0) * (3 - free[a] - free[b])

    moves: list[list[tuple[float, int]]] = [[] for _ in ends]
    for end, cost, onward in zip(*(values[allowed].tolist() for values in (a, costs, b)), strict=True):
        moves[end].append((cost, onward))
    return moves


def _run_along(others: np.ndarray, starts: np.ndarray, gaps: np.ndarray, reach: float) -> np.ndarray:
    """Which of the gaps stay within reach of the other places."""
    between = as_xy(starts + np.outer(np.linspace(0, 1, 5), gaps))
    distances, _ = search_tree(others).query(between, distance_upper_bound=reach)
    return np.isfinite(distances).all(axis=0)

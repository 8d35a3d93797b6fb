"""The central retinal artery and vein equivalents (Knudtson et al. 2003)."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from raypipe.actors.anatomy.trees import NONE, Trees
from raypipe.actors.anatomy.vessels import Circle, Vessels, pairs_within
from raypipe.actors.geometry.graph import components
from raypipe.actors.sampling import medians
from raypipe.schemas.measurements import CIRCLES, FEWEST_VESSELS, ZONES

FACTORS = {"crae": 0.88, "crve": 0.95}
_WIDEST = 6
_MARGIN = 0.25  # radii of the disc: widths are taken this far past zone B, for a trunk that only just enters
_CROWDED = 1.5  # mean widths between two centerlines
_FEWEST_CLEAR = 8  # points
_MAJOR = 0.6  # of its parent's width: by Murray's law, a thinner branch takes under 8% from a trunk's


class Equivalent(NamedTuple):
    width: float  # NaN if too few vessels cross zone B
    vessels: float  # how many entered it, on the mean circle
    shares: np.ndarray  # for each segment, the share of the circles on which it entered


class _Meeting(NamedTuple):
    """Of a vessel and a circle."""

    width: float
    segment: int
    place: complex


def knudtson(widths: Iterable[float], factor: float) -> float:
    """Pair the widest with the narrowest, carry an odd middle one, and repeat."""
    left = sorted(widths)
    while len(left) > 1:
        half = len(left) // 2
        paired = [factor * math.hypot(left[rank], left[-1 - rank]) for rank in range(half)]
        left = sorted(paired + left[half : len(left) - half])
    return left[0]


def equivalents(vessels: Vessels, trees: Trees, is_artery: np.ndarray, disc: Circle) -> dict[str, Equivalent]:
    """`crae` and `crve`, as means over circles through zone B.

    A circle meets a vessel before a fork or its branches after it, and so never counts the same blood twice.
    """
    (inner, outer), owners, trunks = ZONES["b"], vessels.lines.owners(), trees.trunks
    away = np.abs(vessels.places - disc.centre) / disc.radius
    near = np.flatnonzero((away > inner - _MARGIN) & (away < outer + _MARGIN))
    widths = _segment_widths(vessels, trees, near, owners[near])

    rings = np.searchsorted(inner + (outer - inner) * (np.arange(CIRCLES) + 0.5) / CIRCLES, away)
    steps = np.flatnonzero((rings != np.roll(rings, 1)) & (vessels.lengths > 0))
    met: dict[str, list[dict[int, _Meeting]]] = {name: [{} for _ in range(CIRCLES)] for name in FACTORS}
    kinds = np.where(is_artery, *FACTORS).tolist()
    columns = owners[steps], trunks[owners[steps]], vessels.places[steps], rings[steps], rings[steps - 1]
    for segment, trunk, place, ring, before in zip(*(column.tolist() for column in columns), strict=True):
        for circle in met[kinds[segment]][min(ring, before) : max(ring, before)] if widths[segment] else ():
            circle[trunk] = _Meeting(widths[segment], segment, place)
    return {
        name: _mean_equivalent([_widest(circle.values()) for circle in met[name]], factor, len(trunks))
        for name, factor in FACTORS.items()
    }


def _widest(meetings: Iterable[_Meeting]) -> list[_Meeting]:
    """A centerline within a wider vessel is that vessel again, traced on both sides of its reflex."""
    chosen: list[_Meeting] = []
    for meeting in sorted(meetings, key=lambda meeting: -meeting.width):
        if all(abs(meeting.place - other.place) > other.width for other in chosen):
            chosen.append(meeting)
            if len(chosen) == _WIDEST:
                break
    return chosen


def _mean_equivalent(circles: list[list[_Meeting]], factor: float, segments: int) -> Equivalent:
    circles = [circle for circle in circles if len(circle) >= FEWEST_VESSELS]
    if len(circles) < CIRCLES / 2:
        return Equivalent(math.nan, math.nan, np.zeros(segments))
    width = sum(knudtson((meeting.width for meeting in circle), factor) for circle in circles) / len(circles)
    entered = [meeting.segment for circle in circles for meeting in circle]
    return Equivalent(
        width, len(entered) / len(circles), np.bincount(entered, minlength=segments) / len(circles)
    )


def _segment_widths(vessels: Vessels, trees: Trees, points: np.ndarray, owners: np.ndarray) -> list[float]:
    """For each segment, a median over the given points of its trunk; 0 if that has none.

    Where they are enough, only those count that are clear of other vessels, and not past a major fork.
    """
    trunks, count = trees.trunks, len(trees.trunks)
    clear, widths = _clear(vessels, points, trunks[owners]), np.zeros(count)
    for groups, kept, fewest in (
        (trunks, np.ones_like(clear), 1),
        (trunks, clear, _FEWEST_CLEAR),
        (_between_major_forks(vessels, trees), clear, _FEWEST_CLEAR),
    ):
        members, found = groups[owners[kept]], np.zeros(count)
        sizes = np.bincount(members, minlength=count)
        found[sizes > 0] = medians(members, vessels.widths[points[kept]])
        widths = np.where(sizes[groups] >= fewest, found[groups], widths)
    return widths.tolist()


def _between_major_forks(vessels: Vessels, trees: Trees) -> np.ndarray:
    """Numbers the stretches into which those cut the trunks."""
    widths = vessels.mean_widths()
    daughters = np.flatnonzero(trees.parents != NONE)
    parents = trees.parents[daughters]
    goes_on = trees.trunks[daughters] == trees.trunks[parents]
    major = parents[~goes_on & (widths[daughters] > _MAJOR * widths[parents])]
    return components(np.column_stack([daughters, parents])[goes_on & ~np.isin(parents, major)], len(widths))


def _clear(vessels: Vessels, points: np.ndarray, trunks: np.ndarray) -> np.ndarray:
    """Which of the given points touch no other trunk."""
    places, widths, calibre = vessels.places[points], vessels.widths[points], vessels.calibre()
    pairs = pairs_within(places, _CROWDED * calibre)
    pairs = pairs[trunks[pairs[:, 0]] != trunks[pairs[:, 1]]]
    own, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    offsets = (places[other] - places[own]) * vessels.tangents[points[own]].conj()
    # A width that takes in its neighbour is too large, so it is capped before it is trusted.
    capped = np.minimum(widths, calibre)
    touching = (np.abs(offsets.real) < 0.4 * calibre) & (capped[other] > capped[own] / 2)
    touching &= np.abs(offsets.imag) < _CROWDED * (capped[own] + capped[other]) / 2
    clear = np.ones(len(points), bool)
    clear[own[touching]] = False
    return clear

"""Follows the vessels of one video: each frame is registered to a reference, whose pieces are the tracks."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raypipe.actors.tracking.centerlines import PIECE_POINTS, Centerlines, Sight, cut_pieces
from raypipe.actors.tracking.gauging import FEWEST_FOR_BLUR, Gauges, blur_between, gauge
from raypipe.actors.tracking.registration import Fit, Target
from raypipe.actors.tracking.search import factors, search
from raypipe.actors.tracking.warps import Warp
from raypipe.schemas.streams import REFERENCES, TRACKS

PATIENCE_S, PATIENCE_FRAMES = 2.0, 5  # without a registered frame, before the reference is given up
KEPT_REFERENCES = 4
MOST_BLUR = 0.1
_REACH = 4.0  # working px that the eye is expected to move between frames
_NEARBY, _ANY_TURN = factors(10), factors(180)
_LEAST_SHARE = 0.5
_FEWEST_PIECES = 2
_MOST_DISAGREEMENT = 0.25  # with its points' width; a piece that has more shows one wall, or a neighbour too
_CONFIRMING_FRAMES = 2
_RICHER, _SHARPER = 2.0, -0.15  # a frame with so much more vessel, or so much less blur, takes over


class Lock(NamedTuple):
    """The settings that are found once for a source."""

    scale: float
    polarity: str


@dataclass(eq=False)
class Reference:
    frame: int
    shape: tuple[int, int]
    lock: Lock
    length: float
    table: pa.Table
    """As `REFERENCES`. All else about its tracks comes from here, so a stored reference serves as well."""
    confirmations: int = 0
    share: float = 1.0
    """Of its centerlines, as matched in the last frame that was tracked."""

    @classmethod
    def of(cls, frame: int, summary: Mapping[str, Any], table: pa.Table) -> Reference:
        shape, lock = (summary["rows"], summary["columns"]), Lock(summary["scale"], summary["polarity"])
        return cls(frame, shape, lock, summary["vessel_length"], table)

    def __post_init__(self) -> None:
        self.pieces = Centerlines(*(part.reshape(-1, PIECE_POINTS) for part in Centerlines.of(self.table)))
        self.samples = self.pieces.samples()
        self.tracks, *gauges = (
            self.table[name].to_numpy()[::PIECE_POINTS] for name in ("track", "width", "contrast")
        )
        self.gauges = Gauges(*gauges)
        self.warp = Warp.similar(self.samples.places)


class Tracked(NamedTuple):
    columns: dict[str, Any]
    """Those of `FRAMES` from `tracking` on."""
    tracks: pa.Table = TRACKS.empty_table()
    references: pa.Table = REFERENCES.empty_table()


class Tracker:
    """Give it a source's frames in order, each processed with the `lock` that it has at that moment."""

    def __init__(self, known: Iterable[Reference] = (), next_track: int = 0) -> None:
        """`known` are an earlier run's references, with the one that it used last at the end."""
        self._known = deque(known, KEPT_REFERENCES)
        for reference in self._known:
            reference.confirmations = _CONFIRMING_FRAMES
        self._current = self._known[-1] if self._known else None
        self._next_track = next_track
        self._last_registered, self._misses = -math.inf, 0

    def afresh(self) -> Tracker:
        """One that knows no reference, and gives no track a number that this one has used."""
        return Tracker(next_track=self._next_track)

    def lock(self, shape: tuple[int, ...]) -> Lock | None:
        """For a frame of this shape. None while there is no reference: the frame then finds its own."""
        return self._current.lock if self._current and self._current.shape == shape[:2] else None

    def __call__(self, frame: int, time: float, sight: Sight) -> Tracked:
        if not self.lock(sight.pixels.shape):
            self._current = None
        tracked = self._track(frame, sight) if len(sight.points) else Tracked({"tracking": "blink"})
        self._misses += 1
        if "reference" in tracked.columns:
            self._last_registered, self._misses = time, 0
        elif self._misses >= PATIENCE_FRAMES and time - self._last_registered > PATIENCE_S:
            self._current = None
        return tracked

    def _track(self, frame: int, sight: Sight) -> Tracked:
        target, length = Target(sight), sight.summary["vessel_length"]
        fit = self._follow(self._current, target) if self._current else self._recall(sight, target)
        if (reference := self._current) is None or fit is None:
            return self._adopt(frame, sight, target)
        # A lid or blur hides vessels, and those that remain can still show where the eye is.
        sparse = min(length / (reference.length * max(fit.seen.mean(), 0.01)), 1)
        registered = fit.share >= _LEAST_SHARE * max(sparse, 0.4)
        tracked = _measure(reference, sight, fit) if registered else _missed(sight, sparse)
        sharper = tracked.columns.get("blur", 0) < _SHARPER and len(tracked.tracks) >= FEWEST_FOR_BLUR
        outgrown = registered and (sharper or length > _RICHER * reference.length)
        mistaken = tracked.columns["tracking"] == "lost" and reference.confirmations < _CONFIRMING_FRAMES
        if outgrown or mistaken:
            self._known.remove(reference)
            self._current = None
        if outgrown:  # a mistaken reference may have a mistaken lock, so then the next frame takes over
            return self._adopt(frame, sight, target)
        if tracked.columns["tracking"] == "tracked":
            reference.warp, reference.share = fit.warp, fit.share
            reference.confirmations += 1
        return tracked

    def _follow(self, reference: Reference, target: Target) -> Fit:
        fits = [target.fit(reference.samples, reference.warp, _REACH)]
        if fits[0].share < max(0.8 * reference.share, _LEAST_SHARE):
            fits += search(reference.samples, target, reference.warp.factor * _NEARBY, keep=1)
        return max(fits, key=lambda fit: fit.share)

    def _recall(self, sight: Sight, target: Target) -> Fit | None:
        """Go back to a known reference, if the frame shows its vessels."""
        for reference in reversed(self._known):
            if reference.shape == sight.pixels.shape[:2]:
                fit = max(search(reference.samples, target, _ANY_TURN, keep=2), key=lambda fit: fit.share)
                if fit.share >= _LEAST_SHARE:
                    self._known.remove(reference)
                    self._use(reference)
                    return fit
        return None

    def _adopt(self, frame: int, sight: Sight, target: Target) -> Tracked:
        """Make the frame the reference, if it has vessels to follow."""
        pieces, _ = cut_pieces(sight.points)
        if len(pieces.places) < _FEWEST_PIECES:
            return _missed(sight, 0)
        gauges = gauge(sight, pieces)
        agrees = np.abs(gauges.widths / pieces.widths[:, 0] - 1) < _MOST_DISAGREEMENT
        good = np.flatnonzero(agrees & np.isfinite(gauges.contrasts))
        if len(good) < _FEWEST_PIECES:
            return _missed(sight, 0)
        lines = pieces.pick(good).flat()
        tracks = self._next_track + np.arange(len(good))
        each = [np.repeat(values, PIECE_POINTS) for values in (tracks, *(part[good] for part in gauges))]
        columns = [each[0], lines.places.real, lines.places.imag, np.angle(lines.tangents), *each[1:]]
        reference = Reference.of(frame, sight.summary, _table(REFERENCES, columns))
        self._next_track += len(good)
        self._use(reference)
        tracked = _measure(reference, sight, target.judge(reference.samples, reference.warp))
        return tracked._replace(references=reference.table)

    def _use(self, reference: Reference) -> None:
        self._current = reference
        self._known.append(reference)


def _measure(reference: Reference, sight: Sight, fit: Fit) -> Tracked:
    pieces = fit.warp.carry(reference.pieces)
    gauges = gauge(sight, pieces)
    shown = fit.shown(len(reference.tracks)) & np.isfinite(gauges).all(axis=0)
    if not shown.any():
        return _missed(sight, 0)
    zoomed = Gauges(np.where(shown, gauges.widths / fit.warp.zoom, np.nan), gauges.contrasts)
    blur = blur_between(reference.gauges, zoomed, pieces)
    state = "blurred" if blur > MOST_BLUR else "blink" if fit.share < _LEAST_SHARE else "tracked"
    columns = {"tracking": state, "reference": reference.frame, "matched": fit.share, "blur": blur}
    columns |= fit.warp.motion(sight.centre, sight.centre)._asdict()
    if state != "tracked":
        return Tracked(columns)
    middles = pieces.places[shown, PIECE_POINTS // 2]
    rows = [reference.tracks[shown], gauges.widths[shown], middles.real, middles.imag]
    return Tracked(columns, _table(TRACKS, rows))


def _missed(sight: Sight, sparse: float) -> Tracked:
    """`sparse` is the frame's length of vessel, as a share of what the reference leads one to expect."""
    hidden = "blurred" if sight.summary["reason"] == "blurred" else "blink"
    return Tracked({"tracking": "lost" if sparse >= _LEAST_SHARE else hidden})


def _table(schema: pa.Schema, columns: list[np.ndarray]) -> pa.Table:
    return pa.Table.from_arrays(columns, schema=schema)

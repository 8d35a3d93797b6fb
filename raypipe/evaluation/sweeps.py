"""What a method or a mask detects in one photograph, at each of a series of thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from raypipe.actors.field.stage import frame_of
from raypipe.actors.matched_filter.exploring import Explored
from raypipe.actors.methods.marks import Marks, draw_explored, segment
from raypipe.actors.stage import Records
from raypipe.actors.thinning import thin
from raypipe.evaluation.reference import positions, values_at
from raypipe.schemas.papers_model import RATIO_MEASURES
from raypipe.schemas.settings import Settings

# In each method's own units, from the strictest to the laxest.
THRESHOLDS = {
    "verifier": np.r_[0.999, 0.997, 0.99, 0.98, np.arange(19, 0, -1) / 20],
    **dict.fromkeys(RATIO_MEASURES, 2 ** (np.arange(24, -25, -1) / 3)),
    **dict.fromkeys(("matched-filter", "parallel-edge"), np.geomspace(16, 0.02, 56)),
    "frangi": np.geomspace(0.8, 5e-5, 56),
    "lindeberg": np.geomspace(256, 1e-3, 64),
    "ridge": np.r_[1:21, 22:41:2, 50:101:10].astype(float),
}
MASK_THRESHOLDS = np.arange(9, 0, -1) / 10  # shares of a grey mask's full value


class Sweep(NamedTuple):
    xy: np.ndarray  # (points, 2) whole pixels of the photograph
    kept: np.ndarray  # (thresholds, points)
    spacing: float = 1.0  # px of line that a point stands for
    covered: np.ndarray | None = None  # (thresholds, ridge pixels), where there is more than a centerline


def cuts_of(method: str) -> np.ndarray:
    """The thresholds as strengths."""
    return 1 / THRESHOLDS[method] if method == "ridge" else THRESHOLDS[method]


def sweep_marks(
    records: Records, settings: Settings, shape: tuple[int, ...], ridges: KDTree | None = None
) -> Sweep:
    """One of the papers' methods, with its component rules applied afresh at each threshold."""
    marks, frame, cuts = records["marks"].unpack(Marks), frame_of(records["field"]), cuts_of(settings.method)
    own = positions(marks.central & (marks.strength >= cuts[-1]))
    asked = own
    if segments := ridges is not None and settings.method == "ridge":
        asked = np.vstack([own, nearest_pixels(frame.from_photograph(ridges.data), marks.strength.shape)])
    flat = asked @ (1, marks.strength.shape[1])
    found = np.empty((len(cuts), len(asked)), bool)
    for row, cut in zip(found, cuts, strict=True):
        components, kept = segment(marks.strength, cut, settings)
        row[:] = kept.take(components.take(flat))
    xy = nearest_pixels(frame.to_photograph(own), shape)
    return Sweep(xy, found[:, : len(own)], 1 / frame.scale, found[:, len(own) :] if segments else None)


def sweep_points(points: pa.Table, shape: tuple[int, ...], thresholds: Sequence[float] | np.ndarray) -> Sweep:
    """A `points` table, with its segments drawn as lines, by `score`."""
    x, y, segments, scores = (points[name].to_numpy() for name in ("x", "y", "segment", "score"))
    parents = np.arange(len(x)) - (np.diff(segments, prepend=-1) == 0)
    drawn = draw_explored(Explored(np.column_stack([x, y]), parents), scores, shape)
    xy = positions(drawn > 0)
    return Sweep(xy, values_at(drawn, xy) >= np.c_[thresholds])


def sweep_masks(masks: Sequence[np.ndarray], ridges: KDTree) -> Sweep:
    """Masks of whole vessels or of centerlines. They are thinned, so that drawing thick gains nothing."""
    lines = [thin(mask) for mask in masks]
    xy, asked = positions(np.any(lines, axis=0)), ridges.data.astype(int)
    kept = np.array([values_at(line, xy) for line in lines])
    return Sweep(xy, kept, covered=np.array([values_at(mask, asked) for mask in masks]))


def nearest_pixels(xy: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.rint(xy).astype(int).clip(0, (shape[1] - 1, shape[0] - 1))

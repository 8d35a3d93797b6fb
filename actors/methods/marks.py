"""What each of the papers' methods makes of an image, and the decision that is then taken on it."""

from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.matched_filter.exploring import Explored
from raypipe.schemas.model import Model
from raypipe.schemas.papers_model import RATIO_MEASURES, part_of
from raypipe.schemas.papers_records import MARKS
from raypipe.schemas.record import Record
from raypipe.schemas.settings import Settings

_LEAST_PIXELS, _LEAST_RIDGE_PIXELS = 4, 10  # Sofka and Stewart, figure 10; Wu, section 6


class Marks(NamedTuple):
    """As in the `MARKS` record. The strength of `ridge` is the inverse of its distance."""

    strength: np.ndarray
    central: np.ndarray

    @classmethod
    def thin(cls, strength: np.ndarray) -> Marks:
        """Of a method that marks nothing but centres."""
        return cls(strength, strength > 0)

    def pack(self) -> Record:
        return MARKS(**self._asdict())


def draw_explored(explored: Explored, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each point's value at its pixel, and between two points the lesser of theirs."""
    out = np.zeros(shape, np.float32)
    own = np.rint(explored.points[:, :2])
    back, lesser = own[explored.parents] - own, np.minimum(values, values[explored.parents])
    length = np.abs(back).max(axis=1, keepdims=True, initial=1)
    for step in range(int(length.max(initial=1))):
        x, y = np.rint(own + back * np.minimum(step / length, 1)).astype(int).T
        np.maximum.at(out.ravel(), y * shape[1] + x, lesser if step else values)
    return out


def even_strength(model: Model, method: str) -> float:
    """The strength that has a `score` of one half."""
    return 1.0 if method in RATIO_MEASURES else float(model.arrays[f"{part_of(method)}/cut"])


def cut_of(model: Model, settings: Settings) -> float:
    """The least strength that counts as a vessel."""
    even = even_strength(model, settings.method)
    if settings.threshold:
        return even * settings.threshold / (1 - settings.threshold)
    if settings.most_distance:
        return 1 / settings.most_distance
    return settings.tau if settings.method in RATIO_MEASURES else settings.least_response or even


def segment(strength: np.ndarray, cut: float, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The 8-connected components of the pixels that reach the cut, and whether each is kept."""
    reached = strength >= cut
    if settings.method != "ridge":
        count, components = cv2.connectedComponents(reached.view(np.uint8))  # far faster without its facts
        sizes = np.bincount(components.take(np.flatnonzero(reached)).astype(np.intp), minlength=count)
        return components, sizes >= (settings.least_pixels or _LEAST_PIXELS)
    _, components, facts, _ = cv2.connectedComponentsWithStats(reached.view(np.uint8))
    area, sides = facts[:, cv2.CC_STAT_AREA], facts[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]
    area[0] = 0  # the background's
    blob = (area < settings.blob_pixels) & (sides.min(axis=1) > settings.blob_ratio * sides.max(axis=1))
    return components, (area >= (settings.least_pixels or _LEAST_RIDGE_PIXELS)) & ~blob

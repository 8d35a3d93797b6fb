"""What one observer's label asks of a method, under each paper's protocol."""

from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree
from skimage.morphology import disk

from raypipe.actors.lanes import WIDE
from raypipe.actors.ridge.kalitzin import find_ridges
from raypipe.actors.sampling import green_of
from raypipe.actors.thinning import thin
from raypipe.training.datasets import Case, brighter_half, read_label, read_levels, read_named

SUBSETS = ("all", "thin", "low-contrast")
_TOLERANCE, _SIDE = 2.0, 640  # px: the papers' tolerance, and the shorter side up to which it is kept
_NEARBY_SIGMA = 3.0  # units, over which foreground and background are averaged
_LOW_CONTRAST = 3.0  # noise deviations
_MAD_TO_SIGMA = 1.4826


def positions(mask: np.ndarray) -> np.ndarray:
    """(n, 2) x and y."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1])[::-1])


def values_at(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return image[xy[:, 1], xy[:, 0]]


def grown(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), disk(max(round(radius), 1))).view(bool)


class Reference:
    """Lengths that the papers give for DRIVE and STARE are in units, which grow with the photograph."""

    def __init__(self, case: Case) -> None:
        self.pixels = read_named(case.image)
        self.shape = self.pixels.shape[:2]
        self.field = (
            brighter_half(read_levels(case.field, self.shape)) if case.field else np.ones(self.shape, bool)
        )
        self.label = read_label(case.label, self.shape)
        self.unit = case.unit or max(min(self.shape) / _SIDE, 1)
        self.tolerance = case.tolerance or _TOLERANCE * self.unit

    @cached_property
    def centerline(self) -> KDTree:
        """The thinned label (Sofka and Stewart, section VI-A)."""
        return KDTree(positions(thin(self.label) & self.field))

    @cached_property
    def negatives(self) -> int:
        """The pixels at which a detection would be false."""
        near = np.zeros(self.shape, bool)
        near[*self.centerline.data.astype(int).T[::-1]] = True
        return int(np.count_nonzero(self.field & ~grown(near, self.tolerance)))

    @cached_property
    def subsets(self) -> np.ndarray:
        """(SUBSETS, centerline pixels), as in section VI-C."""
        xy = self.centerline.data.astype(int)
        contrast, noise = self.contrast
        faint = values_at(contrast, xy) <= _LOW_CONTRAST * noise
        return np.array([np.ones(len(xy), bool), values_at(self.small, xy), faint])

    @cached_property
    def small(self) -> np.ndarray:
        """The labelled vessels that are too narrow for a disc of 3 units."""
        return self.label & ~grown(~grown(~self.label, self.unit), self.unit)

    @cached_property
    def ridges(self) -> KDTree:
        """Kalitzin's, in the photograph's own green. Those within the label are Wu's truth (section 6)."""
        green = np.pad(self.green, ((0, 0), (0, WIDE + 2)), "edge")  # wide enough for the kernel
        found, _ = find_ridges(green, self.unit, self.unit)
        return KDTree(positions(found[:, : self.shape[1]] & self.field), balanced_tree=False)

    @cached_property
    def green(self) -> np.ndarray:
        """With the vessels dark."""
        green = green_of(self.pixels).astype(np.float32)
        beside = grown(self.label, 3 * self.unit) & ~self.label
        bright = beside.any() and green[self.label].mean() > green[beside].mean()
        return -green if bright else green

    @cached_property
    def contrast(self) -> tuple[np.ndarray, float]:
        """The nearby background less the nearby vessel; and the background's deviation from its own mean."""

        def nearby_mean(mask: np.ndarray) -> np.ndarray:
            sums, weights = (
                cv2.GaussianBlur(part, (0, 0), _NEARBY_SIGMA * self.unit)
                for part in (self.green * mask, mask.astype(np.float32))
            )
            return sums / np.maximum(weights, 1e-12)

        clear = self.field & ~grown(self.label, self.unit)
        background = nearby_mean(clear)
        # A set without masks has a flat surround, which says nothing of the retina's noise.
        residuals = np.abs(self.green - background)[clear & grown(self.label, 8 * self.unit)]
        noise = _MAD_TO_SIGMA * float(np.median(residuals)) if len(residuals) else 0.0
        return background - nearby_mean(self.label), noise

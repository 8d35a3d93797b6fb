"""The field of view: the part of a photograph that is not its flat surround."""

import cv2
import numpy as np

from raypipe.actors.sampling import quantile

_CORNER_SHARE = 0.04  # of each side: where the surround is sampled
_CONTRAST_SHARES = (0.04, 0.2)  # of the step from surround to field: the outline's lowest and highest level
_GLOW_SHARES = (0.2, 0.3, 0.4)  # of that step: the levels to try where the surround glows
_TEXT_SHARE = 0.03  # of the longest side: anything thinner is text or a notch
_LEAK = 1.05  # growth of the diameter
_LEAST_AREA = 0.03  # of the image
_LEAST_ROUNDNESS = 0.45  # area over that of the enclosing circle
_LEAST_SOLIDITY = 0.97  # area over that of the convex hull


def find_outline(thumbnail: np.ndarray) -> np.ndarray | None:
    """The field's polygon as (n, 2) x and y, or None where the picture has no surround."""
    _, rows, columns = thumbnail.shape
    tall, wide = max(int(rows * _CORNER_SHARE), 1), max(int(columns * _CORNER_SHARE), 1)
    corners = np.arange(-tall, tall)[:, None], np.arange(-wide, wide)
    red, green, blue = (np.abs(plane - np.float32(quantile(plane[corners], 0.5))) for plane in thumbnail)
    contrast = np.maximum(np.maximum(red, green, out=red), blue, out=red)
    step = quantile(contrast[::4, ::4], 0.9)
    lowest, highest = np.multiply(_CONTRAST_SHARES, step)
    if not quantile(contrast[corners], 0.5) < highest / 2:
        return None
    level = np.clip(4 * quantile(contrast[corners], 0.75), lowest, highest)
    outline = _outline_above(contrast, level)
    # A low level keeps the retina's dark parts, but a glowing surround then leaks into the corners.
    for level in np.multiply(_GLOW_SHARES, step):
        if (diameter := _diameter(outline)) <= _LEAK * max(rows, columns):
            break
        strict = _outline_above(contrast, level)
        if (
            strict is not None
            and _LEAK * _diameter(strict) < diameter
            and _rise(contrast, strict) >= level / 2
        ):
            outline = strict
    return outline


def _rise(contrast: np.ndarray, outline: np.ndarray) -> float:
    """Across the outline: much at an aperture's edge, and little where the retina only fades."""
    x, y = outline.astype(int).T
    return quantile(cv2.morphologyEx(contrast, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))[y, x], 0.5)


def _diameter(outline: np.ndarray | None) -> float:
    return 0 if outline is None else 2 * cv2.minEnclosingCircle(outline.astype(np.float32))[1]


def _outline_above(contrast: np.ndarray, level: float) -> np.ndarray | None:
    size = int(_TEXT_SHARE * max(contrast.shape)) | 1
    field = cv2.morphologyEx(
        (contrast > level).view(np.uint8), cv2.MORPH_OPEN, np.ones((size, size), np.uint8)
    )
    contours, _ = cv2.findContours(field, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [contour for contour in contours if cv2.contourArea(contour) > _LEAST_AREA * field.size]
    if not large:
        return None
    # Parts of the retina that are as dark, or as grey, as the surround leave bays: the hull closes them.
    hull = cv2.convexHull(np.concatenate(large))
    area = cv2.contourArea(hull)
    if area < _LEAST_ROUNDNESS * np.pi * cv2.minEnclosingCircle(hull)[1] ** 2:
        return None
    outline = large[0] if cv2.contourArea(large[0]) > _LEAST_SOLIDITY * area else hull
    return outline.reshape(-1, 2).astype(np.float64)


def fill(outline: np.ndarray, shape: tuple[int, int], margin: float) -> np.ndarray:
    """1 inside the polygon, less a margin in pixels; 0 elsewhere."""
    mask = np.zeros(shape, np.uint8)
    vertices = np.rint(outline * 16).astype(np.int32)
    cv2.fillPoly(mask, [vertices], 1, shift=4)
    if margin < 0.5:
        return mask
    size = 2 * round(margin) + 1
    return cv2.erode(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size)), borderValue=0)

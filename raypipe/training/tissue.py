"""What other eyes show and the training sets have little of, painted over a photograph's float pixels."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from raypipe.actors.painting import paint_vessels
from raypipe.training.truth import Centerlines

Random = np.random.Generator
f32 = np.float32
_SHEEN = np.array((0.8, 1, 0.9), f32)
_TYPICAL_SIDE = 600  # px of a photograph, for which sizes are given


def clouds(shape: tuple[int, ...], size: float, random: Random) -> np.ndarray:
    """Smooth noise of about unit spread, with features `size` px wide."""
    coarse = random.standard_normal([int(side / size) + 2 for side in shape[:2]], f32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def lesions(pixels: np.ndarray, random: Random) -> np.ndarray:
    """Clusters of bright exudates or dark haemorrhages."""
    shape, unit = pixels.shape, max(pixels.shape) / _TYPICAL_SIDE
    where = clouds(shape, 90 * unit, random).clip(-3, 1)
    spots = clouds(shape, random.uniform(4, 12) * unit, random) + 0.4 * clouds(shape, 3 * unit, random)
    patches = ((spots + where - random.uniform(1.8, 2.6)) * random.uniform(1, 3)).clip(0, 1)
    tint = np.array((0.15, 0.45, 0.3) if random.random() < 0.6 else (-0.1, -0.3, -0.15))
    return pixels * (1 + patches[..., None] * f32(tint * random.uniform(0.4, 1.2)))


def choroid(pixels: np.ndarray, random: Random) -> np.ndarray:
    """The bright bands of a tessellated fundus, the gaps between which look like vessels."""
    shape, unit = pixels.shape, max(pixels.shape) / _TYPICAL_SIDE
    layers = [
        clouds(shape, random.uniform(12, 30) * unit, random) / random.uniform(0.2, 0.55) for _ in range(2)
    ]
    bands = cv2.GaussianBlur(np.exp(-np.square(layers).min(axis=0)), (0, 0), random.uniform(0.7, 1.6) * unit)
    bands = (bands - bands.mean()) * (0.6 + 0.6 * clouds(shape, 200 * unit, random)).clip(0, 1.2)
    tint = random.uniform(0.1, 0.35) * random.uniform((0.8, 0.4, 0.1), (1.4, 1, 0.7))
    return pixels * (1 + bands[..., None] * f32(tint))


def reflex(pixels: np.ndarray, truth: Centerlines, random: Random) -> np.ndarray:
    """A bright line down the middle of the wider vessels, which may fill them up to their surround."""
    shape, wide = pixels.shape, _wide(truth)
    line = _stroke(shape, truth, (0.5 * wide, 0.9 * wide), max(0.5, wide * random.uniform(0.09, 0.17)))
    window = (2 * int(wide) + 1,) * 2
    surround = cv2.morphologyEx(cv2.blur(pixels, (3, 3)), cv2.MORPH_CLOSE, np.ones(window, np.uint8))
    flicker = 1 + 0.35 * clouds(shape, 12 * wide, random) + 0.2 * clouds(shape, wide, random)
    share = line * flicker.clip(0, 1.4) * random.uniform(0.3, 1)
    return pixels + (cv2.blur(surround, window) - pixels).clip(0) * share[..., None]


def sheen(pixels: np.ndarray, truth: Centerlines, random: Random) -> np.ndarray:
    """The patchy shine of a young retina, beside its wider vessels."""
    shape, wide = pixels.shape, _wide(truth)
    level = 1.3 * _stroke(shape, truth, (0.3 * wide, 0.9 * wide), wide * random.uniform(1.2, 3))
    for weight, size in ((0.35, random.uniform(0.5, 1.2)), (0.6, random.uniform(2, 5)), (0.6, 18)):
        level += weight * clouds(shape, size * wide, random)
    patches = ((level - random.uniform(1.3, 2)) * random.uniform(1, 2.5)).clip(0, 1)
    patches *= (1 - 2 * _stroke(shape, truth, (-0.3 * wide, wide), 0.45 * wide)).clip(0)
    return pixels + (patches * pixels[..., 1] * random.uniform(0.15, 0.5))[..., None] * _SHEEN


def dye(pixels: np.ndarray, truth: Centerlines, random: Random) -> np.ndarray:
    """A grey picture with stark vessels: bright, as in an angiogram, or dark, as in a drawing or a scan."""
    shape, green = pixels.shape[:2], pixels[..., 1]
    x, y = (truth.xy[:, None] + truth.tangents[:, None] * [[-0.5], [0.5]]).reshape(-1, 2).T
    mask = paint_vessels(shape, np.arange(len(x)) // 2, x, y, np.repeat(truth.widths, 2))
    blur = random.uniform(0.4, 1.2) * np.sqrt(max(shape) / _TYPICAL_SIDE)
    ink = cv2.GaussianBlur(mask / f32(255), (0, 0), blur) * f32(random.uniform(0.4, 1.4))
    level = max(cv2.mean(green, mask)[0], 1)
    if random.random() < 0.5 or _is_bright(green, truth):  # dark ink would cancel bright vessels
        grey = 50 * green / level + 150 * ink
    else:
        smoothed = green + f32(random.random()) * (level - green) * (green > 0.3 * level)
        grey = smoothed * np.exp(-0.7 * ink)
    return cv2.merge([grey] * 3)


def _is_bright(green: np.ndarray, truth: Centerlines) -> bool:
    """Whether most of the labelled length is brighter than both its sides."""
    across = truth.tangents[:, ::-1] * (-1, 1) * (truth.widths[:, None] + 1)
    middle, left, right = (
        map_coordinates(green, (truth.xy + side * across).T[::-1], order=0) for side in (0, -1, 1)
    )
    return bool(np.mean(middle > np.maximum(left, right)) > 0.5)


def _wide(truth: Centerlines) -> float:
    """The width of the main vessels, in px."""
    return max(float(np.quantile(truth.widths, 0.92)), 2)


def _stroke(
    shape: tuple[int, ...], truth: Centerlines, widths: tuple[float, float], sigma: float
) -> np.ndarray:
    """The centerlines, blurred. Their strength rises from 0 to 1 between the two `widths`."""
    ink = np.zeros(shape[:2], f32)
    x, y = np.rint(truth.xy).clip(0, np.subtract(shape[1::-1], 1)).astype(int).T
    ink[y, x] = np.interp(truth.widths, widths, (0, 1))
    return (cv2.GaussianBlur(ink, (0, 0), sigma) * f32(np.sqrt(2 * np.pi) * sigma)).clip(0, 1)

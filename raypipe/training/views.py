"""Views: training photographs as other cameras, eyes and days might have shown them."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data

from raypipe.actors.synthetic import PROFILES, Vessel, arc, render
from raypipe.training.tissue import Random, choroid, clouds, dye, lesions, reflex, sheen
from raypipe.training.truth import NO_CENTERLINES, Centerlines

_PLAIN_SHARE = 0.35  # of photographs are only mirrored or turned by right angles, which keeps their grain
_LEAST_FINE, _COARSE_SIDES = 1200, (600, 760)  # px on the longer side
_COARSE_GRAIN = 0.003, 0.02  # of the green
_GREY_SHARE, _DYED_SHARE = 0.2, 0.07
_GREYS = ((0, 1, 0), (0.3, 0.59, 0.11))  # a red-free camera, and a grey one
_NO_RETINA = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "grass",
    "immunohistochemistry",
    "page",
)  # pictures that scikit-image ships


class View(NamedTuple):
    pixels: np.ndarray  # uint8, RGB or grey
    truth: Centerlines

    def shrunk(self, scale: float) -> View:
        pixels = cv2.resize(self.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        affine = np.column_stack([scale * np.eye(2), np.full(2, (scale - 1) / 2)])
        return View(pixels, self.truth.transformed(affine))


def coarsen(view: View, random: Random) -> View:
    """A fine photograph as a small, grainy camera would show it, and any other as it is.

    Its labels then hold vessels at the limit of sight, which no observer of such a picture is sure of.
    """
    if (side := max(view.pixels.shape)) < _LEAST_FINE:
        return view
    small, truth = view.shrunk(random.uniform(*_COARSE_SIDES) / side)
    grain = random.standard_normal((*small.shape[:2], 1), np.float32) * random.uniform(*_COARSE_GRAIN)
    return View(_store(small + grain * small[..., 1:2]), truth)


def vary(view: View, random: Random) -> tuple[View, float]:
    """A new view, and a factor for its working scale."""
    view = _paint(view, dye, _DYED_SHARE, random)
    if random.random() < _PLAIN_SHARE:
        return _mirror(view, random), 1.0
    for shine, chance in _SHINES:
        view = _paint(view, shine, chance, random)
    view = _mirror(view, random)
    if random.random() < 0.6:
        view = _turn(view, random)
    if random.random() < 0.12:
        view = _crop(view, random)
    pixels: np.ndarray = view.pixels.astype(np.float32) / 255
    for change, chance in _CHANGES:
        if random.random() < chance:
            pixels = change(pixels, random)
    if random.random() < _GREY_SHARE:
        pixels = cv2.transform(pixels, np.array([_GREYS[random.integers(len(_GREYS))]], np.float32))
    stored = _store(pixels * 255)
    if random.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(20, 95))]
        stored = np.asarray(cv2.imdecode(cv2.imencode(".jpg", stored, quality)[1], cv2.IMREAD_UNCHANGED))
    return View(stored, view.truth), float(np.exp(random.uniform(-0.35, 0.25)))


def synthetic_view(random: Random) -> View:
    """Clean vessels of any width and profile, on a plain background."""
    side = int(random.integers(160, 360))
    widest = random.uniform(3, 22)
    vessels = [
        Vessel(
            arc(
                tuple(random.uniform(0.1, 0.9, 2) * side),
                random.uniform(0, 180),
                side * random.uniform(0.6, 2),
                random.normal(0, 0.004),
            ),
            random.uniform(max(2, widest / 5), widest) if index else widest,
            random.uniform(0.1, 0.5),
            list(PROFILES)[random.integers(len(PROFILES))],
        )
        for index in range(random.integers(1, 7))
    ]
    if random.random() < 0.4:
        first = vessels[0]
        width = first.width * random.uniform(0.4, 1)
        normals = 4 * np.gradient(first.path, axis=0)[:, ::-1] * (-1, 1)
        vessels.append(
            first._replace(
                path=first.path + normals * (first.width + width) * random.uniform(0.72, 1.3), width=width
            )
        )
    grey = render((side, side), vessels, random.uniform(90, 200), random.uniform(0, 0.8))
    grain = random.normal(0, random.choice([0, 1, 2, 4]), grey.shape)
    xy = np.concatenate([vessel.path[1::4] for vessel in vessels])
    tangents = np.concatenate([4 * np.gradient(vessel.path, axis=0)[1::4] for vessel in vessels])
    widths = np.concatenate([np.full(len(vessel.path[1::4]), vessel.width) for vessel in vessels])
    return View(_store(grey + grain), Centerlines(xy, tangents, widths))


def empty_view(random: Random) -> View:
    """A picture of something else, noise, or discs, the gaps between which are no vessels."""
    chance = random.random()
    if chance < 0.5:
        picture = np.atleast_3d(getattr(skimage.data, random.choice(_NO_RETINA))())
    elif chance < 0.75:
        picture = 128 + random.uniform(3, 40) * clouds((400, 400), random.uniform(1, 8), random)[..., None]
    else:
        picture, radius = np.full((400, 400, 1), random.uniform(40, 160)), random.uniform(6, 35)
        for centre in random.integers(
            0, 400, (int(random.uniform(0.2, 0.6) * (200 / radius) ** 2), 2)
        ).tolist():
            cv2.circle(picture, centre, int(radius * random.uniform(0.6, 1.2)), random.uniform(160, 250), -1)
        picture = picture + random.uniform(1, 10) * clouds((400, 400), 2, random)[..., None]
    return vary(View(_store(picture * np.ones(3)), NO_CENTERLINES), random)[0]


def _store(pixels: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.maximum(pixels, 0))


def _paint(
    view: View,
    painter: Callable[[np.ndarray, Centerlines, Random], np.ndarray],
    chance: float,
    random: Random,
) -> View:
    """By that chance, if the view has vessels to paint along."""
    if len(view.truth.xy) and random.random() < chance:
        return view._replace(pixels=_store(painter(view.pixels.astype(np.float32), view.truth, random)))
    return view


def _warp(view: View, affine: np.ndarray, size: tuple[int, int], interpolation: int) -> View:
    pixels = cv2.warpAffine(
        view.pixels,
        affine,
        size,
        flags=interpolation,
        borderMode=cv2.BORDER_CONSTANT,
        borderValue=view.pixels[3, 3].tolist(),
    )
    return View(pixels, view.truth.transformed(affine))


def _mirror(view: View, random: Random) -> View:
    linear = np.eye(2)[random.permutation(2)] * random.choice([-1, 1], (2, 1))
    extent = linear @ (np.array(view.pixels.shape[1::-1]) - 1)
    size = (np.abs(extent).astype(int) + 1).tolist()
    return _warp(view, np.column_stack([linear, np.maximum(-extent, 0)]), size, cv2.INTER_NEAREST)


def _turn(view: View, random: Random) -> View:
    rows, columns = view.pixels.shape[:2]
    side = max(rows, columns)
    affine = cv2.getRotationMatrix2D((columns / 2, rows / 2), random.uniform(0, 360), 1)
    affine[:, 2] += (side - columns) / 2, (side - rows) / 2
    return _warp(view, affine, (side, side), int(random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])))


def _crop(view: View, random: Random) -> View:
    size = np.array(view.pixels.shape[1::-1])
    corner = np.rint(size * random.uniform(0.12, 0.28, 2))
    return _warp(
        view, np.column_stack([np.eye(2), -corner]), (size * 0.6).astype(int).tolist(), cv2.INTER_NEAREST
    )


def _lighting(pixels: np.ndarray, random: Random) -> np.ndarray:
    return pixels * np.exp(0.25 * clouds(pixels.shape, max(pixels.shape) / 2.5, random))[..., None]


def _haze(pixels: np.ndarray, random: Random) -> np.ndarray:
    veil = cv2.blur(pixels, (max(pixels.shape) // 20,) * 2)
    return pixels + random.uniform(0.2, 0.65) * (veil - pixels) * (pixels > 0.3 * pixels.mean())


def _blur(pixels: np.ndarray, random: Random) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.4, 1.3) * max(pixels.shape) / 700)


def _sharpen(pixels: np.ndarray, random: Random) -> np.ndarray:
    return pixels + random.uniform(0.3, 1.5) * (
        pixels - cv2.GaussianBlur(pixels, (0, 0), random.uniform(1, 3))
    )


def _tone(pixels: np.ndarray, random: Random) -> np.ndarray:
    gain = np.float32(np.exp(random.normal(-0.1, 0.3) + random.normal(0, (0.15, 0, 0.2))))
    return cv2.pow(pixels.clip(0, 1), float(np.exp(random.normal(0, 0.25)))) * gain


def _noise(pixels: np.ndarray, random: Random) -> np.ndarray:
    grain = random.standard_normal((*pixels.shape[:2], random.choice([1, 3])), np.float32)
    return pixels + grain * np.float32(random.uniform(0.003, 0.025) * pixels[::8, ::8, 1].mean() / 0.3)


def _text(pixels: np.ndarray, random: Random) -> np.ndarray:
    ink = np.zeros(pixels.shape[:2], np.uint8)
    for _ in range(random.integers(1, 4)):
        words = "".join(random.choice(list("ODSRL 0123456789-:/aemnptx"), 14))
        corner = (random.uniform(0, 0.8, 2) * ink.shape[::-1]).astype(int).tolist()
        size = random.uniform(0.4, 1.1) * max(ink.shape) / 600
        cv2.putText(
            ink, words, corner, int(random.integers(0, 3)), size, 255, int(random.integers(1, 3)), cv2.LINE_AA
        )
    return pixels + (random.choice([0, 1, 1]).item() - pixels) * (ink[..., None] / np.float32(255))


_SHINES = (reflex, 0.35), (sheen, 0.2)
_CHANGES = (
    (lesions, 0.25),
    (choroid, 0.2),
    (_lighting, 0.4),
    (_haze, 0.15),
    (_blur, 0.2),
    (_sharpen, 0.1),
    (_tone, 0.7),
    (_noise, 0.3),
    (_text, 0.1),
)

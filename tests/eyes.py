"""Frames with known motion, blinks and pulse, and video files of them."""

import av
import cv2
import numpy as np
import skimage.data
from scipy.spatial import KDTree

from raypipe.actors.synthetic import Vessel, arc, render


def retina(side=640):
    return cv2.resize(skimage.data.retina(), (side, side), interpolation=cv2.INTER_AREA)


def matrix(motion, shape, new_shape):
    """Of (shift_x, shift_y, rotation, zoom), as the docs define them."""
    shift_x, shift_y, rotation, zoom = motion
    cos, sin = zoom * np.cos(np.radians(rotation)), zoom * np.sin(np.radians(rotation))
    linear = np.array([[cos, -sin], [sin, cos]])
    centre, new_centre = ((np.array(sides[1::-1]) - 1) / 2 for sides in (shape, new_shape))
    return np.column_stack([linear, new_centre + (shift_x, shift_y) - linear @ centre])


def moved(pixels, motion, shape=None, noise=0.0, seed=0):
    shape = shape or pixels.shape[:2]
    frame = cv2.warpAffine(pixels, matrix(motion, pixels.shape, shape), shape[::-1], flags=cv2.INTER_CUBIC)
    return noisy(frame, noise, seed)


def noisy(frame, noise, seed):
    grain = np.random.default_rng(seed).standard_normal(frame.shape, np.float32)
    return np.rint(frame + noise * grain).clip(0, 255).astype(np.uint8)


def worst_miss(found, true, shape):
    """The greatest distance in px between where two motions take a pixel, which is at a corner."""
    corners = np.array([(x, y, 1) for x in (0, shape[1] - 1) for y in (0, shape[0] - 1)])
    return np.linalg.norm(
        corners @ (matrix(found, shape, shape) - matrix(true, shape, shape)).T, axis=1
    ).max()


def wandering(count, seed=0):
    """Motions of an eye that drifts, and jumps every eighth frame. The first is none."""
    random = np.random.default_rng(seed)
    jumps = random.uniform(-1, 1, (count, 3)) * (40, 40, 4)
    drift = np.cumsum(random.normal(0, (0.7, 0.7, 0.05), (count, 3)), axis=0)
    jumps[0] = 0
    return [(*motion, 1.0) for motion in jumps[np.arange(count) // 8] + drift - drift[0]]


def lidded(frame, share):
    """With a lid over the top `share` of it."""
    frame = frame.copy()
    frame[: round(share * len(frame))] = (70, 35, 25) if frame.ndim == 3 else 35
    return frame


def veiled(pixels):
    """A colour photograph in which three tenths of the light are spread evenly over the field, as floats."""
    inside = pixels[..., 0] > 40
    return 0.7 * pixels + 0.3 * pixels[inside].mean(axis=0) * inside[..., None]


def stretched(pixels, line, width, factor):
    """With the vessel of this (n, 2) centerline and width made `factor` times as wide."""
    line = np.column_stack(
        [np.interp(np.arange(0, len(line) - 1, 0.05), range(len(line)), c) for c in line.T]
    )
    xy = np.indices(pixels.shape[:2], np.float32)[::-1].transpose(1, 2, 0).copy()
    distances, nearest = KDTree(line).query(xy, distance_upper_bound=4 * width)
    near = np.isfinite(distances)
    pull = np.interp(distances[near], (1.5 * width, 4 * width), (1 - 1 / factor, 0))
    xy[near] += pull[:, None] * (line[nearest[near]] - xy[near])
    return cv2.remap(pixels, xy, None, cv2.INTER_CUBIC)


def vessels(factor=1.0, side=192, widths=(5, 7, 9)):
    """Three curved vessels, `factor` times as wide as `widths`, as floats."""
    courses = ((0.5, 0.2, 8, 0.002), (0.5, 0.75, -12, -0.002), (0.3, 0.5, 80, 0.001))
    drawn = [
        Vessel(arc((x * side, y * side), degrees, 1.3 * side, bend), width * factor)
        for (x, y, degrees, bend), width in zip(courses, widths, strict=True)
    ]
    return render((side, side), drawn)


def sine_fit(times, widths):
    """The frequency in Hz of the sine that fits best, and its amplitude over the mean."""

    def fit(frequency):
        phase = 2 * np.pi * frequency * np.asarray(times)
        terms = np.column_stack([np.ones_like(phase), np.cos(phase), np.sin(phase)])
        (mean, cos, sin), miss, *_ = np.linalg.lstsq(terms, widths)
        return miss[0], frequency, np.hypot(cos, sin) / mean

    return min(map(fit, np.arange(0.4, 4, 0.02)))[1:]


def save_video(path, frames, codec="ffv1", pix_fmt="bgr0", rate=30, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        for index, frame in enumerate(frames):
            if index == 0:
                stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *frame.shape[:2], pix_fmt
            kind = "rgb24" if frame.ndim == 3 else "gray" if frame.dtype == np.uint8 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, kind)))
        container.mux(stream.encode())
    return path

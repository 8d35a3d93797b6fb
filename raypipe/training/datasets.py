"""Finds photographs and their labels, and loads them for training."""

import re
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from raypipe.decoding import read_image
from raypipe.entries import is_litter
from raypipe.pixels import as_eight_bits
from raypipe.training.truth import centerlines_of
from raypipe.training.views import View

_LONGEST_SIDE = 1600  # px; larger photographs are shrunk once, as no view needs more


class Pair(NamedTuple):
    image: Path
    label: Path


class _Layout(NamedTuple):
    images: str
    labels: str  # the reference observer's
    training: slice


# The public sets, each with the split that the shipped model is trained on.
_LAYOUTS = {
    "DRIVE": _Layout("training/images/*", "training/1st_manual/*", np.s_[:]),
    "STARE": _Layout("images/*", "labels-vk/*", np.s_[::2]),
    "CHASE_DB1": _Layout("images/*", "labels/*_1stHO.*", np.s_[:8]),
    "HRF": _Layout("images/*", "manual1/*", np.s_[:15]),
}


def public_pairs(folder: Path) -> list[Pair]:
    """The training split of a public set, which is known by its layout."""
    for layout in _LAYOUTS.values():
        if labels := _files(folder, layout.labels):
            return _pair(_files(folder, layout.images), labels, folder)[layout.training]
    raise ValueError(f"{folder} is laid out as none of {', '.join(_LAYOUTS)}; give other data with --pair")


def own_pairs(images: Path, labels: Path) -> list[Pair]:
    return _pair(_files(images, "*"), _files(labels, "*"), images)


def _files(folder: Path, pattern: str) -> list[Path]:
    files = (path for path in folder.glob(pattern) if path.is_file())
    return sorted(path for path in files if not (path.name.startswith(".") or is_litter(path.name)))


def _pair(images: list[Path], labels: list[Path], folder: Path) -> list[Pair]:
    """A label has its image's name, or that name and a suffix, or else the same leading number."""
    if not images:
        raise ValueError(f"{folder} holds no images")
    exact, prefixed, numbered = ({} for _ in range(3))  # type: ignore[var-annotated]
    for label in labels:
        name = _name(label)
        exact.setdefault(name, []).append(label)
        for separator in re.finditer(r"[-_. ]", name):
            prefixed.setdefault(name[: separator.start()], []).append(label)
        numbered.setdefault(_number(name), []).append(label)
    pairs = []
    for image in images:
        name = _name(image)
        found = exact.get(name) or prefixed.get(name) or (_number(name) and numbered.get(_number(name))) or []
        if len(found) != 1:
            names = ", ".join(label.name for label in found)
            raise ValueError(f"{image} has several labels: {names}" if found else f"{image} has no label")
        pairs.append(Pair(image, found[0]))
    users: dict[Path, Path] = {}
    for image, label in pairs:
        if users.setdefault(label, image) != image:
            raise ValueError(f"{label} is the label of both {users[label].name} and {image.name}")
    if spare := [label for label in labels if label not in users]:
        raise ValueError(f"the label {spare[0]} has no image")
    return pairs


def _name(path: Path) -> str:
    return Path(path.name.casefold().removesuffix(".gz")).stem


def _number(name: str) -> str:
    return re.split(r"\D", name)[0]


def load(pair: Pair) -> View:
    pixels, label = _read(pair.image), _read(pair.label).max(axis=2)
    if label.shape != pixels.shape[:2]:
        sizes = [f"{array.shape[1]}×{array.shape[0]}" for array in (label, pixels)]
        raise ValueError(f"the label {pair.label} is {sizes[0]}, but its image is {sizes[1]}")
    mask = label > label.max() / 2
    if mask.mean() > 0.5:
        raise ValueError(f"the label {pair.label} is mostly bright; vessels must be bright on black")
    scale = min(_LONGEST_SIDE / max(label.shape), 1)
    truth = centerlines_of(mask, max(3, max(label.shape) / 400))
    pixels = cv2.resize(as_eight_bits(pixels), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return View(pixels, truth.transformed(np.column_stack([scale * np.eye(2), np.full(2, (scale - 1) / 2)])))


def _read(path: Path) -> np.ndarray:
    try:
        pixels = read_image(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return pixels if pixels.ndim == 3 else cv2.merge([pixels] * 3)

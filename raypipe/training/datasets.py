"""Finds photographs and their labels, and loads them for training and evaluation."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa

from raypipe.decoding import read_image
from raypipe.entries import is_litter
from raypipe.pixels import as_eight_bits
from raypipe.training.truth import centerlines_of
from raypipe.training.views import View

_MOST_CLASSES = 8
_MOST_GREY = 0.15  # share of a label, as at the edges of its vessels
_LONGEST_SIDE = 1600  # px; larger photographs are shrunk once, as no view needs more


class Pair(NamedTuple):
    image: Path
    label: Path


class Case(NamedTuple):
    """A photograph with all that its data set knows of it."""

    image: Path
    label: Path
    second: Path | None = None  # another observer's label
    field: Path | None = None  # a mask of the field of view
    tolerance: float | None = None  # px within which two centerlines agree
    unit: float | None = None  # px that stand for one of DRIVE's


class _Layout(NamedTuple):
    """Files are found by the first of their patterns that matches any."""

    images: tuple[str, ...]
    observers: dict[str, tuple[str, ...]]  # the reference comes first
    tolerance: float
    training: str = ""  # matches the names of the training split, unless that has a folder of its own
    fields: tuple[str, ...] = ()


def _drive(half: str) -> _Layout:
    observers: dict[str, tuple[str, ...]] = {name: (f"{half}{name}_manual/*",) for name in ("1st", "2nd")}
    return _Layout((f"{half}images/*",), observers, 2.0, fields=(f"{half}mask/*",))


def _layouts(split: str) -> dict[str, _Layout]:
    """The public sets, as they unpack and as mirrors sort them."""
    return {
        "DRIVE": _drive("*/" if split == "all" else f"{split}/"),
        "one half of DRIVE": _drive(""),
        "STARE": _Layout(
            ("images/*", "stare-images/*", "im????.ppm*"),
            {name: (f"labels-{name}/*", f"im????.{name}.*") for name in ("vk", "ah")},
            2.0,
            "im0(001|003|005|077|082|162|235|239|255|319)",
        ),
        "CHASE_DB1": _Layout(
            ("images/*", "Image_??[LR].*"),
            {name: (f"labels/*_{name}HO.*", f"*_{name}HO.*") for name in ("1st", "2nd")},
            3.5,
            "image_0[1-4]",
        ),
        "HRF": _Layout(("images/*",), {"1st": ("manual1/*",)}, 6.0, "0[1-5]_", ("mask/*",)),
    }


def public_cases(folder: Path, split: str = "training", observer: str | None = None) -> list[Case]:
    """The `training` or `test` split of a public set, or `all` of it. The set is known by its layout."""
    known = _layouts("all")
    name = next(
        (name for name in known if any(_files(folder, *p) for p in known[name].observers.values())), None
    )
    if name is None:
        raise ValueError(
            f"{folder} is laid out as none of DRIVE, STARE, CHASE_DB1, HRF; give other data with --pair"
        )
    layout = _layouts(split)[name]
    others = dict(layout.observers)
    if (reference := others.pop(observer or next(iter(others)), None)) is None:
        raise ValueError(f"{name} has no observer {observer!r}; choose from {', '.join(layout.observers)}")
    images = _files(folder, *layout.images)
    labels = [pair.label for pair in _pair(images, _files(folder, *reference), folder)]

    def extras(*patterns: str) -> list[Path | None]:
        """DRIVE's second observer labelled one half, and so counts for that half alone."""
        files = _files(folder, *patterns)
        if not files or len({path.parent for path in files}) < len({path.parent for path in images}):
            return [None] * len(images)
        return [pair.label for pair in _pair(images, files, folder)]

    columns = zip(
        images, labels, extras(*next(iter(others.values()), ())), extras(*layout.fields), strict=True
    )
    cases = [Case(*row, layout.tolerance, layout.tolerance / 2) for row in columns]
    if split != "all" and layout.training:
        trains = re.compile(layout.training).match
        cases = [case for case in cases if bool(trains(_name(case.image))) == (split == "training")]
    if not cases:
        raise ValueError(f"{folder} holds no image of the {split} split of {name}; give others with --pair")
    return cases


def public_pairs(folder: Path) -> list[Pair]:
    """The training split of a public set."""
    return [Pair(case.image, case.label) for case in public_cases(folder)]


def own_pairs(images: Path, labels: Path) -> list[Pair]:
    if images.resolve() == labels.resolve():
        raise ValueError(f"the photographs and their labels must be in two folders, not both in {images}")
    return _pair(_files(images, "*"), _files(labels, "*"), images)


def own_cases(images: Path, labels: Path) -> list[Case]:
    return [Case(*pair) for pair in own_pairs(images, labels)]


def find_masks(images: list[Path], folder: Path) -> list[Path]:
    """Each image's mask, from anywhere below a folder that may hold those of other images too."""
    return [pair.label for pair in _pair(images, _files(folder, "**/*"), folder, f"mask in {folder}")]


def _files(folder: Path, *patterns: str) -> list[Path]:
    for pattern in patterns:
        files = (path for path in folder.absolute().glob(pattern) if path.is_file())
        if found := sorted(path for path in files if not (path.name.startswith(".") or is_litter(path.name))):
            return found
    return []


def _pair(images: list[Path], labels: list[Path], folder: Path, kind: str = "label") -> list[Pair]:
    """A label has its image's name, or that name and a suffix, or, if no label has, the same leading number.

    Files of any other `kind` may be left over.
    """
    if not images:
        raise ValueError(f"{folder} holds no images")
    named = _by_name(labels, set(map(_name, images)))
    key, named = (_name, named) if named else (_number, _by_number(labels))
    pairs = []
    for image in images:
        found = [label for label in named[key(image)] if _name(label) == _name(image)] or named[key(image)]
        if len(found) != 1:
            names = ", ".join(label.name for label in found)
            raise ValueError(f"{image} has several labels: {names}" if found else f"{image} has no {kind}")
        pairs.append(Pair(image, found[0]))
    users: dict[Path, Path] = {}
    for image, label in pairs:
        if users.setdefault(label, image) != image:
            raise ValueError(f"{label} is the label of both {users[label].name} and {image.name}")
    if kind == "label" and (spare := [label for label in labels if label not in users]):
        raise ValueError(f"the label {spare[0]} has no image")
    return pairs


def _by_name(labels: list[Path], names: set[str]) -> defaultdict[str, list[Path]]:
    """Each label goes to the longest of the names that its own begins with."""
    named = defaultdict(list)
    for label in labels:
        name = _name(label)
        stems = [name[: cut.start()] for cut in re.finditer(r"[-_. ]|$", name)]
        if owners := names.intersection(stems):
            named[max(owners, key=len)].append(label)
    return named


def _by_number(labels: list[Path]) -> defaultdict[str, list[Path]]:
    numbered = defaultdict(list)
    for label in filter(_number, labels):
        numbered[_number(label)].append(label)
    return numbered


def _name(path: Path) -> str:
    return Path(path.name.casefold().removesuffix(".gz")).stem


def _number(path: Path) -> str:
    return re.split(r"\D", path.name)[0]


def load(pair: Pair | Case) -> View:
    pixels = read_named(pair.image)
    mask = read_label(pair.label, pixels.shape)
    pixels = pixels if pixels.ndim == 3 else cv2.merge([pixels] * 3)
    scale = min(_LONGEST_SIDE / max(mask.shape), 1)
    truth = centerlines_of(mask, max(3, max(mask.shape) / 400))
    return View(as_eight_bits(pixels), truth).shrunk(scale)


def read_label(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """True on the vessels. `shape` is the photograph's."""
    levels = read_levels(path, shape)
    low, high = int(levels.min()), int(levels.max())
    if has_classes(levels):  # such as 1 for arteries and 2 for veins
        return bright_on_black(levels > (low + (high - low) // 8 if low < high else 0), path)
    if ((levels > high / 4) & (levels < high * 0.75)).mean() > _MOST_GREY:
        raise ValueError(f"the label {path} is shaded like a photograph; it must be a mask of the vessels")
    return bright_on_black(brighter_half(levels), path)


def has_classes(levels: np.ndarray) -> bool:
    """Rather than shades."""
    return len(pa.array(levels.ravel()).unique()) <= _MOST_CLASSES


def bright_on_black(mask: np.ndarray, path: Path) -> np.ndarray:
    if mask.mean() > 0.5:
        raise ValueError(f"the label {path} is mostly bright; vessels must be bright on black")
    return mask


def brighter_half(levels: np.ndarray) -> np.ndarray:
    return levels > levels.max() // 2


def read_levels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The brightest channel of a picture that must be as large as a photograph of this shape."""
    pixels = read_named(path)
    if pixels.shape[:2] != shape[:2]:
        sizes = [f"{sides[1]}×{sides[0]}" for sides in (pixels.shape, shape)]
        raise ValueError(f"the label {path} is {sizes[0]}, but its image is {sizes[1]}")
    return pixels if pixels.ndim == 2 else np.maximum.reduce(cv2.split(pixels))


def read_named(path: Path) -> np.ndarray:
    """An error names the file."""
    try:
        return read_image(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error

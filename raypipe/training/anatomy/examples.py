"""The training photographs with their labels, and what the vessel stages make of views of them."""

import csv
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.anatomy.colours import sample_profiles
from raypipe.actors.anatomy.thumbnail import Thumbnail, make_thumbnail
from raypipe.actors.anatomy.vessels import Circle, Vessels, field_of
from raypipe.decoding import read_image
from raypipe.extraction import extract
from raypipe.training.datasets import public_pairs
from raypipe.training.truth import Centerlines
from raypipe.training.views import Random, View, empty_view, vary

LANDMARKS = Path(__file__).with_name("model-labelled-landmarks.csv")
_LONGEST_SIDE = 1500  # px; larger photographs are shrunk once
_ORDS_TRAINING = 15
_TOLERANCE = 1 / 300  # of the longest side: how far from a labelled vessel a point takes its class
_AXES = Centerlines(np.array([(0, 0), (1, 0), (0, 1)], float), np.zeros((3, 2)), np.zeros(3))


class Marks(NamedTuple):
    disc: Circle | None
    fovea: complex | None
    temporal: complex  # from the disc towards the fovea, which may be out of view

    def moved(self, shift: complex, right: complex, down: complex) -> Marks:
        """By the similarity that takes 0 to `shift`, and the axes to `right` and `down`."""

        def turned(vector: complex) -> complex:
            return vector.real * right + vector.imag * down

        return Marks(
            self.disc and Circle(shift + turned(self.disc.centre), self.disc.radius * abs(right)),
            self.fovea and shift + turned(self.fovea),
            turned(self.temporal) / abs(right),
        )


class Example(NamedTuple):
    name: str
    pixels: np.ndarray
    marks: Marks
    kinds: np.ndarray | None  # a picture: 1 on arteries, -1 on veins, and else 0


class Sample(NamedTuple):
    """One view of an example."""

    name: str
    thumbnail: Thumbnail  # float16
    vessels: Vessels
    marks: Marks
    profiles: np.ndarray  # float16
    kinds: np.ndarray | None  # of each point


def read_marks(table: Path, ords: Path, names: list[str]) -> dict[str, Marks]:
    """ORDS's discs are its two experts' mean. All else is model-labelled, and comes from the table."""
    with table.open(newline="") as file:
        rows = {row.pop("name"): row for row in csv.DictReader(file)}
    marks = {}
    for name in names:
        row = rows.get(name, {})
        centre, fovea = (
            complex(float(row[f"{part}_x"]), float(row[f"{part}_y"])) if row.get(f"{part}_x") else None
            for part in ("disc", "fovea")
        )
        disc = Circle(centre, float(row["disc_radius"])) if centre else _experts_disc(ords, name)
        temporal = (
            fovea - disc.centre if fovea and disc else {"left": 1, "right": -1}.get(row.get("eye", ""), 0)
        )
        marks[name] = Marks(disc, fovea, temporal / max(abs(temporal), 1))
    return marks


def _experts_disc(ords: Path, name: str) -> Circle | None:
    discs = [
        np.argwhere(np.atleast_3d(read_image(path))[..., 0] > 127)
        for path in ords.glob(f"Expert?/{name}.jpg")
    ]
    if not discs:
        return None
    y, x = np.mean([disc.mean(axis=0) for disc in discs], axis=0)
    return Circle(complex(x, y), float(np.mean([np.sqrt(len(disc) / np.pi) for disc in discs])))


def load_examples(data: Path) -> list[Example]:
    """The training splits of the five public sets in a folder."""
    images = [
        pair.image for name in ("DRIVE", "HRF", "STARE", "CHASE_DB1") for pair in public_pairs(data / name)
    ]
    if not (ords := sorted(data.glob("ORDS/originalImages/*.jpg"))):
        raise ValueError(f"{data} lacks ORDS/originalImages")
    images += ords[:_ORDS_TRAINING]
    marks = read_marks(LANDMARKS, data / "ORDS", [image.stem for image in images])
    examples = []
    for image in images:
        pixels = read_image(image)
        scale = min(_LONGEST_SIDE / max(pixels.shape), 1)
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        label = next(image.parent.parent.glob(f"av/{image.stem}*.png"), None)
        moved = marks[image.stem].moved((scale - 1) / 2 * (1 + 1j), scale, 1j * scale)
        examples.append(
            Example(image.stem, pixels, moved, None if label is None else _kinds(label, pixels.shape))
        )
    return examples


def _kinds(label: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Arteries are red and veins blue. Green marks crossings, and white the observer's doubt."""
    colours = cv2.resize(read_image(label), shape[1::-1], interpolation=cv2.INTER_AREA) > 64
    red, green, blue = np.moveaxis(colours, 2, 0)
    to_artery, to_vein = (
        cv2.distanceTransform((~kind | green).view(np.uint8), cv2.DIST_L2, 3) for kind in (red, blue)
    )
    near = (np.minimum(to_artery, to_vein) <= _TOLERANCE * max(shape)) & ~green
    return (np.sign(to_vein - to_artery) * near).astype(np.int8)


def draw_sample(example: Example | None, random: Random) -> Sample:
    """Without an example, a picture of no retina."""
    if example is None:
        return sample_of("", empty_view(random).pixels, Marks(None, None, 0))
    view, _ = vary(View(example.pixels, _AXES), random)
    shift, right, down = view.truth.xy @ (1, 1j)
    right, down = right - shift, down - shift
    sample = sample_of(example.name, view.pixels, example.marks.moved(shift, right, down))
    if example.kinds is None:
        return sample
    x, y = (np.rint(((sample.vessels.places - shift) / axis).real).astype(int) for axis in (right, down))
    rows, columns = example.kinds.shape
    return sample._replace(kinds=example.kinds[y.clip(0, rows - 1), x.clip(0, columns - 1)])


def sample_of(name: str, pixels: np.ndarray, marks: Marks) -> Sample:
    result = extract(pixels, polarity="dark")
    vessels, field = Vessels.of(result.points, result.segments, result.junctions), field_of(result.summary)
    thumbnail = Thumbnail(field, make_thumbnail(pixels, field, "dark").logs.astype(np.float16))
    profiles = sample_profiles(pixels, vessels, 2 * field.radius).astype(np.float16)
    return Sample(name, thumbnail, vessels, marks, profiles, None)

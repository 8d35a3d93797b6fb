"""Fits the networks that find the disc and the fovea, and the disc's rim."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from torch.nn import functional

from raypipe.actors.anatomy import landmarks, rim
from raypipe.actors.anatomy.landmarks import CELLS, DISC, FOVEA, LOG_RADIUS, OUTPUTS, TEMPORAL, TO_DISC
from raypipe.actors.anatomy.thumbnail import SIDE, Thumbnail
from raypipe.actors.anatomy.vessels import Circle, as_xy, unit
from raypipe.training.anatomy.examples import Sample
from raypipe.training.anatomy.steps import network_for, piece_of, run
from raypipe.training.fitting import Piece
from raypipe.training.optimising import Schedule, optimise
from raypipe.training.views import Random

_PEAK_SIGMA = 0.7 * 2 / CELLS  # radii of the field
_CHANNELS, _RIM_CHANNELS = 32, 16
_PIECES_FOR_STATISTICS = 40


def fit_landmarks(
    samples: Sequence[Sample], schedule: Schedule, random: Random, stepped: Callable[[], object]
) -> dict[str, np.ndarray]:
    return _fit(samples, _landmark_piece, _landmark_loss, (_CHANNELS, OUTPUTS), schedule, random, stepped)


def fit_rim(
    samples: Sequence[Sample], schedule: Schedule, random: Random, stepped: Callable[[], object]
) -> dict[str, np.ndarray]:
    shown = [sample for sample in samples if _in_view(sample.thumbnail, sample.marks.disc) > 0.5]
    loss = functional.binary_cross_entropy_with_logits
    return _fit(shown, _rim_piece, loss, (_RIM_CHANNELS, 1), schedule, random, stepped)


def _fit(
    samples: Sequence[Sample],
    make: Callable[[Sample, Random], Piece],
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    channels_and_outputs: tuple[int, int],
    schedule: Schedule,
    random: Random,
    stepped: Callable[[], object],
) -> dict[str, np.ndarray]:
    def draw(count: int) -> list[Piece]:
        return [make(samples[index], random) for index in random.integers(len(samples), size=count)]

    network = network_for(draw(_PIECES_FOR_STATISTICS), *channels_and_outputs)
    optimise([network], schedule, lambda: loss(*run(network, draw(schedule.pieces))).backward(), stepped)
    return network.export()


def _recoloured(thumbnail: Thumbnail, random: Random, marks: Sequence[Circle] = ()) -> Thumbnail:
    """As another camera would show it; in the place of each mark, it may show nothing, or glare."""
    mixture = np.diag([*np.exp(random.normal(0, (0.35, 0.2, 0.5))), 1])
    mixture[:3, :3] += random.normal(0, 0.1, (3, 3))
    if random.random() < 0.1:
        mixture[:3, :3] = (0, random.choice([1, 1, -1]), 0)
    logs = cv2.transform(thumbnail.logs.astype(np.float32), mixture)
    for mark in marks:
        x, y = np.rint(as_xy(thumbnail.locate(np.array(mark.centre)))).astype(int)
        reach = int(mark.radius * SIDE / 2 / thumbnail.field.radius * random.uniform(1.5, 3)) + 1
        if 0 <= min(x, y) <= max(x, y) < SIDE:
            spot = cv2.getGaussianKernel(2 * SIDE - 1, reach / 2.5).ravel()
            spot = np.outer(spot[SIDE - 1 - y :][:SIDE], spot[SIDE - 1 - x :][:SIDE]) / spot.max() ** 2
            tint = random.normal(0.1, 0.4) * random.uniform(0.5, 1.2, 3)
            logs[..., :3] += (spot.astype(np.float32) * logs[..., 3])[..., None] * tint.astype(np.float32)
    return thumbnail._replace(logs=logs)


def _in_view(thumbnail: Thumbnail, circle: Circle | None) -> float:
    """1 when two fifths of it are visible, and 0 below a seventh."""
    if circle is None:
        return 0.0
    seen = thumbnail._replace(logs=thumbnail.logs.astype(np.float32, copy=False))
    return float(np.interp(seen.visible_share(circle.centre, 0, circle.radius), (0.15, 0.4), (0, 1)))


def _landmark_piece(sample: Sample, random: Random) -> Piece:
    """The sample through another aperture, turned and perhaps mirrored. Its field becomes the unit circle."""
    field, vessels, disc = sample.thumbnail.field, sample.vessels, sample.marks.disc
    zoom, centre = random.uniform(0.8, 1.05), field.centre
    if random.random() < 0.5:
        zoom = random.uniform(1, 1.9)
        centre += (
            field.radius * (1.15 - 1 / zoom) * np.sqrt(random.random()) * np.exp(2j * np.pi * random.random())
        )
        if disc and random.random() < 0.3:
            centre = (centre + 2 * disc.centre) / 3
    right = zoom / field.radius * np.exp(2j * np.pi * random.random())
    down = right * random.choice([1j, -1j])

    def turned(vectors: np.ndarray) -> np.ndarray:
        return vectors.real * right + vectors.imag * down

    radius = disc.radius if disc else field.radius / 7
    glare = [Circle(field.centre + field.radius * complex(*random.uniform(-0.7, 0.7, 2)), radius)]
    glare = [mark for mark in (*glare, disc) if mark and random.random() < 0.25]
    thumbnail = Thumbnail(Circle(0j, 1), np.empty(0))
    probes = np.array([0, field.radius, 1j * field.radius])
    affine = cv2.getAffineTransform(
        as_xy(sample.thumbnail.locate(centre + probes)).astype(np.float32),
        as_xy(thumbnail.locate(turned(probes))).astype(np.float32),
    )
    logs = cv2.warpAffine(_recoloured(sample.thumbnail, random, glare).logs, affine, (SIDE, SIDE))
    if random.random() < 0.85:
        aperture = np.zeros((SIDE, SIDE), np.uint8)
        cv2.circle(aperture, (SIDE // 2, SIDE // 2), SIDE // 2, 1, -1)
        logs = cv2.copyTo(logs, aperture)
    thumbnail = thumbnail._replace(logs=logs)

    places = turned(vessels.places - centre)
    kept = thumbnail.at(places[None])[0, :, 3] > 0.5 if len(places) else np.zeros(0, bool)
    kept &= vessels.widths > random.uniform(-0.5, 0.5) * vessels.calibre()  # as in a blurred photograph
    evidence = landmarks.gather_evidence(
        thumbnail,
        places[kept],
        unit(turned(vessels.tangents[kept])),
        vessels.lengths[kept] * abs(right),
        vessels.widths[kept] / (vessels.calibre() * np.exp(random.normal(0, 0.12))),
    )

    marks = sample.marks.moved(complex(turned(np.array(-centre))), right, down)
    targets = np.zeros((CELLS**2, OUTPUTS), np.float32)
    if marks.disc:
        for output, place in ((DISC, marks.disc.centre), (FOVEA, marks.fovea)):
            if place and (share := _in_view(thumbnail, Circle(place, marks.disc.radius))):
                peak = np.exp(-0.5 * (np.abs(landmarks.PLACES - place) / _PEAK_SIGMA) ** 2)
                targets[:, output] = share * peak / peak.sum()
        targets[:, LOG_RADIUS] = np.log(marks.disc.radius)
        to_disc = unit(marks.disc.centre - landmarks.PLACES) * (evidence.sections[:, -1] > 0.5)
        targets[:, TO_DISC:TEMPORAL] = as_xy(to_disc)
        targets[:, TEMPORAL:] = marks.temporal.real, marks.temporal.imag
    return piece_of(evidence, targets)


def _landmark_loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    outputs, targets = (part.view(-1, CELLS**2, OUTPUTS) for part in (outputs, targets))
    peaks = targets[..., :LOG_RADIUS]
    beliefs = functional.pad(outputs[..., :LOG_RADIUS], (0, 0, 0, 1)).log_softmax(dim=1)
    found = -(peaks * beliefs[:, :-1]).sum(dim=1) - (1 - peaks.sum(dim=1)) * beliefs[:, -1]
    errors = (outputs - targets).square()
    on_retina = targets[..., TO_DISC:TEMPORAL].square().sum(dim=2)
    at_disc = 8 * errors[..., LOG_RADIUS] + errors[..., TEMPORAL:].sum(dim=2)
    everywhere = 2 * errors[..., TO_DISC:TEMPORAL].sum(dim=2) + errors[..., TEMPORAL:].sum(dim=2)
    return (
        (found[:, DISC] + 0.5 * found[:, FOVEA]).mean()
        + (targets[..., DISC] * at_disc).sum(dim=1).mean()
        + (on_retina * everywhere).mean()
    )


def _rim_piece(sample: Sample, random: Random) -> Piece:
    disc = sample.marks.disc
    assert disc
    doubt = random.choice([0.5, 1])
    guess = Circle(
        disc.centre + disc.radius * complex(*random.normal(0, 0.22 * doubt, 2)),
        disc.radius * np.exp(random.uniform(-0.3, 0.3)),
    )
    evidence = rim.gather_evidence(_recoloured(sample.thumbnail, random), guess)
    away = np.abs(guess.centre + guess.radius * rim.PLACES - disc.centre) / disc.radius
    targets = (0.5 - np.log(away + 1e-6) / rim.STEP).clip(0, 1).reshape(-1, 1)
    if random.random() < 0.5:
        evidence = evidence._replace(neighbours=_mirrored(evidence.neighbours))
    return piece_of(evidence, targets)


def _mirrored(neighbours: np.ndarray) -> np.ndarray:
    mirrored = neighbours.copy()
    mirrored[1::2] = neighbours[1::2, ::-1]
    return mirrored

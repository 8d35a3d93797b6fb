"""The figures of docs/accuracy.md that need no training.

python benchmarks/accuracy.py [scores] [invariance] [calibration] [widths]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from public_data import FOLDERS, count, f1, print_row, referee
from scipy.spatial import KDTree

import raypipe
from raypipe.actors.synthetic import PROFILES, Vessel, arc, render
from raypipe.decoding import read_image


def xy_of(points):
    return np.column_stack([points["x"], points["y"]])


def scores():
    for name in FOLDERS:
        cases = referee.DATASETS[name]()
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "results"
            command = [
                sys.executable,
                "-m",
                "raypipe",
                "run",
                *(case.image for case in cases),
                "--out",
                out,
                "--masks",
            ]
            subprocess.run(command, check=True, capture_output=True)
            print(name, referee.score(out, cases), flush=True)


def invariance():
    """F1 after a change to the photograph, with the points carried back to its labels."""

    def warped(linear, interpolation):
        def change(image):
            size = np.array(image.shape[1::-1])
            side = int(size.max())
            affine = np.column_stack([linear, np.full(2, side // 2) - linear @ (size // 2)])
            moved = cv2.warpAffine(image, affine, (side + 1, side + 1), flags=interpolation)
            return moved, lambda xy: (xy - affine[:, 2]) @ np.linalg.inv(linear).T

        return change

    changes = {
        "none": lambda image: (image, lambda xy: xy),
        "mirrored": warped(np.diag([-1.0, 1]), cv2.INTER_NEAREST),
        "turned 90°": warped(np.array([[0.0, -1], [1, 0]]), cv2.INTER_NEAREST),
        "turned 30°": warped(cv2.getRotationMatrix2D((0, 0), 30, 1)[:, :2], cv2.INTER_CUBIC),
        "16-bit": lambda image: (image.astype(np.uint16) * 257, lambda xy: xy),
        "green only": lambda image: (image[..., 1], lambda xy: xy),
        "inverted green": lambda image: (255 - image[..., 1], lambda xy: xy),
        "halved": lambda image: (
            cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
            lambda xy: 2 * xy + 0.5,
        ),
    }
    groups = referee.DATASETS["drive"](), referee.DATASETS["hrf"]()[:3]
    print_row("Change", "DRIVE", "HRF, first three")
    for name, change in changes.items():
        row = []
        for cases in groups:
            counts = []
            for case in cases:
                image, back = change(read_image(case.image))
                points = raypipe.extract(image).points
                counts.append(count(case, points["segment"].to_numpy(), back(xy_of(points))))
            row.append(f1(counts))
        print_row(name, *row)


def calibration():
    """The share of points within the referee's tolerance of a labelled centerline, by score."""
    found, right = [], []
    for case in (case for name in ("drive", "stare", "chase") for case in referee.DATASETS[name]()):
        points = raypipe.extract(case.image).points
        truth = np.argwhere(referee.thin(referee.read_binary(case.labels[0])))[:, ::-1]
        found.append(points["score"].to_numpy())
        right.append(referee.near(xy_of(points), truth, case.tolerance))
    found, right = np.concatenate(found), np.concatenate(right)
    print_row("Scores", "Points", "Mean score", "Right")
    for low, high in ((0.4, 0.6), (0.6, 0.8), (0.8, 0.95), (0.95, 1)):
        chosen = (found > low) & (found <= high)
        print_row(f"{low}–{high}", chosen.sum(), float(found[chosen].mean()), float(right[chosen].mean()))


def widths():
    """Straight vessels 3 to 20 px wide at random angles, 40 grey levels deep, in noise of 2.3."""
    random = np.random.default_rng(0)
    print_row(
        "Profile",
        "Optical blur, px",
        "Widths within 0.2 px or 3%",
        "Worst over its limit",
        "Worst centre, px",
    )
    for blur in (0.6, 0.0):
        for profile in PROFILES:
            errors, offsets = [], []
            for width in np.geomspace(3, 20, 40):
                vessel = Vessel(
                    arc(random.uniform(190, 210, 2), random.uniform(0, 180), 600), width, profile=profile
                )
                image = render((400, 400), [vessel], blur=blur) + random.normal(0, 2.3, (400, 400))
                points = raypipe.extract(np.rint(image).astype(np.uint8)).points
                own = KDTree(vessel.path).query(xy_of(points))[0] < width / 2
                (tx, ty), (x, y) = (
                    4 * (vessel.path[1] - vessel.path[0]),
                    (xy_of(points)[own] - vessel.path[0]).T,
                )
                errors.append(
                    abs(np.median(points["width"].to_numpy()[own]) - width) / max(0.2, 0.03 * width)
                )
                offsets.append(np.median(np.abs(x * ty - y * tx)))
            print_row(
                profile,
                f"{blur}",
                f"{np.less_equal(errors, 1).sum()} of 40",
                f"{np.max(errors):.2f}",
                f"{np.max(offsets):.2f}",
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scores, invariance, calibration, widths)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()

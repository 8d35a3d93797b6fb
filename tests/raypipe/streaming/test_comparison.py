import functools
import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pyarrow import csv

import raypipe
from raypipe.cli import main
from raypipe.decoding import read_image
from raypipe.schemas.streams import CHANGES
from tests import eyes


@functools.cache
def first():
    return eyes.noisy(eyes.retina(600), 1, 9)


def with_a_vessel_scaled(factor):
    """The photograph with a long and clear segment stretched across, and that segment's number."""
    rows = raypipe.compare(first(), eyes.noisy(first(), 2, 0)).changes.to_pylist()
    chosen = max(rows, key=lambda row: row["length"] * row["width_a"] / row["noise"])
    points = raypipe.extract(first()).points.to_pylist()
    line = np.array([(point["x"], point["y"]) for point in points if point["segment"] == chosen["segment"]])
    return eyes.stretched(first(), line, chosen["width_a"], factor), chosen["segment"]


@pytest.mark.parametrize(
    ("motion", "shape", "blur"),
    [
        ((14.5, -9.25, 7, 1.08), (600, 600), 0),
        ((-20, 12, -150, 0.8), (500, 520), 0),
        ((150, 0, 40, 1.5), (700, 800), 0),
        ((3, 4, 2, 1), (600, 600), 1.2),
    ],
)
def test_a_known_motion_is_found_and_no_vessel_has_changed(motion, shape, blur):
    second = eyes.moved(cv2.GaussianBlur(first(), None, blur) if blur else first(), motion, shape, noise=2)
    result = raypipe.compare(first(), second)
    assert result.same_eye
    assert eyes.worst_miss(result.motion, motion, first().shape) < 0.5
    assert len(result.changes) > 50
    assert abs(result.median_percent) < 2
    assert np.mean(result.changes["changed"]) <= 0.02
    assert 0.4 < np.std(np.divide(result.changes["change"], result.changes["noise"])) < 1.5


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_a_vessel_that_has_changed_stands_out(factor):
    changed, segment = with_a_vessel_scaled(factor)
    result = raypipe.compare(first(), eyes.moved(changed, (10, 5, -6, 1.05), noise=2))
    (row,) = (row for row in result.changes.to_pylist() if row["segment"] == segment)
    assert row["changed"]
    assert row["percent"] == pytest.approx(100 * (factor - 1), abs=5)
    assert row["width_b"] - row["width_a"] == pytest.approx(row["change"], abs=1e-4)
    colour = (255, 235, 60) if factor > 1 else (70, 200, 255)
    assert (result.picture()[44:] == colour).all(axis=2).sum() > row["length"]


def test_a_change_in_every_vessel_is_not_taken_for_focus():
    before, after = (eyes.noisy(eyes.vessels(factor, side=320), 1, 0) for factor in (1, 1.1))
    assert raypipe.compare(before, after).median_percent == pytest.approx(10, abs=2)


@pytest.mark.parametrize("number", [2, 11, 13])
def test_haze_is_not_taken_for_focus(shared, number):
    clear = read_image(sorted((shared / "data/DRIVE/training/images").iterdir())[number])
    assert abs(raypipe.compare(clear, eyes.noisy(eyes.veiled(clear), 1, 0)).median_percent) < 1.5


def test_a_part_of_a_photograph_is_found_in_it_either_way_round_and_in_any_form():
    part = first()[150:400, 50:300]
    assert raypipe.compare(first(), part).motion == pytest.approx((125, 25, 0, 1), abs=0.2)
    angiogram = 65535 - 257 * part[..., 1].astype(np.uint16)
    assert raypipe.compare(angiogram, first()).motion == pytest.approx((-125, -25, 0, 1), abs=0.3)


def test_two_views_of_a_curved_retina_are_matched_out_to_their_rims():
    y, x = np.indices((600, 600), np.float32)
    u, v = x / 300 - 1, y / 300 - 1
    result = raypipe.compare(
        first(), cv2.remap(first(), x + 9 * u * u + 4 * v * v, y + 9 * u * v, cv2.INTER_CUBIC)
    )
    assert result.matched > 0.85
    assert abs(result.median_percent) < 2


def test_different_eyes_are_refused(shared):
    photographs = sorted((shared / "data/DRIVE/training/images").iterdir())
    for pair in (photographs[:2], photographs[2:4]):
        result = raypipe.compare(*pair)
        assert (result.same_eye, result.motion, len(result.changes)) == (False, None, 0)


def test_the_command_writes_its_results_and_tells_the_three_outcomes_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = {"a": first(), "b": eyes.moved(first(), (8, -3, 5, 1.1)), "mirrored": first()[:, ::-1]}
    for name, pixels in (pictures | {"blank": 0 * first()}).items():
        Image.fromarray(pixels).save(f"{name}.tif")
    (tmp_path / "text.tif").write_text("no photograph")

    def run(name):
        return CliRunner().invoke(main, ["compare", "a.tif", f"{name}.tif"])

    same = run("b")
    assert (same.exit_code, "The same eye" in same.output) == (0, True)
    facts = json.loads((tmp_path / "a-vs-b/comparison.json").read_text())
    assert [facts[name] for name in ("shift_x", "shift_y", "rotation")] == pytest.approx([8, -3, 5], abs=0.1)
    assert facts["zoom"] == pytest.approx(1.1, abs=0.001)
    assert csv.read_csv(tmp_path / "a-vs-b/changes.csv").column_names == CHANGES.names
    assert Image.open(tmp_path / "a-vs-b/comparison.png").width == 1800
    other = run("mirrored")
    assert (other.exit_code, "Not the same eye" in other.output) == (1, True)
    for name, cause in (("blank", "too few vessels"), ("text", "text.tif: "), ("absent", "absent.tif")):
        failed = run(name)
        assert (failed.exit_code, cause in failed.output, failed.output.count("\n")) == (2, True, 1)

"""`measure=True`, from pixels to tables."""

import re
from collections import Counter

import cv2
import numpy as np
import pyarrow as pa
import pytest
import skimage.data

import raypipe
from raypipe.actors.measurement.units import pixel_size
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.errors import RunError
from raypipe.pixel_sizes import listed_pixel_sizes
from raypipe.schemas.measurements import EYE_MEASURES, GROUP_MEASURES, MEASURED, SEGMENT_MEASURES
from raypipe.schemas.tables import SEGMENTS
from raypipe.training.anatomy.examples import LANDMARKS, read_marks
from tests.actors.drawn_eyes import check_reasons

RETINA = cv2.resize(skimage.data.retina(), (706, 706), interpolation=cv2.INTER_AREA)
FIELD = (RETINA[..., 0] > 20)[..., None]
DISC, FOVEA = (112, 323), (349, 352)  # model-labelled


def measured(pixels, **settings):
    result = raypipe.extract(pixels, measure=True, **settings)
    assert [table.schema for table in (result.points, result.segments)] == [
        MEASURED["points"],
        MEASURED["segments"],
    ]
    check_reasons(result.measurements)
    for segment in result.segments.to_pylist()[::20]:
        check_reasons(segment, SEGMENTS.names)
    return result


def place(row, name):
    return row[f"{name}_x"], row[f"{name}_y"]


@pytest.fixture(scope="module")
def clean():
    return measured(RETINA, pixel_size_um=18)


def test_measuring_changes_no_vessel(clean):
    plain = raypipe.extract(RETINA)
    assert (plain.summary, plain.junctions, plain.measurements) == (clean.summary, clean.junctions, None)
    assert clean.points.select(plain.points.column_names).equals(plain.points)
    assert clean.segments.select(plain.segments.column_names).equals(plain.segments)


def test_a_healthy_left_eye(clean):
    row = clean.measurements
    assert place(row, "disc") == pytest.approx(DISC, abs=12)
    assert place(row, "fovea") == pytest.approx(FOVEA, abs=15)
    assert row["eye"] == "left"
    assert 0.55 < row["avr"] < 0.9
    assert row["crae_um"] == pytest.approx(18 * row["crae"])
    assert 0.35 < row["field_artery_length"] / row["field_vessel_length"] < 0.65


def test_most_of_the_vessels_hang_on_a_tree_from_the_disc():
    views = [np.rot90(pixels, turns) for pixels in (RETINA, RETINA[::-1]) for turns in range(4)]
    shares = [
        np.average(np.isfinite(segments["branch_order"].to_numpy()), weights=segments["length"])
        for segments in (measured(view).segments for view in views)
    ]
    assert min(shares) > 0.75


def test_a_mirrored_eye_is_the_other_eye_with_the_same_numbers(clean):
    row, original = measured(RETINA[:, ::-1]).measurements, clean.measurements
    assert row["eye"] == "right"
    assert place(row, "disc") == pytest.approx((705 - original["disc_x"], original["disc_y"]), abs=2)
    for name in ("disc_radius", "crae", "crve", "field_vessel_arc_chord", "field_vessel_density"):
        assert row[name] == pytest.approx(original[name], rel=0.1)


KINDS = {
    "very dark": lambda: RETINA // 5,
    "white surround": lambda: np.where(FIELD, RETINA, np.uint8(255)),
    "red-free": lambda: RETINA[..., 1],
    "12 bits in 16": lambda: RETINA.astype(np.uint16) * 16,
}


@pytest.mark.parametrize("kind", KINDS)
def test_other_cameras_give_the_same_disc_and_kinds(clean, kind):
    row = measured(KINDS[kind]()).measurements
    assert place(row, "disc") == pytest.approx(DISC, abs=12)
    assert row["avr"] == pytest.approx(clean.measurements["avr"], rel=0.2)


def test_an_angiogram_has_a_disc_but_no_kinds():
    result = measured(np.where(FIELD[..., 0], 220 - RETINA[..., 1].clip(0, 220), np.uint8(0)))
    assert place(result.measurements, "disc") == pytest.approx(DISC, abs=12)
    assert result.points["artery"].null_count == len(result.points) > 0
    assert result.measurements["avr"] is None and result.measurements["zone_b_vessel_width"] > 2


@pytest.mark.parametrize("part", [np.s_[130:580, 220:640], np.s_[420:640, 180:540]])
def test_a_disc_out_of_view_is_said_to_be(part):
    row = measured(RETINA[part]).measurements
    assert row["disc_x"] is None and "no optic disc is in view" in row["null_reasons"]
    assert row["field_vessel_density"] > 0.02


ODD = {
    "black": np.zeros((300, 300, 3), np.uint8),
    "one pixel": np.ones((1, 1), np.uint8),
    "one row": np.arange(900).reshape(1, -1) % 200,
    "noise": np.random.default_rng(0).integers(0, 255, (300, 300, 3), np.uint8),
    "coffee": skimage.data.coffee(),
    "one short vessel": render((64, 64), [Vessel(arc((32, 32), 20, 18), 4)]),
}


@pytest.mark.parametrize("name", ODD)
def test_a_picture_of_no_retina_has_nulls_with_reasons(name):
    row = measured(ODD[name]).measurements
    assert (row["disc_x"], row["crae"], row["avr"]) == (None, None, None)


@pytest.mark.parametrize("method", ["lrv", "ridge"])
def test_other_methods_are_measured_too(method):
    assert place(measured(RETINA, method=method).measurements, "disc") == pytest.approx(DISC, abs=15)


@pytest.mark.parametrize("degrees", [0, 33, 118])
def test_a_painted_arc_has_its_curvature(degrees):
    pixels = render((620, 620), [Vessel(arc((310, 310), degrees, 500, 1 / 150), 6)], blur=0.6)
    pixels += np.random.default_rng(0).normal(0, 1, pixels.shape)
    segment = max(measured(pixels).segments.to_pylist(), key=lambda segment: segment["length"])
    half_turn = segment["length"] / 300
    truth = {"arc_chord": half_turn / np.sin(half_turn), "width": 6}
    assert {name: segment[name] for name in truth} == pytest.approx(truth, rel=0.02)
    assert segment["curvature"] == pytest.approx(1 / 150, rel=0.05)  # with the tracer's own error


@pytest.mark.parametrize(
    ("spacing", "setting", "size", "problem"),
    [
        ((0.006, 0.006), 9, 6, None),
        ((None, None), 9, 9, None),
        ((1, 1), 9, 9, None),
        ((None, None), None, np.nan, "not given"),
        ((1, 1), None, np.nan, "cannot be the retina's"),
        ((0.006, 0.012), 9, np.nan, "not square"),
    ],
)
def test_the_files_own_pixel_size_comes_before_the_setting(spacing, setting, size, problem):
    found = pixel_size(dict(zip(("x_mm", "y_mm"), spacing, strict=True)), setting)
    assert found.um == pytest.approx(size, nan_ok=True)
    assert problem in found.problem if problem else found.problem is None


@pytest.mark.parametrize("size", [0.006, 6000, 0, -6, float("nan"), "six"])
def test_an_absurd_pixel_size_is_refused_with_the_unit(size):
    with pytest.raises(ValueError, match="micrometres"):
        raypipe.extract(RETINA, measure=True, pixel_size_um=size)


def test_a_lists_pixel_sizes_are_read_as_people_type_them():
    cells = ["6.5", " 6,5", None, "NA", "1e1"]
    assert listed_pixel_sizes(pa.table({"image": cells, "Pixel_Size_um": cells})) == [
        6.5,
        6.5,
        None,
        None,
        10,
    ]
    with pytest.raises(RunError, match="b.png.*micrometres.*0.0065"):
        listed_pixel_sizes(pa.table({"image": ["a.png", "b.png"], "pixel_size_um": [6.5, 0.0065]}))


def test_the_docs_define_every_column(checkout):
    page = (checkout / "docs/measurements.md").read_text()
    for name, measure in (*EYE_MEASURES.items(), *GROUP_MEASURES.items(), *SEGMENT_MEASURES.items()):
        assert re.search(rf"^\| `{name}` \|.*\| {re.escape(measure.definition)} \|$", page, re.MULTILINE), (
            name
        )


@pytest.mark.parametrize(("name", "step"), [("drive", 3), ("hrf", 7)])
def test_the_referees_artery_vein_score_on_training_images(referee, name, step):
    total = Counter()
    for case in referee["DATASETS"][f"{name}-training"]()[::step]:
        points = raypipe.extract(case.image, measure=True).points
        xy = np.column_stack([points["x"], points["y"]])
        total += referee["count_artery_vein"](xy, points["artery"].to_numpy() > 0.5, case)
    assert total["classed_right"] / total["classed"] >= 0.93
    assert total["classed"] / total["judged"] >= 0.85


def test_the_experts_discs_on_training_images(shared):
    images = sorted(shared.glob("data/ORDS/originalImages/*"))[:15:3]
    marks = read_marks(LANDMARKS, shared / "data/ORDS", [image.stem for image in images])
    for image in images:
        row, disc = raypipe.extract(image, measure=True).measurements, marks[image.stem].disc
        assert abs(complex(*place(row, "disc")) - disc.centre) < disc.radius / 4
        assert row["disc_radius"] == pytest.approx(disc.radius, rel=0.1)

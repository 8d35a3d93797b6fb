import cv2
import numpy as np
import pytest

from raypipe.actors.field.flattening import flatten
from raypipe.actors.field.resampling import BLUE, GREEN, RED, Frame, resample
from raypipe.actors.synthetic import Vessel, arc, render


def photograph(surround, side=400):
    image = render((side, side), [Vessel(arc((side / 2, side / 2), a, side), 5) for a in (20, 100)])
    y, x = np.indices(image.shape) - side / 2
    return np.where(
        (np.hypot(x - 10, y) < 0.45 * side)[..., None], image[..., None] * (1.3, 0.8, 0.4), surround
    )


@pytest.mark.parametrize("scale", [0.25, 0.4, 1.0])
def test_shrinking_averages_areas(scale):
    image = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    image.flags.writeable = False
    corner = 0.5 / scale - 0.5
    found = resample(
        image, Frame(corner, corner, scale, int(40 * scale), int(60 * scale)), (RED, GREEN, BLUE)
    )
    expected = cv2.resize(image.astype(np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(np.moveaxis(found, 0, 2), expected, atol=0.01)


def test_enlarging_is_exact_on_a_parabola():
    y, x = np.indices((20, 30), np.uint16)
    image = 3 * x**2 + 7 * y
    image.flags.writeable = False
    (found,) = resample(image, Frame(2.2, 3.1, 1.7, 20, 35), [GREEN])
    y, x = np.indices(found.shape) / 1.7
    np.testing.assert_allclose(found, 3 * (x + 2.2) ** 2 + 7 * (y + 3.1), rtol=1e-5)


@pytest.mark.parametrize(("polarity", "sign"), [("dark", 1), ("bright", -1)])
def test_lighting_is_the_log_of_the_local_brightness_over_the_typical(polarity, sign):
    ramp = np.tile(np.linspace(50, 150, 160, dtype=np.float32), (64, 1))
    lighting = flatten(ramp, np.ones(ramp.shape, np.uint8), polarity).setting[0]
    expected = sign * np.log((ramp[2::4, 2::4] + 12.5) / (100 + 12.5))
    np.testing.assert_allclose(lighting[:, 8:-8], expected[:, 8:-8], atol=0.05)


@pytest.mark.parametrize("surround", [0, 20, 128, 255])
def test_the_field_is_found_on_any_surround(run, surround):
    found = run(photograph(surround), noise=1)["summary"].to_pylist()[0]
    assert [found["field_x"], found["field_y"], found["field_diameter"]] == pytest.approx(
        [210, 200, 360], abs=3
    )
    assert found["field_area"] == pytest.approx(np.pi * 180**2, rel=0.02)
    assert found["vessel_length"] == pytest.approx(2 * 360, rel=0.04)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("surround", [0, 255])
def test_no_vessel_follows_the_sharp_rim_of_a_small_photograph(run, surround, seed):
    grain = np.random.default_rng(seed).normal(0, 1, (400, 400, 3))
    points = run(photograph(surround) + grain)["points"]
    x, y = points["x"].to_numpy() - 200, points["y"].to_numpy() - 200
    aside = np.min([abs(y * np.cos(angle) - x * np.sin(angle)) for angle in np.radians([20, 100])], axis=0)
    assert aside[np.hypot(x - 10, y) > 170].max() < 3


@pytest.mark.parametrize("glow", [12, 30, 45])
@pytest.mark.parametrize("channels", [np.s_[:], 1])
def test_a_glowing_surround_is_not_field(run, glow, channels):
    image = photograph(glow)[40:360, :, channels]
    image[:20] = image[-20:] = 0  # as where a slide's mount shows
    assert run(image, noise=0.3)["summary"]["field_diameter"][0].as_py() == pytest.approx(360, abs=3)


def test_a_dim_periphery_is_field_where_the_circle_overflows_the_picture(run):
    away = np.hypot(*np.indices((400, 400)) - 200)
    image = np.interp(away, (100, 240), (160, 25)) * (away < 240)
    area = run(image, noise=0.3)["summary"]["field_area"][0].as_py()
    assert area == pytest.approx(np.count_nonzero(image), rel=0.02)


def test_a_cut_circle_keeps_its_diameter(run):
    found = run(photograph(0)[70:330], noise=1)["summary"].to_pylist()[0]
    assert found["field_diameter"] == pytest.approx(360, abs=3)


def test_scale_and_polarity_can_be_set(run):
    found = run(photograph(0), noise=1, scale=0.8, polarity="bright")["summary"].to_pylist()[0]
    assert (found["scale"], found["polarity"]) == (pytest.approx(0.8), "bright")
    assert found["vessel_length"] < 100


def test_an_absurd_side_is_refused(run):
    with pytest.raises(ValueError, match="over the limit"):
        run(np.zeros((1, 100_001), np.uint8))


def test_an_absurd_working_size_is_refused(run):
    with pytest.raises(ValueError, match="working image of over"):
        run(np.zeros((2000, 2000), np.uint8), scale=8)

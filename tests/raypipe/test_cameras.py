"""The kinds of photograph that users have, made from one real retina."""

import cv2
import numpy as np
import pytest
import skimage.data
from scipy.spatial import KDTree

import raypipe

RETINA = cv2.resize(skimage.data.retina(), (706, 706), interpolation=cv2.INTER_AREA)
FIELD = (RETINA[..., 0] > 20)[..., None]


def xy_of(result):
    return np.column_stack([result.points["x"], result.points["y"]])


def stored(image):
    return np.rint(image).clip(0, 255).astype(np.uint8)


def share_near(points, others, tolerance=3):
    return (KDTree(others).query(points)[0] <= tolerance).mean()


def with_text(image):
    image = image.copy()
    cv2.putText(image, "OD 2026-03-14", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)
    cv2.putText(image, "ID 4471", (290, 660), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)
    return cv2.circle(image, (600, 110), 22, (200, 90, 60), -1)


@pytest.fixture(scope="module")
def clean():
    return raypipe.extract(RETINA)


KINDS = {
    "very red": lambda: stored(RETINA * (1.2, 0.35, 0.1)),
    "very dark": lambda: stored(RETINA * 0.2),
    "overexposed": lambda: stored(RETINA * 1.9),
    "grey surround": lambda: np.where(FIELD, RETINA, np.uint8(128)),
    "white surround": lambda: np.where(FIELD, RETINA, np.uint8(255)),
    "notch and text": lambda: with_text(RETINA),
    "red-free": lambda: RETINA[..., 1],
    "angiogram": lambda: np.where(FIELD[..., 0], 220 - RETINA[..., 1].clip(0, 220), np.uint8(0)),
    "haze": lambda: stored(np.where(FIELD, 0.4 * RETINA + 80, 0)),
    "heavy JPEG": lambda: cv2.imdecode(cv2.imencode(".jpg", RETINA, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], -1),
    "12 bits in 16": lambda: RETINA.astype(np.uint16) * 16,
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_vessels_are_found(clean, kind):
    result = raypipe.extract(KINDS[kind]())
    assert result.summary["polarity"] == ("bright" if kind == "angiogram" else "dark")
    assert result.summary["field_diameter"] == pytest.approx(clean.summary["field_diameter"], rel=0.03)
    assert share_near(xy_of(result), xy_of(clean)) > 0.9
    assert share_near(xy_of(clean), xy_of(result)) > 0.7


@pytest.mark.parametrize("window", [np.s_[120:586], np.s_[130:570, 130:570], np.s_[60:640, 200:420]])
def test_a_cut_field_or_none_has_no_vessels_along_its_border(clean, window):
    corners = np.indices(RETINA.shape[:2]).T.swapaxes(0, 1)[window][[0, -1], [0, -1], ::-1]
    found, inside = xy_of(raypipe.extract(RETINA[window])) + corners[0], xy_of(clean)
    assert share_near(found, inside) > 0.88
    assert share_near(inside[((inside > corners[0]) & (inside < corners[1])).all(axis=1)], found) > 0.85


@pytest.mark.parametrize("side", [300, 3000])
def test_each_size_is_scaled_by_itself(clean, side):
    method = cv2.INTER_AREA if side < 706 else cv2.INTER_CUBIC
    result = raypipe.extract(cv2.resize(RETINA, (side, side), interpolation=method))
    found = (xy_of(result) + 0.5) * 706 / side - 0.5
    assert share_near(found, xy_of(clean)) > 0.88
    assert share_near(xy_of(clean), found) > 0.6


def test_turning_and_mirroring_keep_the_measurements(clean):
    for image in (np.rot90(RETINA), RETINA[:, ::-1]):
        result = raypipe.extract(image)
        assert result.summary["vessel_length"] == pytest.approx(clean.summary["vessel_length"], rel=0.04)
        assert np.median(result.points["width"]) == pytest.approx(np.median(clean.points["width"]), rel=0.03)


@pytest.mark.parametrize("grain", [0.3, 1, 3])
def test_noise_has_no_vessels(grain):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 20 * grain, (500, 500)), (0, 0), grain)
    summary = raypipe.extract(stored(128 + noise)).summary
    assert summary["vessel_length"] < 100
    assert summary["reason"] == "few or no retinal vessels"


@pytest.mark.parametrize("picture", ["coffee", "coins", "gravel", "moon", "hubble_deep_field"])
def test_other_pictures_have_few_vessels(clean, picture):
    """Training shows the networks none of these."""
    summary = raypipe.extract(getattr(skimage.data, picture)()).summary
    assert summary["vessel_length"] < 0.1 * clean.summary["vessel_length"]
    assert not summary["gradable"]


@pytest.mark.parametrize("image", [np.zeros_like(RETINA), FIELD[..., 0] * np.uint8(255)])
def test_a_black_frame_or_a_mask_says_so(image):
    result = raypipe.extract(image)
    assert (len(result.points), result.summary["gradable"]) == (0, False)
    assert result.summary["reason"].startswith("blank, or a mask")


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("blurred", lambda step: cv2.GaussianBlur(RETINA, (0, 0), 2.5 * step)),
        ("too dark", lambda step: stored(RETINA / 2.7**step)),
        ("overexposed", lambda step: stored(RETINA * (1.7 + 0.55 * step))),
    ],
)
def test_quality_falls_until_the_image_is_not_gradable(clean, reason, spoil):
    summaries = [clean.summary, *(raypipe.extract(spoil(step)).summary for step in (1, 2, 3))]
    assert (np.diff([summary["quality"] for summary in summaries]) < 0).all()
    assert (clean.summary["gradable"], clean.summary["reason"]) == (True, None)
    assert (summaries[-1]["gradable"], summaries[-1]["reason"]) == (False, reason)

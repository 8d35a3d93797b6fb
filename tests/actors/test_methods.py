"""The papers' methods, from the photograph to the tables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from skimage.data import retina

import raypipe
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.schemas.settings import PARAMETERS, PUBLISHED, Settings, settings_for
from raypipe.schemas.tables import JUNCTIONS, POINTS, SEGMENTS

RETINA = retina()[500:900:2, 300:700:2]
VESSELS = [Vessel(arc((80, 80), 20, 300, 0.003), 5), Vessel(arc((80, 80), 110, 300), 3.5)]
CROSS = np.rint(render((160, 160), VESSELS) + np.random.default_rng(0).normal(0, 1, (160, 160))).astype(
    np.uint8
)
FORMS = [(method, {}) for method in PUBLISHED] + [
    ("lrv", {"steered": False}),
    ("lrv-trace", {"steered": True}),
]


def xy_of(points):
    return np.column_stack([points["x"], points["y"]])


@pytest.mark.parametrize(("method", "options"), FORMS)
def test_two_crossing_vessels_are_found_in_order_with_their_widths(method, options):
    result = raypipe.extract(CROSS, method=method, **options)
    assert [table.schema for table in (result.points, result.segments, result.junctions)] == [
        POINTS,
        SEGMENTS,
        JUNCTIONS,
    ]
    xy, segments = xy_of(result.points), result.points["segment"].to_numpy()
    for vessel in VESSELS:
        path = vessel.path[((vessel.path > 8) & (vessel.path < 152)).all(axis=1)]
        assert (KDTree(xy).query(path)[0] < 2).mean() > 0.9
        on = KDTree(path).query(xy)[0] < 1
        assert np.median(result.points["width"].to_numpy()[on]) == pytest.approx(vessel.width, abs=0.3)
    assert np.hypot(*np.diff(xy, axis=0).T)[np.diff(segments) == 0].max() < 8
    if method not in ("ridge", "frangi"):  # these also mark some of the noise
        assert (KDTree(np.vstack([vessel.path for vessel in VESSELS])).query(xy)[0] < 2).mean() > 0.9


@settings(max_examples=45)
@given(
    st.sampled_from(FORMS),
    *[st.one_of(st.integers(1, 20), st.integers(1, 90))] * 2,
    st.sampled_from(["retina", "noise", "flat", "stripes"]),
)
def test_any_image_gives_whole_and_finite_tables(form, rows, columns, content):
    image = {
        "retina": RETINA[:rows, :columns],
        "noise": np.random.default_rng(rows).integers(0, 2**16, (rows, columns), np.uint16),
        "flat": np.full((rows, columns), rows, np.uint8),
        "stripes": (np.indices((rows, columns))[rows % 2] // 3 % 2 * 255).astype(np.uint8),
    }[content]
    result = raypipe.extract(image, method=form[0], **form[1])
    points = {name: result.points[name].to_numpy() for name in POINTS.names}
    assert all(np.isfinite(values).all() for values in points.values())
    assert ((points["score"] > 0.499) & (points["score"] <= 1) & (points["width"] > 0)).all()
    assert np.unique(points["segment"]).tolist() == result.segments["segment"].to_pylist()
    assert content != "flat" or not len(result.points)


@pytest.mark.parametrize("method", PUBLISHED)
def test_a_blank_picture_has_no_vessel_and_noise_is_not_gradable(method):
    assert not len(raypipe.extract(np.full((330, 320, 3), 128, np.uint8), method=method).points)
    noise = np.random.default_rng(0).normal(128, 20, (200, 200)).astype(np.uint8)
    assert not raypipe.extract(noise, method=method).summary["gradable"]


@pytest.mark.parametrize(
    ("method", "options", "column", "low", "high"),
    [
        ("lrv", {}, "lrv", 2, np.inf),
        ("lrv-trace", {"tau": 20}, "lrv", 20, np.inf),
        ("lrv-frangi", {"threshold": 0.9}, "lrv", 9, np.inf),
        ("frangi", {"threshold": 0.8}, "score", 0.8, 1),
        ("ridge", {"most_distance": 5}, "ridge_distance", 0, 5),
    ],
)
def test_every_point_passes_the_threshold(method, options, column, low, high):
    values = raypipe.extract(RETINA, method=method, **options).points[column].to_numpy()
    assert len(values) > 100
    assert low * 0.999 <= values.min() and values.max() <= high * 1.001


def test_a_method_without_a_ratio_or_a_distance_gets_those_of_the_methods_that_have_one():
    plain = raypipe.extract(RETINA, method="frangi").points
    for method, column in (("lrv", "lrv"), ("ridge", "ridge_distance")):
        own = raypipe.extract(RETINA, method=method).points
        apart, nearest = KDTree(xy_of(own)).query(xy_of(plain))
        logs = np.log(plain[column].to_numpy() / own[column].to_numpy()[nearest])
        assert np.median(np.abs(logs[apart < 0.5])) < 0.5


def test_a_method_of_the_papers_can_be_measured():
    result = raypipe.extract(retina()[::2, ::2], method="lrv-trace", measure=True)
    assert (result.measurements["disc_x"], result.measurements["disc_y"]) == pytest.approx((112, 320), abs=25)


CHANGES = {
    "tau": 10,
    "least_response": 0.5,
    "most_distance": 4,
    "least_pixels": 60,
    "orientations": 4,
    "scales": 2,
    "search_degrees": 0,
    "search_scales": 0,
    "search_pixels": 1,
    "beta": 0.2,
    "norm_share": 0.1,
    "ridge_sigma": 2,
    "ridge_epsilon": 0.5,
    "blob_pixels": 200,
    "blob_ratio": 1,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_parameter_changes_each_method_that_has_it(name):
    image = RETINA[:120, :120]
    for method in PARAMETERS[name].methods:
        base = {"method": method, "scale": 1} | ({"steered": False} if name == "orientations" else {})
        value = method == "lrv-trace" if name == "steered" else CHANGES[name]
        assert not raypipe.extract(image, **base, **{name: value}).points.equals(
            raypipe.extract(image, **base).points
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 3}, "tau is a parameter of lrv-trace, .*the method is verifier"),
        ({"method": "lrv", "tau": float("nan")}, "tau must be a number"),
        ({"method": "lrv", "tau": "3"}, "tau must be a number"),
        ({"method": "lrv", "scales": 7}, "scales must be a whole number from 1 to 6"),
        ({"method": "lrv", "least_pixels": 2.5}, "least_pixels must be a whole number"),
        ({"method": "lrv", "tau": 3, "threshold": 0.5}, "threshold and tau set the same decision"),
        ({"method": "lrv", "orientations": 12}, "only when steered is false"),
        ({"method": "lrv-trace", "steered": True, "search_degrees": 10}, "only when steered is false"),
        ({"method": "lrv-trace", "search_degrees": 15}, "a multiple of 10"),
    ],
)
def test_a_parameter_that_would_do_nothing_or_harm_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Settings(**options)


def test_several_methods_each_take_their_own_parameters():
    assert settings_for(["lrv", "ridge"], tau=3, scale=1) == [
        Settings(method="lrv", tau=3, scale=1),
        Settings(method="ridge", scale=1),
    ]
    with pytest.raises(ValueError, match="beta is a parameter of frangi"):
        settings_for(["lrv", "ridge"], beta=1)


@pytest.mark.parametrize(("method", "floor"), [("lrv-trace", 0.8), ("lrv", 0.8), ("ridge", 0.74)])
def test_the_referees_f1_on_drive(referee, method, floor):
    total = referee["Counter"]()
    for case in referee["DATASETS"]["drive"]()[::4]:
        points = raypipe.extract(case.image, method=method).points
        columns = {name: points[name].to_numpy() for name in ("segment", "x", "y")}
        total += referee["count_centerlines"](referee["draw"](columns, (584, 565)), case)
    assert referee["figures"](total)["f1"] > floor

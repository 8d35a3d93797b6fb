import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from raypipe.actors.geometry.widths import measure_widths
from raypipe.actors.painting import paint_vessels
from raypipe.actors.synthetic import PROFILES, Vessel, arc, render
from raypipe.actors.traces import COLUMNS, TX, WIDTH, Traces, X, Y
from raypipe.decoding import read_image
from raypipe.training.truth import centerlines_of

OPTICS = 0.6  # px
NOISE = 2.3  # grey levels, as Sofka and Stewart measured


def check(points, vessel):
    xy = np.column_stack([points["x"], points["y"]])
    distances, nearest = KDTree(vessel.path).query(xy)
    own = distances < vessel.width / 2
    tx, ty = 4 * np.gradient(vessel.path, axis=0)[nearest].T
    x, y = (xy - vessel.path[nearest]).T
    assert own.sum() > 30
    assert np.median(np.abs(x * ty - y * tx)[own]) < 0.2
    assert np.median(points["width"].to_numpy()[own]) == pytest.approx(vessel.width, abs=0.2, rel=0.03)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("width", "degrees"), [(3, 17), (4, 90), (6, 45), (9, 128), (14, 0), (20, 71)])
def test_width_and_centre(run, profile, width, degrees):
    vessel = Vessel(arc((150.3, 150.2), degrees, 450), width, profile=profile)
    check(run(render((300, 300), [vessel], blur=OPTICS), NOISE)["points"], vessel)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("width", [4, 10])
def test_a_neighbour_one_width_away_changes_nothing(run, profile, width):
    pair = [
        Vessel(arc((150, 140 + away * width / np.cos(0.35)), 20, 450), width, profile=profile)
        for away in (0, 2)
    ]
    points = run(render((300, 300), pair, blur=OPTICS), NOISE)["points"]
    for vessel in pair:
        check(points, vessel)


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize(("noise", "most_left"), [(0, 0.1), (1, 0.5), (20, 1.05)])
def test_a_traces_wobble_is_measured_as_far_as_the_noise_allows(noise, most_left, uneven):
    pixels = render((60, 400), [Vessel(arc((200, 30), 0, 600), 5)], blur=OPTICS)
    y, x = np.indices(pixels.shape)
    pixels += uneven * (y - 30 + 10 * np.sin(x / 4))
    pixels += np.random.default_rng(0).normal(0, noise, pixels.shape)
    points = np.zeros((180, COLUMNS), np.float32)
    wobble = 0.3 * np.sin(2 * np.pi * np.arange(180) / 9)
    points[:, X], points[:, Y], points[:, TX], points[:, WIDTH] = 20 + 2 * np.arange(180), 30 + wobble, 1, 5
    measured = measure_widths(np.rint(pixels).astype(np.uint8), Traces(np.array([0, 180]), points), 2, "dark")
    assert np.nanstd((wobble + measured.wobbles)[4:-4]) < most_left * wobble.std()


def test_one_wall_of_a_reflex_is_seldom_taken_for_the_whole_vessel(run, shared):
    shares = []
    for photograph in sorted(shared.glob("data/CHASE_DB1/images/*"))[4:8]:
        points = run(read_image(photograph))["points"]
        label = min(shared.glob(f"data/CHASE_DB1/labels/{photograph.stem}_*"))
        truth = centerlines_of(cv2.imread(label, cv2.IMREAD_GRAYSCALE) > 127, 5)
        distances, nearest = KDTree(truth.xy).query(np.column_stack([points["x"], points["y"]]))
        wide = (distances < 4) & (truth.widths[nearest] > 7)
        shares += list((points["width"].to_numpy() / truth.widths[nearest])[wide])
    assert np.mean(np.less(shares, 0.6)) < 0.04


def test_bright_vessels_on_a_slope(run):
    vessel = Vessel(arc((150, 150), 80, 450), 8)
    records = run(220 - render((300, 300), [vessel]) + np.linspace(0, 60, 300), NOISE)
    assert records["summary"]["polarity"].to_pylist() == ["bright"]
    check(records["points"], vessel)


def test_a_mask_has_the_area_of_its_vessels():
    x, y = np.array([[20.0, 60, 20, 60], [20, 50, 60, 90]])
    mask = paint_vessels((120, 90), np.array([0, 0, 1, 1]), x, y, np.full(4, 8.0))
    assert np.count_nonzero(mask) == pytest.approx(2 * (50 * 8 + np.pi * 4**2), rel=0.03)
    assert not mask[55, 40]  # between one segment's end and the next one's start

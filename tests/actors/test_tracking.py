import functools

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

import raypipe
from raypipe.actors.tracking.centerlines import Sight
from raypipe.actors.tracking.nearest import Cells
from raypipe.actors.tracking.tracker import Tracker
from raypipe.actors.tracking.warps import QUADRATIC, SIMILAR, Motion, Warp
from raypipe.decoding import read_image
from tests import eyes

SHAPE = (300, 400)


@functools.cache
def photograph():
    return eyes.retina(560)


def seen(motion=(0, 0, 0, 1), seed=0):
    return eyes.moved(photograph(), motion, SHAPE, noise=3, seed=seed)


def track(frames, period=1 / 30):
    tracker, results = Tracker(), []
    for number, pixels in enumerate(frames):
        lock = tracker.lock(pixels.shape)
        found = raypipe.extract(pixels, **(lock._asdict() if lock else {}))
        results.append(tracker(number, number * period, Sight(pixels, found.summary, found.points)))
    return results


def states(results):
    return [result.columns["tracking"] for result in results]


def miss(result, motion):
    return eyes.worst_miss([result.columns[name] for name in Motion._fields], motion, SHAPE)


def by_track(result):
    return {row["track"]: row for row in result.tracks.to_pylist()}


def test_no_track_measures_one_wall_of_a_vessel_with_a_reflex(shared):
    pixels = read_image(shared / "data/CHASE_DB1/images/Image_03L.jpg")
    points, references = raypipe.extract(pixels).points, track([pixels])[0].references
    places, tracked = (np.column_stack([table["x"], table["y"]]) for table in (points, references))
    widths = points["width"].to_numpy()[KDTree(places).query(tracked)[1]].reshape(-1, 16)
    assert len(widths) > 100
    assert min(references["width"].to_numpy()[::16] / np.median(widths, axis=1)) > 0.7


def test_a_moving_eye_is_registered_through_blinks_and_its_pieces_keep_their_numbers():
    motions = eyes.wandering(20)
    frames = [seen(motion, seed) for seed, motion in enumerate(motions)]
    for number, share in ((6, 0.75), (7, 1), (8, 0.8)):  # the eye jumps at 8, behind the lid
        frames[number] = eyes.lidded(frames[number], share)
    results = track(frames)
    assert states(results) == ["tracked"] * 6 + ["blink"] * 3 + ["tracked"] * 11
    first = {row["track"]: row for row in results[0].references.to_pylist()[8::16]}
    typical = []
    for result, motion in zip(results, motions, strict=True):
        if result.columns["tracking"] == "blink":
            assert not len(result.tracks)
            continue
        assert result.columns["reference"] == 0
        assert miss(result, motion) < 0.5
        rows = by_track(result)
        assert len(rows) > 0.6 * len(first)
        expected = [eyes.matrix(motion, SHAPE, SHAPE) @ (first[n]["x"], first[n]["y"], 1) for n in rows]
        assert np.array([(row["x"], row["y"]) for row in rows.values()]) == pytest.approx(
            np.array(expected), abs=0.5
        )
        errors = {n: abs(row["width"] / first[n]["width"] - 1) for n, row in rows.items()}
        assert np.median([error for n, error in errors.items() if first[n]["contrast"] > 0.15]) < 0.06
        typical.append(np.median(list(errors.values())))
    assert np.mean(typical) < 0.07  # the noise moves the faintest vessels' widths by 15%


@settings(max_examples=8)
@given(st.tuples(st.floats(-70, 70), st.floats(-50, 50), st.floats(-10, 10), st.floats(0.97, 1.03)))
def test_any_saccade_is_followed_at_once(motion):
    assert miss(track([seen(), seen(motion, 1)])[1], motion) < 0.5


def test_a_pulse_of_three_percent_is_measured_on_moving_vessels():
    times = np.arange(75) / 30
    drawn = functools.cache(lambda phase: eyes.vessels(1 + 0.03 * np.sin(2 * np.pi * phase / 25), side=224))
    motions = [(x / 4, y / 4, turn, 1) for x, y, turn, _ in eyes.wandering(75)]
    results = track([eyes.moved(drawn(n % 25), motions[n], (176, 176), 2, n) for n in range(75)])
    assert set(states(results)) == {"tracked"}
    whole = set.intersection(*(set(by_track(result)) for result in results))
    assert len(whole) >= 6
    for number in whole:
        frequency, amplitude = eyes.sine_fit(times, [by_track(result)[number]["width"] for result in results])
        assert frequency == pytest.approx(1.2, abs=0.07)
        assert amplitude == pytest.approx(0.03, rel=0.25)


def test_blur_is_marked_but_flicker_and_haze_are_not():
    sharp = seen()
    spoilt = [
        cv2.GaussianBlur(sharp, None, 1.5),
        cv2.blur(sharp, (9, 1)),
        sharp * 0.6,
        sharp * 0.6 + 60,
        sharp,
    ]
    results = track([sharp, *(eyes.noisy(frame, 1, 1) for frame in spoilt)])
    assert states(results) == ["tracked", "blurred", "blurred", "tracked", "tracked", "tracked"]
    assert [bool(len(result.tracks)) for result in results] == [True, False, False, True, True, True]


def test_dilation_is_not_taken_for_blur():
    results = track([eyes.noisy(eyes.vessels(factor), 1, 0) for factor in (1, 1.2, 0.8)])
    assert states(results) == ["tracked"] * 3
    widths = [np.median(result.tracks["width"]) for result in results]
    assert np.divide(widths, widths[0]) == pytest.approx([1, 1.2, 0.8], abs=0.03)


def test_a_blank_or_blurred_start_does_not_become_the_reference_for_good():
    results = track([eyes.lidded(seen(), 1), cv2.GaussianBlur(seen(), None, 2), seen(seed=1), seen(seed=2)])
    assert [result.columns.get("reference") for result in results] == [None, 1, 2, 2]
    assert min(by_track(results[2])) > max(by_track(results[1]))


def test_another_eye_gets_new_tracks_and_the_first_gets_its_own_back():
    first, other, turned = seen(), np.ascontiguousarray(seen()[::-1]), (5, 5, 30, 1)
    results = track([first] * 3 + [other] * 8 + [seen(turned)] * 6, period=0.5)
    references = [result.columns.get("reference") for result in results]
    assert references == [0] * 3 + [None] * 5 + [8] * 3 + [None] * 5 + [0]
    assert states(results)[3] == "lost"
    assert by_track(results[8]).keys().isdisjoint(by_track(results[0]))
    assert by_track(results[-1]).keys() <= set(results[0].references["track"].to_pylist())
    assert miss(results[-1], turned) < 0.5


def test_a_stray_first_frame_is_soon_given_up():
    results = track([np.ascontiguousarray(seen()[::-1]), seen(), seen(seed=1), seen(seed=2)])
    assert [result.columns.get("reference") for result in results] == [0, None, 2, 2]


@given(st.tuples(st.floats(-99, 99), st.floats(-99, 99), st.floats(-179, 179), st.floats(0.2, 5)))
def test_a_warp_through_moved_places_gives_the_motion_back(motion):
    xy = np.random.default_rng(0).uniform(0, 300, (20, 2))
    new_xy = np.column_stack([xy, np.ones(20)]) @ eyes.matrix(motion, SHAPE, (101, 201)).T
    places, new_places = xy @ (1, 1j), new_xy @ (1, 1j)
    found = Warp.through(places, new_places, SIMILAR).motion(199.5 + 149.5j, 100 + 50j)
    assert found == pytest.approx(motion, abs=1e-6)
    bent = new_places + 1e-3 * xy[:, 0] * xy[:, 1]
    assert Warp.through(places, bent, QUADRATIC)(places) == pytest.approx(bent)


@given(st.integers(0, 999), st.floats(0.5, 40), st.floats(0.1, 60))
def test_the_grid_finds_the_neighbours_that_a_tree_finds(seed, side, limit):
    random = np.random.default_rng(seed)
    keys = random.uniform(0, (90, 50, 8, 8), (random.integers(1, 300), 4))
    queries = random.uniform(-70, (160, 120, 8, 8), (200, 4))
    queries[:, 2:] %= 8
    distances, expected = KDTree(keys).query(queries, distance_upper_bound=limit)
    assert np.array_equal(
        Cells.of(keys, side).nearest(queries, limit), np.where(distances < limit, expected, -1)
    )


def test_the_grid_finds_nothing_for_a_place_that_is_not_finite():
    queries = np.array([(np.nan, 1), (1, np.inf), (-np.inf, 1), (1e300, -1e300), (1, 1)])
    assert Cells.of(np.ones((1, 2)), 4).nearest(queries, 9).tolist() == [-1, -1, -1, -1, 0]

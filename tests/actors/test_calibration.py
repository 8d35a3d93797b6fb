import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from raypipe.actors.traces import COLUMNS, SCORE, Traces, offsets_of
from raypipe.actors.verifier.calibration import recalibrate
from raypipe.decoding import read_image
from raypipe.models import load_model
from raypipe.schemas.model import Model

SURE, DOUBTFUL = [0.99] * 60, [0.4] * 20


def recalibrated(scores):
    points = np.zeros((sum(map(len, scores)), COLUMNS), np.float32)
    points[:, SCORE] = [score for trace in scores for score in trace]
    traces = Traces(offsets_of(np.array(list(map(len, scores)), int)), points)
    recalibrate(traces, load_model().arrays["review/shift"])
    return points[:, SCORE]


def test_doubtful_points_rise_where_they_prolong_vessels_and_fall_where_they_lie_apart():
    assert recalibrated([SURE + DOUBTFUL] * 50)[-1] > 0.5
    assert recalibrated([SURE, DOUBTFUL] * 50)[-1] < 0.2


def test_a_few_doubtful_points_tell_little():
    assert recalibrated([SURE, DOUBTFUL[:3]])[-1] == pytest.approx(0.4, abs=0.03)


@given(st.lists(st.lists(st.floats(2**-6, 1 - 2**-6), min_size=1, max_size=30), min_size=1, max_size=30))
def test_every_score_moves_by_one_bounded_step_of_its_logit(scores):
    shifts = logit(recalibrated(scores)) - logit(np.concatenate(scores))
    assert np.ptp(shifts) < 1e-3
    assert -1.5 < shifts[0] < 0.7


@pytest.mark.parametrize("scores", [[], [[1.0, 1.0], [0.0]]])
def test_without_doubt_nothing_changes(scores):
    assert recalibrated(scores).tolist() == [score for trace in scores for score in trace]


def test_the_shipped_model_has_the_constants_that_training_gives(torch):
    from raypipe.training.trainer import DECISION

    np.testing.assert_equal({name: load_model().arrays[name] for name in DECISION}, DECISION)


def test_the_review_takes_false_vessels_out_of_an_oversharpened_photograph(run, shared):
    folder = shared / "data/DRIVE/training"
    pixels = read_image(folder / "images/23_training.tif").astype(np.float32)
    pixels += 1.5 * (pixels - cv2.GaussianBlur(pixels, (0, 0), 2))
    painted = cv2.dilate(
        np.atleast_3d(read_image(folder / "1st_manual/23_manual1.gif"))[..., 0], np.ones((3, 3))
    )
    unreviewed = {
        name: array for name, array in load_model().arrays.items() if not name.startswith("review/")
    }
    counts = []
    for model in (Model(unreviewed), None):
        points = run(pixels, model=model)["points"]
        x, y = np.rint([points["x"], points["y"]]).astype(int)
        counts.append(np.bincount(painted[y, x] > 127))
    (false, true), (reviewed_false, reviewed_true) = counts
    assert reviewed_false < 0.6 * false
    assert reviewed_true > 0.9 * true

import numpy as np
import pytest

from raypipe.actors.linking import mend
from raypipe.actors.traces import steps

SHAPE = (100, 100)


def ends(traces):
    return sorted(
        sorted(pair) for pair in traces.points[traces.ends(), :2].round().reshape(-1, 2, 2).tolist()
    )


@pytest.mark.parametrize("first", [1, -1])
@pytest.mark.parametrize("second", [1, -1])
def test_a_gap_is_bridged_whichever_way_the_pieces_run(lines, first, second):
    mended = mend(lines([(10, 50), (40, 50)][::first], [(48, 50), (80, 50)][::second]), SHAPE, 12, 5)
    assert ends(mended) == [[[10, 50], [80, 50]]]
    assert steps(mended).sum() == pytest.approx(70)


def test_ends_that_do_not_face_each_other_stay_apart(lines):
    traces = lines([(10, 50), (40, 50)], [(44, 58), (80, 58)])
    assert ends(mend(traces, SHAPE, 12, 5)) == ends(traces)


def test_a_ring_stays_open(lines):
    angles = np.linspace(0, 2 * np.pi, 60)
    ring = 50 + 30 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert len(mend(lines(ring[:29], ring[30:58]), SHAPE, 12, 0).counts()) == 1


def test_a_double_trace_gives_way_but_a_neighbour_does_not(lines):
    traces = lines([(10, 50), (90, 50)], [(30, 51), (60, 51)], [(30, 55), (60, 55)])
    assert ends(mend(traces, SHAPE, 12, 0)) == [[[10, 50], [90, 50]], [[30, 55], [60, 55]]]


def test_a_branch_is_run_on_to_its_vessel(lines):
    mended = mend(lines([(10, 50), (90, 50)], [(40, 10), (40, 45)]), SHAPE, 12, 5)
    assert ends(mended)[1] == [[40, 10], [40, 51]]

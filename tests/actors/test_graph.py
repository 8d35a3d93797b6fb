import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.actors.geometry.crossings import settle_crossings
from raypipe.actors.geometry.graph import build_graph, drop_strays
from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.actors.traces import WIDTH
from raypipe.models import load_model
from raypipe.schemas.settings import Settings

SHAPE = (100, 100)
TRUNK = [(10, 50), (90, 50)]


def test_a_branch_makes_a_bifurcation_and_its_overshoot_goes(lines):
    graph = build_graph(lines(TRUNK, [(40, 10), (40, 52)]), SHAPE)
    assert graph.junctions.tolist() == [[40, 50]]
    assert graph.crossings.tolist() == [False]
    assert graph.nodes.tolist() == [[1, 0], [0, 2], [3, 0]]
    assert graph.vessels.tolist() == [0, 0, 1]


@pytest.mark.parametrize("over", [[[(40, 10), (40, 90)]], [[(40, 10), (40, 50)], [(40, 90), (40, 50)]]])
def test_vessels_continue_through_a_crossing(lines, over):
    graph = build_graph(lines(TRUNK, *over), SHAPE)
    assert graph.crossings.tolist() == [True]
    assert graph.vessels.tolist() == [0, 0, 1, 1]


def test_an_end_in_the_next_pixel_is_attached(lines):
    assert len(build_graph(lines(TRUNK, [(40, 10), (40, 49.4)]), SHAPE).junctions) == 1


def test_two_branches_on_one_side_are_no_crossing(lines):
    graph = build_graph(lines(TRUNK, [(25, 10), (40, 50)], [(55, 10), (40, 50)]), SHAPE)
    assert graph.crossings.tolist() == [False]


def test_a_faint_trace_stays_on_a_vessel_and_goes_with_its_junction_when_apart(lines):
    twig, stray = [(40, 20), (40, 50)], ([(10, 80), (40, 80)], [(25, 65), (25, 80)])
    traces = lines(*stray, TRUNK, twig)
    graph = build_graph(traces, SHAPE)
    kept = drop_strays(graph, np.where(traces.owners() == 2, 1, 0.1), 5)
    assert (len(graph.junctions), kept.junctions.tolist()) == (2, [[40, 50]])
    assert kept.nodes.tolist() == [[1, 0], [0, 2], [3, 0]]
    assert kept.vessels.tolist() == [0, 0, 1]
    assert set(traces.owners()[kept.indices]) == {2, 3}
    assert len(drop_strays(graph, np.ones(len(traces.points)), 5).nodes) == 6
    assert len(drop_strays(graph, np.zeros(len(traces.points)), 5).nodes) == 0


def joined(traces, width):
    traces.points[:, WIDTH] = width
    return settle_crossings(traces, build_graph(traces, SHAPE))


@pytest.mark.parametrize(("width", "crossings"), [(6, [True]), (2, [False, False])])
def test_forks_are_one_crossing_if_the_vessels_are_wide_enough_to_overlap(lines, width, crossings):
    """The first trace comes along one vessel and leaves along the other."""
    upper = [(10, 35), (45, 50), (55, 50), (90, 35)]
    graph = joined(lines(upper, [(10, 65), (45, 50)], [(90, 65), (55, 50)]), width)
    assert graph.crossings.tolist() == crossings
    if crossings == [True]:
        assert graph.junctions[0] == pytest.approx([50, 50], abs=1)
        assert graph.vessels.tolist() == [0, 1, 1, 0]


def test_branches_two_steps_apart_have_a_junction_each(lines):
    traces = lines(TRUNK, [(20, 10), (40, 44), (40, 50)], [(64, 10), (44, 44), (44, 50)])
    graph = GeometryStage(load_model(), Settings()).graph_of(traces, SHAPE)
    assert graph.junctions == pytest.approx(np.array([[40, 50], [44, 50]]), abs=0.5)


@pytest.mark.parametrize(("turn", "crossings"), [(38, [True]), (65, [False, False])])
def test_a_vessel_may_turn_a_little_as_it_crosses(lines, turn, crossings):
    onward = 46 + 40 * np.sin(np.radians(turn)), 50 + 40 * np.cos(np.radians(turn))
    graph = joined(lines(TRUNK, [(40, 10), (40, 50)], [onward, (46, 50)]), 6)
    assert graph.crossings.tolist() == crossings


@pytest.mark.parametrize("angle", [35, 50, 70])
@pytest.mark.parametrize("widths", [(4, 7), (9, 12)])
def test_a_slanted_crossing_of_a_picture(run, angle, widths):
    vessels = [Vessel(arc((100, 100), 20 + turn, 400), w) for turn, w in zip((0, angle), widths, strict=True)]
    records = run(render((200, 200), vessels, blur=0.5), noise=2)
    (junction,) = records["junctions"].to_pylist()
    assert (junction["x"], junction["y"]) == pytest.approx((100, 100), abs=3) and junction[
        "kind"
    ] == "crossing"
    assert np.bincount(records["segments"]["vessel"]).tolist() == [2, 2]


def test_a_scrap_is_dropped(lines):
    assert len(build_graph(lines(TRUNK, [(40, 10), (44, 10)]), SHAPE).vessels) == 1


corner = st.tuples(st.integers(0, 99), st.integers(0, 99))


@given(st.lists(st.lists(corner, min_size=2, max_size=4), min_size=1, max_size=12))
def test_junctions_have_three_arms_or_more_and_free_ends_one(lines, paths):
    graph = joined(lines(*paths), 20)
    degrees = np.bincount(graph.nodes.ravel(), minlength=len(graph.junctions))
    assert (degrees[: len(graph.junctions)] >= 3).all()
    assert (degrees[len(graph.junctions) :] == 1).all()
    assert (np.diff(graph.offsets) >= 2).all()


def test_junctions_of_a_picture(run):
    branch = arc((90, 150), 60, 200)[400:]
    vessels = [Vessel(arc((150, 150), 0, 400), 7), Vessel(branch, 4), Vessel(arc((220, 150), 100, 400), 5)]
    junctions = run(render((300, 300), vessels), noise=2)["junctions"].sort_by("x").to_pydict()
    assert junctions["kind"] == ["bifurcation", "crossing"]
    assert junctions["x"] + junctions["y"] == pytest.approx([90, 220, 150, 150], abs=2.5)


def test_the_points_of_an_arch_are_in_order(run):
    records = run(render((200, 300), [Vessel(arc((150, 50), 0, 240, 1 / 110), 5)]), noise=2)
    x, y, direction = (records["points"][name].to_numpy() for name in ("x", "y", "direction"))
    (length,) = records["segments"]["length"].to_pylist()
    assert length / np.hypot(x[-1] - x[0], y[-1] - y[0]) == pytest.approx(12 / 11 / np.sin(12 / 11), rel=0.03)
    assert np.cos(np.arctan2(np.diff(y), np.diff(x)) - direction[:-1]).min() > 0.9


def test_a_very_long_vessel_is_one_segment(run):
    image = np.tile(160 - 40 * np.exp(-0.5 * ((np.arange(80) - 40) / 2) ** 2), (8000, 1))
    assert run(image, noise=2, scale=1)["segments"]["length"].to_pylist() == pytest.approx([8000], abs=20)

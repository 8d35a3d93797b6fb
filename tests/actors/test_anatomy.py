import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raypipe.actors.anatomy.arteries import propagate
from raypipe.actors.anatomy.beads import cut_beads, link_beads
from raypipe.actors.anatomy.grids import grid_neighbours
from raypipe.actors.anatomy.thumbnail import make_thumbnail
from raypipe.actors.anatomy.vessels import Circle, Vessels
from tests.actors.drawn_eyes import Line, measure, tables_of


def family(segments):
    return [(segment["parent"], segment["branch_order"]) for segment in segments]


def test_trees_grow_from_the_disc_through_forks_crossings_and_gaps():
    lines = [
        Line([150, 20]),  # drawn towards the disc
        Line([150, 250]),
        Line([150, 190 + 40j], 3),
        Line([250, 330]),  # past the crossing
        Line([345, 450]),  # past a gap
        Line([-30j, 200 - 150j, 250], artery=False),
        Line([250, 290 + 120j], artery=False),
        Line([-300, -400]),  # near nothing
    ]
    _, segments = measure(lines)
    assert family(segments) == [(None, 1), (0, 2), (0, 2), (1, 2), (3, 2), (None, 1), (5, 1), (None, None)]
    assert [segment["trunk"] for segment in segments] == [0, 0, 2, 0, 0, 5, 5, 7]
    assert [segment["tree"] for segment in segments] == [0] * 5 + [1] * 2 + [2]


@pytest.mark.parametrize(("aside", "width", "order"), [(10, 10, 1), (60, 10, None), (10, 3, None)])
def test_a_main_vein_goes_on_past_a_long_gap_only_where_an_artery_hides_it(aside, width, order):
    artery = Line(np.array([20, 400]) + 1j * aside, 10)
    _, segments = measure([Line([20, 150], 10, False), Line([250, 450], width, False), artery])
    assert segments[1]["branch_order"] == order


def test_a_vein_that_is_cut_off_from_the_disc_is_not_entered_through_a_twig():
    twig = Line([-20j, 200 - 300j, 420 - 60j, 400], 2, False)
    _, segments = measure([twig, Line([110, 400], 12, False)])
    assert family(segments) == [(None, 1), (None, None)]


LATTICE = st.builds(complex, st.integers(-3, 3), st.integers(-3, 3)).map(lambda place: 40 * place)
TANGLES = st.lists(
    st.builds(Line, st.lists(LATTICE, min_size=2, max_size=2, unique=True), st.integers(2, 9), st.booleans()),
    min_size=1,
    max_size=4,
)


@settings(max_examples=30)
@given(TANGLES)
def test_any_tangle_gives_a_forest_of_one_kind_a_tree(lines):
    _, segments = measure(lines)
    for segment in segments:
        for _ in segments:
            if segment["parent"] is not None:
                parent = segments[segment["parent"]]
                assert (parent["tree"], parent["artery"]) == (segment["tree"], segment["artery"])
                segment = parent
        assert segment["parent"] is None


@settings(max_examples=30)
@given(TANGLES)
def test_links_come_in_pairs_and_hold_each_segment_together(lines):
    vessels = Vessels.of(*tables_of(lines))
    beads = cut_beads(vessels, 16)
    links = link_beads(beads, vessels)
    assert beads.points.counts().min() >= 2
    assert (links.source[links.reverse] == links.target).all()
    pairs = list(zip(links.source // 2, links.target // 2, strict=True))
    assert len(set(pairs)) == len(pairs)
    assert {(bead, bead + 1) for bead in np.flatnonzero(np.diff(beads.segments) == 0)} <= set(pairs)


def test_belief_propagation_is_exact_on_a_tree():
    random = np.random.default_rng(0)
    pairs = np.array([(0, 1), (1, 2), (1, 3), (3, 4), (3, 5)])
    couplings, leanings = random.normal(0, 1, 5), random.normal(0, 0.7, 6)
    source, reverse = pairs.T.ravel(), np.roll(np.arange(10), 5)
    beads = np.column_stack([np.zeros(6), 10 * leanings])
    links = np.column_stack([np.tile(couplings / 2, 2), np.zeros(10)])
    logits = propagate(np, beads, links, source, reverse, lambda values: np.bincount(source, values))
    states = np.array(list(itertools.product([-1, 1], repeat=6)))
    odds = np.exp(states @ leanings + states[:, pairs].prod(axis=2) @ couplings)
    assert logits == pytest.approx(np.log(odds @ (states > 0) / (odds @ (states < 0))), abs=0.01)


def test_a_grids_layers_read_across_and_then_down():
    across, down = grid_neighbours(3, 4, (1,))
    assert (across[:, 4].tolist(), down[:, 1].tolist()) == ([12, 5], [12, 5])
    assert grid_neighbours(3, 4, (1,), ring=True)[1][:, 1].tolist() == [9, 5]


@pytest.mark.parametrize(("centre", "radius"), [(310.3 + 190.6j, 280), (300 + 200j, 100.5)])
def test_a_thumbnail_keeps_places(centre, radius):
    y, x = np.indices((400, 640))
    pixels = np.dstack([1000 + 20 * x, 1000 + 20 * y, np.full_like(x, 1000)]).astype(np.uint16)
    pixels[np.abs(x + 1j * y - centre) > radius] = 0
    thumbnail = make_thumbnail(pixels, Circle(centre, radius), "dark")
    place = centre + 40 - 25j
    red, green, blue, inside = thumbnail.at(np.array([[place]]))[0, 0]
    assert (np.exp([red, green]) - np.exp(blue)) / 20 == pytest.approx([place.real, place.imag], abs=0.15)
    assert inside == 1
    assert thumbnail.visible_share(centre, 1.05 * radius, 2 * radius) == 0

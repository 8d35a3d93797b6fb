import numpy as np
import pyarrow as pa
import pytest

import raypipe
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.drawing import draw_mask, draw_overlay
from raypipe.network import to_networkx

DEPTH = 160 - render((200, 300), [Vessel(arc((150, 100), degrees, 400), 6) for degrees in (10, 80)])
CROSS = np.rint(160 - DEPTH).astype(np.uint8)


@pytest.fixture(scope="module")
def result():
    return raypipe.extract(CROSS)


def test_the_mask_covers_the_vessels(result):
    mask, truth = draw_mask(CROSS.shape, result.points) > 0, DEPTH > 20
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.85


def test_the_overlay_colours_only_the_vessels(result):
    overlay = draw_overlay(CROSS, result.points, result.junctions)
    assert overlay.shape == (800, 1200, 3)
    rows, columns = np.nonzero(np.ptp(overlay, axis=2) > 40)
    assert len(rows) > 1500
    assert (DEPTH[rows // 4, columns // 4] > 30).mean() > 0.98


def test_nothing_found_draws_nothing():
    blank = np.full((1200, 40, 3), 90, np.uint8)
    result = raypipe.extract(blank)
    assert not draw_mask(blank.shape, result.points).any()
    assert (draw_overlay(blank, result.points, result.junctions) == 90).all()
    assert len(result.to_networkx()) == 0


def test_the_graph_converts_to_networkx(result):
    graph = result.to_networkx()
    assert sorted((kind, graph.degree[node]) for node, kind in graph.nodes(data="kind")) == [
        ("crossing", 4),
        *[("end", 1)] * 4,
    ]
    assert graph.size("length") == pytest.approx(result.summary["vessel_length"])
    assert len({vessel for *_, vessel in graph.edges(data="vessel")}) == 2


def test_tables_of_several_images_are_refused(result):
    with pytest.raises(ValueError, match="more than one image"):
        to_networkx(
            *(pa.concat_tables([table] * 2) for table in (result.points, result.segments, result.junctions))
        )

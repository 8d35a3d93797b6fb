import numpy as np
import pytest

from raypipe.actors.learned_filter.convolution import MIDDLE
from raypipe.actors.learned_filter.inputs import LEVELS
from raypipe.training.filter_samples import COS, LINES, LOG_WIDTH, PER_LOG, SIDE, make_sample
from raypipe.training.grafting import graft
from raypipe.training.truth import Centerlines

PIECES, DEPTH, CENTRE = 200, 60, SIDE // 2


def piece(width, ground=0, upright=False):
    """A level vessel through the middle row of cells, or an upright one."""
    inputs = np.full((SIDE, SIDE, 8), MIDDLE + 8, np.uint8)
    inputs[..., LEVELS] = MIDDLE + ground
    inputs[np.abs(np.arange(SIDE) - CENTRE) < width / 4, :, LEVELS] = MIDDLE - DEPTH
    xy, tangents = (
        np.array([(x, 2 * CENTRE + 0.5) for x in range(2 * SIDE)]),
        np.tile([1.0, 0], (2 * SIDE, 1)),
    )
    if upright:
        inputs, xy, tangents = inputs.swapaxes(0, 1), xy[:, ::-1], tangents[:, ::-1]
    return make_sample(inputs, Centerlines(xy, tangents, np.full(len(xy), width)), np.random.default_rng(0))


def grafted(host, donor):
    """The pieces of a mosaic that the graft changed."""
    mosaic = np.tile(host, (PIECES, 1, 1))
    graft(mosaic, np.tile(donor, (PIECES, 1, 1)), np.random.default_rng(0))
    pieces = mosaic.reshape(PIECES, *host.shape)
    return pieces[(pieces != host).any(axis=(1, 2, 3))]


@pytest.mark.parametrize("width", [2, 6, 18])
def test_a_vessel_is_grafted_from_wall_to_wall_and_its_retina_is_not(width):
    host, donor = piece(4, upright=True), piece(width, ground=20)
    pieces = grafted(host, donor)
    assert len(pieces) / PIECES == pytest.approx(0.7, abs=0.1)

    shares = (MIDDLE - pieces[:, donor[:, 0, 0] < MIDDLE, 5, LEVELS].astype(float)) / DEPTH
    strengths = shares.max(axis=(1, 2))
    assert [strengths.min(), strengths.max()] == pytest.approx([0.5, 1], abs=0.05)
    assert (shares.min(axis=(1, 2)) > 0.75 * strengths).all()  # the strip's edge is feathered
    assert (pieces[:, : CENTRE - 10] == host[: CENTRE - 10]).all()


def test_both_vessels_are_labelled_each_with_its_own_direction_and_width():
    host, donor = piece(4, upright=True), piece(8)
    first, *_ = grafted(host, donor)
    assert np.array_equal(first[..., LINES], np.maximum(host[..., LINES], donor[..., LINES]))
    for cell, cos, width in (((CENTRE, 5), 127, 8), ((5, CENTRE), -127, 4), ((CENTRE + 1, CENTRE), -127, 4)):
        assert first[cell][[COS, LOG_WIDTH]].tolist() == [
            MIDDLE + cos,
            MIDDLE + round(PER_LOG * np.log(width)),
        ]


def test_a_crossing_is_darker_than_either_vessel_and_does_not_wrap_round():
    host = piece(4, upright=True)
    host[CENTRE, CENTRE + 1, LEVELS] = 2
    pieces = grafted(host, piece(8))
    assert (pieces[:, CENTRE, CENTRE, LEVELS] < MIDDLE - DEPTH).all()
    assert (pieces[:, CENTRE, CENTRE + 1, LEVELS] == 1).all()


def test_nothing_is_grafted_outside_the_field():
    host = piece(4, upright=True)
    host[:, :10, :8] = MIDDLE
    assert (grafted(host, piece(8))[:, :, :10] == host[:, :10]).all()

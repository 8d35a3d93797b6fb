import hashlib
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from raypipe.actors.learned_filter.convolution import MIDDLE, ONE, Grid, convolve, quantise
from raypipe.actors.learned_filter.maps import HALF_WIDTHS
from raypipe.actors.learned_filter.network import apply_network, prepare
from raypipe.actors.learned_filter.row_pairs import convolve_pairs, quantise_pairs
from raypipe.actors.learned_filter.sums import BLOCK
from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.models import load_model


@settings(max_examples=20)
@given(
    st.integers(1, 3), st.sampled_from([8, 24, 32]), st.sampled_from([16, 48]), st.sampled_from([0, MIDDLE])
)
def test_convolution_is_the_sum_of_products_rounded_to_a_byte(side, inputs, outputs, zero):
    random = np.random.default_rng([side, inputs, outputs])
    weights = random.integers(-31, 32, (side, side, inputs, outputs))
    weights[0, 0, [0, 1, 4, 5]] = [[126], [0], [0], [0]]  # so that these weights fit their bytes exactly
    weights, biases = (weights / (31 * inputs * side)).astype(np.float32), random.normal(size=outputs)
    source = random.integers(0, 256, (2 + side, 2 * BLOCK + side - 1, inputs), np.uint8)
    start = random.integers(0, 256, (3, 2 * BLOCK, outputs), np.uint8)
    out = np.zeros_like(start)
    windows, added, filled = (Grid(cells.ravel(), 0, *cells.strides[:2]) for cells in (source, start, out))
    spans = np.array([(0, 2 * BLOCK), (BLOCK, BLOCK + 1), (0, 0)])
    convolve(quantise(weights, biases, zero), windows, source.strides[0], added, filled, spans)

    patches = sliding_window_view(source.astype(float) - zero, (side, side), axis=(0, 1))
    expected = (start + np.einsum("yxirc,rcio->yxo", patches, weights) + ONE * biases).clip(0, 255)
    expected[1, :BLOCK] = expected[2] = 0
    assert np.abs(out - expected).max() < 0.51


@settings(max_examples=20)
@given(st.sampled_from([(32, 1), (32, 2), (64, 1), (96, 1)]), st.sampled_from([16, 48]), st.integers(3, 4))
def test_rows_in_pairs_give_the_sums_of_plain_windows(cells, outputs, columns):
    (inputs, stride), random = cells, np.random.default_rng([*cells, outputs, columns])
    # These weights fit their bytes exactly, and even inputs have exact halves.
    weights = 2.0 * random.integers(-5, 6, (3, columns, inputs, outputs))
    weights[:, 0, [1, 4, 5]], weights[:, 0, 0] = 0, [[63], [0], [63]]
    weights, biases = (weights / (25 * inputs)).astype(np.float32), random.normal(size=outputs)
    source = 2 * random.integers(0, 128, (8, 2 * BLOCK * stride + columns, inputs), np.uint8)
    start = random.integers(0, 256, (6, 2 * BLOCK, outputs), np.uint8)
    out = np.zeros_like(start)
    added, filled = (Grid(cells.ravel(), 0, *cells.strides[:2]) for cells in (start, out))
    windows = Grid(source.ravel(), 0, source.strides[0], stride * inputs)
    spans = np.array([(0, 2 * BLOCK), (BLOCK, BLOCK + 1), (0, 0)])
    convolve_pairs(quantise_pairs(weights, biases, rounding=0), windows, added, filled, spans)

    patches = sliding_window_view(source, (3, columns), axis=(0, 1))[:, ::stride][:, : 2 * BLOCK]
    expected = (start + np.einsum("yxirc,rcio->yxo", patches, weights) + ONE * biases).clip(0, 255)
    expected[2:4, :BLOCK] = expected[4:] = 0
    assert np.abs(out - expected).max() < 0.51 and len(np.unique(out)) > 200


@given(st.integers(0, 2**32), st.sampled_from([-1, 1]))
def test_the_brightest_inputs_overflow_no_sum(seed, sign):
    weights = sign * np.random.default_rng(seed).uniform(0.9, 1, (1, 1, 8, 16)).astype(np.float32) / 24
    source, start = np.full((1, BLOCK, 8), 255, np.uint8), np.full((1, BLOCK, 16), MIDDLE, np.uint8)
    windows, filled = (Grid(cells.ravel(), 0, *cells.strides[:2]) for cells in (source, start))
    convolve(quantise(weights, np.zeros(16)), windows, 0, filled, filled, np.array([(0, BLOCK)]))
    assert np.abs(start - (MIDDLE + 255 * weights.sum(axis=2))).max() < 2


def test_cells_beyond_those_that_are_wanted_are_0():
    y, x = np.indices((40, 60))
    seen = np.hypot(x - 25, y - 18) < 15
    outputs = apply_network(
        prepare(load_model().part("filter")), np.full((80, 120, 8), MIDDLE, np.uint8), seen
    )
    assert np.array_equal(outputs.any(axis=2), seen.repeat(2, axis=0).repeat(2, axis=1))


def digest_of_outputs():
    inputs = np.random.default_rng(0).integers(100, 156, (40, 56, 8), np.uint8)
    outputs = apply_network(prepare(load_model().part("filter")), inputs, np.ones((20, 28), bool))
    assert len(np.unique(outputs)) > 50
    return hashlib.sha256(outputs.tobytes()).hexdigest()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_a_processor_without_byte_products_gives_the_same_bits():
    program = f"import runpy; print(runpy.run_path({__file__!r})['digest_of_outputs']())"
    plain = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
    printed = subprocess.check_output([sys.executable, "-P", "-c", program], env=plain, text=True)
    assert printed.strip() == digest_of_outputs()


@pytest.mark.parametrize("degrees", [0, 25, 90, 140])
def test_the_maps_give_a_vessel_its_place_direction_and_width(run, degrees):
    records = run(render((160, 160), [Vessel(arc((80, 80), degrees, 300), 6)]), noise=2, scale=1)
    maps = maps_of(records["response"])
    y, x = np.indices(maps.response.shape)
    x, y = x + records["field"]["left"] - 80, y + records["field"]["top"] - 80
    across, middle = (
        np.abs(y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))),
        np.hypot(x, y) < 60,
    )
    on = middle & (across < 0.5)
    assert maps.response[on].min() > 0.6
    off = maps.response[middle & (across > 5)]
    assert off.max() < 0.4 and off.mean() < 0.01
    assert np.abs((maps.normal[on] - float(degrees)) % 180 - 90).mean() < 8
    assert 2 * np.median(HALF_WIDTHS[maps.level[on]]) == pytest.approx(6, rel=0.25)

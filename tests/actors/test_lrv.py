import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import ndtr

from raypipe.actors.lrv.likelihood import chernoff_boundaries, fit_histograms, likelihood_ratio
from raypipe.actors.lrv.measures import EDGE_SIGMAS, NAMES, six_measures
from raypipe.actors.scale_space import SIGMAS
from raypipe.actors.sections import EVEN, PLACES
from raypipe.actors.traces import SIGMA


@pytest.fixture
def measure(lines):
    """The measures in the middle of a trace of seven points, from a profile or a window of them."""

    def measure(profile, sigma):
        traces = lines([(0, 0), (12, 0)])
        traces.points[:, SIGMA] = sigma
        sections = np.zeros((7, len(PLACES)), np.float32)
        sections[:] = profile
        return dict(zip(NAMES, six_measures(traces, sections)[3], strict=True))

    return measure


def step(offset):
    return np.heaviside(PLACES - offset, 0.5)


@pytest.mark.parametrize("sigma", SIGMAS)
@pytest.mark.parametrize("depth", [0.3, 5])
def test_confidence_is_one_on_the_ideal_profile_at_any_depth(measure, sigma, depth):
    found = measure(0.5 - depth * np.exp(-0.5 * (PLACES / sigma) ** 2), sigma)
    assert found["confidence"] == pytest.approx(1, abs=0.002)
    assert found["weak_edge"] == pytest.approx(found["strong_edge"], rel=1e-4)


@pytest.mark.parametrize("sigma", SIGMAS)
def test_confidence_is_zero_on_a_step_edge(measure, sigma):
    assert measure(step(0), sigma)["confidence"] == pytest.approx(0, abs=1e-4)


def test_confidence_beside_a_step_edge_is_what_equation_10_gives(measure):
    def integral(function, low=-3):
        return quad(function, low, 3)[0]

    mean = integral(lambda v: np.exp(-v * v / 2)) / 6
    product = integral(lambda v: mean - np.exp(-v * v / 2), low=1)
    analytic = product / np.sqrt(integral(lambda v: (np.exp(-v * v / 2) - mean) ** 2) * (2 - 2**2 / 6))
    assert analytic == pytest.approx(0.445, abs=0.001)
    found = measure(step(3), 3)
    assert found["confidence"] == pytest.approx(analytic, abs=0.03)
    assert found["weak_edge"] < 0.05 * found["strong_edge"]


def test_measures_agree_with_a_slow_reference(measure):
    def correlation(window, template, inside):
        pixels = window[:, inside]
        return np.corrcoef(pixels.ravel(), np.tile(template[inside], len(pixels)))[0, 1]

    def edge(window, sigma, side):
        candidates = []
        for shift in (-1, 0, 1):
            for blur in EDGE_SIGMAS:
                outward = (side * PLACES - sigma - shift) / blur
                inside = (np.abs(outward) <= 3) & even
                kernel = (outward * np.exp(-(outward**2) / 2))[inside]
                kernel -= kernel.mean()
                slope = window.mean(axis=0)[inside] @ kernel / (side * PLACES[inside] @ kernel)
                candidates.append((slope * blur**0.5, correlation(window, ndtr(outward), inside)))
        return max(candidates)

    random, even = np.random.default_rng(0), np.arange(len(PLACES)) < EVEN
    for sigma in SIGMAS:
        window = random.normal(0, 0.3, (7, len(PLACES))) - np.exp(-0.5 * (PLACES / 2) ** 2)
        weak, strong = sorted(edge(window, sigma, side) for side in (-1, 1))
        vessel = correlation(
            window, -np.exp(-0.5 * (PLACES / sigma) ** 2), (np.abs(PLACES) <= 3 * sigma) & even
        )
        expected = [strong[0], weak[0], vessel, strong[1], weak[1]]
        assert list(measure(window, sigma).values())[1:] == pytest.approx(expected, abs=1e-3)


def test_a_chernoff_boundary_falls_where_the_classes_part():
    values = np.random.default_rng(0).uniform(size=20_000)
    assert np.abs(chernoff_boundaries(values, values > 0.7) - 0.7).min() < 0.01


def test_the_ratio_is_the_odds_of_being_on_a_vessel():
    random = np.random.default_rng(0)
    measures = np.repeat(random.uniform(size=(100_000, 1)), 6, axis=1).astype(np.float32)
    histograms = fit_histograms(
        measures, random.random(len(measures)) < np.where(measures[:, 0] > 0.5, 0.8, 0.1)
    )
    ratios = likelihood_ratio(measures, histograms)
    assert np.median(ratios[measures[:, 0] > 0.5]) == pytest.approx(4, rel=0.05)
    assert np.median(ratios[measures[:, 0] < 0.5]) == pytest.approx(1 / 9, rel=0.05)

    # Only the diagonal is filled. An empty bin leans the way that most of its measures point.
    mostly_high, mostly_low = likelihood_ratio(
        np.float32([[1, 1, 1, 1, 1, 0], [0, 0, 0, 0, 0, 1]]), histograms
    )
    assert 0 < mostly_low < 1 < mostly_high
    assert np.isfinite(np.log(histograms["ratio"])).all()

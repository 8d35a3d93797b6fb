"""The two histograms of the measures, and their ratio (section V)."""

import functools
from collections.abc import Iterator

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.schemas.record import frozen

BINS = 6  # in each dimension
_FINE_BINS = 128
_XI = np.linspace(0.05, 0.95, 19)[:, None, None]
_PRIOR_WEIGHT = 2.0  # points' worth of the estimate that fills sparse bins
# Fixed, so that different images' marginals add up: steps of 2% in a strength, and even in a confidence.
_GRID = np.linspace(-1, 1, 1023)
_EDGES = np.array([0.002 * np.sinh(10 * _GRID)] * 3 + [_GRID] * 3, np.float32)


def likelihood_ratio(measures: np.ndarray, histograms: dict[str, np.ndarray]) -> np.ndarray:
    """Equation 11, for (points, dimensions) measures."""
    return histograms["ratio"].ravel().take(_bins(measures, histograms["boundaries"]))


def fit_histograms(measures: np.ndarray, on: np.ndarray) -> dict[str, np.ndarray]:
    """From the measures of points, and whether each is on a vessel."""
    boundaries = np.array([chernoff_boundaries(values, on) for values in measures.T], np.float32)
    counts = count_bins(measures, on, boundaries)
    return {"boundaries": boundaries, "counts": counts.astype(np.float32), "ratio": ratio_of(counts)}


def chernoff_boundaries(values: np.ndarray, on: np.ndarray) -> np.ndarray:
    fine = np.quantile(values, np.arange(1, _FINE_BINS) / _FINE_BINS)
    below = np.array(
        [np.r_[0, np.searchsorted(np.sort(values[side]), fine), side.sum()] for side in (on, ~on)]
    )
    *_, (cuts, _) = _partitions(below, BINS)
    return fine[cuts - 1]


def count_marginals(measures: np.ndarray, on: np.ndarray) -> np.ndarray:
    """(6, 2, fine bins): the fine histogram of each measure, on vessels and off them."""
    size = _EDGES.shape[1] + 1
    bins = (np.searchsorted(*pair, "right") + size * ~on for pair in zip(_EDGES, measures.T, strict=True))
    return np.array([np.bincount(part, minlength=2 * size).reshape(2, size) for part in bins])


def partition_marginals(marginals: np.ndarray, bins: int = BINS) -> tuple[np.ndarray, np.ndarray]:
    """Each measure's boundaries, and its Chernoff bound with 2, 3, ... `bins` bins."""
    boundaries, bounds = [], []
    for edges, counts in zip(_EDGES, marginals, strict=True):
        below = counts.cumsum(axis=1)
        shares = below.sum(axis=0) / counts.sum()
        fine = np.searchsorted(shares[:-2], np.arange(1, _FINE_BINS) / _FINE_BINS)
        cuts, bound = zip(*_partitions(np.c_[[0, 0], below[:, fine], below[:, -1]], bins), strict=True)
        boundaries.append(edges[fine[cuts[-1] - 1]])
        bounds.append(bound)
    return np.array(boundaries), np.array(bounds)


def _partitions(below: np.ndarray, bins: int) -> Iterator[tuple[np.ndarray, float]]:
    """Cuts added one at a time, each where it lowers the Chernoff bound (equation 12) most; and that bound.

    `below` is (2, _FINE_BINS + 1): the points under each place for a cut, on vessels and off them.
    """
    cuts = [0, _FINE_BINS]
    for _ in range(bins - 1):
        trials = np.sort([[*cuts, cut] for cut in range(1, _FINE_BINS) if cut not in cuts])
        # With the priors multiplied in, the bound is Σ on^ξ · off^(1 − ξ) over the bins' shares of points.
        share_on, share_off = np.diff(below[:, trials]) / below[:, -1].sum()
        bounds = (share_on**_XI * share_off ** (1 - _XI)).sum(axis=2).min(axis=0)
        cuts = trials[bounds.argmin()].tolist()
        yield np.array(cuts[1:-1]), bounds.min()


def count_bins(measures: np.ndarray, on: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """(2, BINS, BINS, ...): the points in each bin, on vessels and off them."""
    shape = (BINS,) * len(boundaries)
    bins = _bins(measures, boundaries) + np.prod(shape) * ~on
    return np.bincount(bins, minlength=2 * np.prod(shape)).reshape(2, *shape)


def ratio_of(counts: np.ndarray) -> np.ndarray:
    """Counts are p(Θ|class)·P(class) up to one factor.

    An empty bin takes the odds that its marginals give, tempered because the measures are far from
    independent; a sparse bin leans towards them.
    """
    on, off = counts + 0.0
    prior = np.log((on.sum() + 1) / (off.sum() + 1))
    others = [tuple(np.delete(np.arange(on.ndim), axis)) for axis in range(on.ndim)]
    evidence = [np.log((on.sum(axes) + 1) / (off.sum(axes) + 1)) - prior for axes in others]
    guess = 1 / (1 + np.exp(-prior - functools.reduce(np.add.outer, evidence) / 3))
    return ((on + _PRIOR_WEIGHT * guess) / (off + _PRIOR_WEIGHT * (1 - guess))).astype(np.float32)


def _bins(measures: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    bins = np.empty(len(measures), np.int64)
    _find_bins(measures, frozen(boundaries), bins)
    return bins


@kernel
def _find_bins(measures: np.ndarray, boundaries: np.ndarray, bins: np.ndarray) -> None:
    for index in range(len(measures)):
        flat = 0
        for axis in range(len(boundaries)):
            flat *= BINS
            for boundary in range(BINS - 1):
                flat += measures[index, axis] >= boundaries[axis, boundary]
        bins[index] = flat

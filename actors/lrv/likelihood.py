"""The two six-dimensional histograms and their ratio (section V)."""

import functools

import numpy as np

from raypipe.actors.kernels import kernel

BINS = 6  # in each dimension
_FINE_BINS = 128
_XI = np.linspace(0.05, 0.95, 19)[:, None, None]
_PRIOR_WEIGHT = 2.0  # points' worth of the estimate that fills sparse bins


def likelihood_ratio(measures: np.ndarray, histograms: dict[str, np.ndarray]) -> np.ndarray:
    """Equation 11, for (points, 6) measures."""
    return histograms["ratio"].ravel().take(_bins(measures, histograms["boundaries"]))


def fit_histograms(measures: np.ndarray, on: np.ndarray) -> dict[str, np.ndarray]:
    """From the measures of points, and whether each is on a vessel."""
    boundaries = np.array([chernoff_boundaries(values, on) for values in measures.T], np.float32)
    boundaries.flags.writeable = False
    bins, shape = _bins(measures, boundaries), (BINS,) * len(boundaries)
    counts = np.array(
        [np.bincount(bins[side], minlength=np.prod(shape)).reshape(shape) for side in (on, ~on)]
    )
    return {"boundaries": boundaries, "counts": counts.astype(np.float32), "ratio": _ratio(counts)}


def chernoff_boundaries(values: np.ndarray, on: np.ndarray) -> np.ndarray:
    """Boundaries added one at a time, each where it lowers the Chernoff bound (equation 12) most."""
    fine = np.quantile(values, np.arange(1, _FINE_BINS) / _FINE_BINS)
    # With the priors multiplied in, the bound is Σ on^ξ · off^(1 − ξ) over the bins' shares of all points.
    below = np.array(
        [np.r_[0, np.searchsorted(np.sort(values[side]), fine), side.sum()] for side in (on, ~on)]
    )
    cuts = [0, _FINE_BINS]
    for _ in range(BINS - 1):
        trials = np.sort([[*cuts, cut] for cut in range(1, _FINE_BINS) if cut not in cuts])
        share_on, share_off = np.diff(below[:, trials]) / len(values)
        bounds = (share_on**_XI * share_off ** (1 - _XI)).sum(axis=2).min(axis=0)
        cuts = trials[bounds.argmin()].tolist()
    return fine[np.array(cuts[1:-1]) - 1]


def _ratio(counts: np.ndarray) -> np.ndarray:
    """Counts are p(Θ|class)·P(class) up to one factor.

    An empty bin takes the odds that its six marginals give, tempered because the measures are far from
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
    _find_bins(measures, boundaries, bins)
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

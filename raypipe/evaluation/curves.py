"""The papers' figures, from counts that run from the strictest threshold to the laxest."""

from typing import NamedTuple

import numpy as np

from raypipe.evaluation.counting import FALSE, RECALLED, RIGHT, TRUTH


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN of nothing."""
    return part / np.where(whole > 0, whole, np.nan)


class Curve(NamedTuple):
    recall: np.ndarray
    false_share: np.ndarray  # 1 − precision, which is Wu's FP; NaN where nothing is detected

    @classmethod
    def of(cls, counts: np.ndarray) -> Curve:
        return cls(
            share(counts[RECALLED], counts[TRUTH]), share(counts[FALSE], counts[RIGHT] + counts[FALSE])
        )

    def f1(self) -> np.ndarray:
        precision = np.nan_to_num(1 - self.false_share)
        return 2 * precision * self.recall / np.maximum(precision + self.recall, 1e-12)

    def area(self) -> float:
        """Enclosed by the (1 − precision)–recall curve: precision, integrated over the recall reached."""
        recall, false_share = self._from_no_recall()
        return float(np.trapezoid(1 - false_share, recall))

    def wu_area(self) -> float:
        """Under recall against the false share, extended to (0, 0) and (1, 1)."""
        recall, false_share = self._from_no_recall()
        return float(np.trapezoid(np.r_[recall, 1], np.r_[false_share, 1]))

    def false_share_at(self, recall: float) -> float:
        """NaN if that recall is never reached."""
        recalls, false_shares = self._from_no_recall()
        reached = np.maximum.accumulate(recalls)
        return float(np.interp(recall, reached, false_shares)) if reached[-1] >= recall else np.nan

    def recall_at(self, false_share: float) -> float:
        """The most that is reached with no larger a false share; 0 if every threshold has a larger one."""
        recalls, false_shares = self._from_no_recall()
        if not (within := np.flatnonzero(false_shares <= false_share)).size:
            return 0.0
        last = slice(within[-1], within[-1] + 2)
        return float(np.interp(false_share, false_shares[last], recalls[last]))

    def _from_no_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """The strictest threshold's false share holds down to a recall of 0."""
        some = np.isfinite(self.false_share)
        if not some.any():
            return np.array([0, self.recall[0]]), np.ones(2)
        return np.r_[0, self.recall[some]], np.r_[self.false_share[some][0], self.false_share[some]]

"""Seeds: intensity minima along smoothed horizontal and vertical lines."""

import cv2
import numpy as np

_SIGMA = 1.0  # px, across and along the lines


def find_seeds(image: np.ndarray, spacing: int) -> np.ndarray:
    """Flat indices of the minima on every `spacing`-th row and column; one on both comes twice."""
    smooth = cv2.GaussianBlur(image, (5, 5), _SIGMA)
    columns = image.shape[1]
    along_rows = _minima(smooth[::spacing])
    along_columns = _minima(cv2.transpose(np.ascontiguousarray(smooth[:, ::spacing])))
    line, place = np.divmod(along_rows, columns)
    horizontal = line * spacing * columns + place
    line, place = np.divmod(along_columns, len(image))
    return np.concatenate([horizontal, place * columns + line * spacing])


def _minima(lines: np.ndarray) -> np.ndarray:
    lowest = np.zeros(lines.shape, bool)
    lowest[:, 1:-1] = (lines[:, 1:-1] < lines[:, :-2]) & (lines[:, 1:-1] <= lines[:, 2:])
    return np.flatnonzero(lowest).astype(np.int32)

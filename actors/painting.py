"""Paints centerlines with their widths into a mask."""

import numpy as np

from raypipe.actors.kernels import kernel


def paint_vessels(
    shape: tuple[int, ...], segment: np.ndarray, x: np.ndarray, y: np.ndarray, width: np.ndarray
) -> np.ndarray:
    """255 where a pixel's centre is within half a width of a segment's line, and 0 elsewhere."""
    mask = np.zeros(shape, np.uint8)
    _paint(np.flatnonzero(np.diff(segment) == 0), np.column_stack([x, y, width / 2]).astype(float), mask)
    return mask


@kernel
def _paint(starts: np.ndarray, points: np.ndarray, mask: np.ndarray) -> None:
    rows, columns = mask.shape
    for start in starts:
        x, y, radius = points[start, 0], points[start, 1], points[start, 2]
        dx, dy, growth = points[start + 1, 0] - x, points[start + 1, 1] - y, points[start + 1, 2] - radius
        reach = radius + abs(growth) + max(abs(dx), abs(dy)) + 1
        for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, rows)):
            for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, columns)):
                share = min(max(((column - x) * dx + (row - y) * dy) / (dx * dx + dy * dy + 1e-12), 0), 1)
                distance = (column - x - share * dx) ** 2 + (row - y - share * dy) ** 2
                if distance <= max(radius + share * growth, 0.5) ** 2:
                    mask[row, column] = 255

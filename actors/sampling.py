"""Linear interpolation in images. Positions outside take the value at the border."""

import numpy as np

from raypipe.actors.kernels import inlined
from raypipe.actors.lanes import Vector, load1, load4

f32 = np.float32


@inlined
def cell(rows: int, columns: int, x: float, y: float) -> tuple[int, f32, f32]:
    """The flat index of the pixel above and left of a position, and the position's offset from it."""
    inside_x = min(max(f32(x), f32(0)), f32(columns - 1.001))
    inside_y = min(max(f32(y), f32(0)), f32(rows - 1.001))
    column, row = int(inside_x), int(inside_y)
    return row * columns + column, inside_x - f32(column), inside_y - f32(row)


@inlined
def sample(image: np.ndarray, x: float, y: float) -> f32:
    rows, columns = image.shape
    at, right, down = cell(rows, columns, x, y)
    a, b = load1(image, at), load1(image, at + 1)
    c, d = load1(image, at + columns), load1(image, at + columns + 1)
    top = a + right * (b - a)
    return top + down * (c + right * (d - c) - top)


@inlined
def sample_channels(image: np.ndarray, x: float, y: float) -> Vector:
    """From an image of shape (rows, columns, 4)."""
    rows, columns, _ = image.shape
    at, right, down = cell(rows, columns, x, y)
    a, b = load4(image, 4 * at), load4(image, 4 * at + 4)
    c, d = load4(image, 4 * (at + columns)), load4(image, 4 * (at + columns) + 4)
    top = a + right * (b - a)
    return top + down * (c + right * (d - c) - top)


def quantile(values: np.ndarray, share: float) -> float:
    """Without interpolation, and several times as fast as NumPy's on small arrays; 0 of no values."""
    return float(np.sort(values, axis=None)[int(share * (values.size - 1))]) if values.size else 0.0

"""What the learned filter is trained on: its inputs for a view, beside the labels drawn on the same cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.learned_filter.convolution import MIDDLE
from raypipe.actors.learned_filter.inputs import COLOURS, INPUTS
from raypipe.training.truth import Centerlines

# The bytes of a cell after its inputs: for each pixel, the height of a bell along the nearest centerline;
# then, signed, the cosine and the sine of twice that line's angle, and the log of its width.
LINES, COS, SIN, LOG_WIDTH = slice(INPUTS, INPUTS + 4), *range(INPUTS + 4, INPUTS + 7)
PER_LINE, PER_COS, PER_LOG = 255, 127, 32  # steps of a byte
_LINE_SIGMA, _WIDTH_SHARE = 1.1, 0.15  # the bell's spread: px, and of the vessel's width
SIDE = 64  # cells of a piece
ABREAST = 3  # pieces in a row of a mosaic
_OUTSIDE_CHANCE = 0.3  # that a piece is kept whose middle is outside the field
_RECOLOURED = 0.5  # of the pieces
# Spreads, for red and for blue, which is often mostly noise: of its log gain, and of green's share in it.
_COLOUR_GAINS, _COLOUR_LEAKS = (0.35, 0.9), (0.15, 0.45)
_FAR = 25.0  # px
_MOST_CELLS = 272  # on a side of a sample, which bounds the memory


def make_sample(inputs: np.ndarray, truth: Centerlines, random: np.random.Generator) -> np.ndarray:
    """(rows, columns, bytes) for a window of the view. `truth` is in working pixels."""
    top, left = (_place_window(length, _MOST_CELLS, random) for length in inputs.shape[:2])
    inputs = inputs[top : top + _MOST_CELLS, left : left + _MOST_CELLS]
    lacking = [(0, max(SIDE - length, 0)) for length in inputs.shape[:2]]
    inputs = np.pad(inputs, [*lacking, (0, 0)], constant_values=MIDDLE)
    rows, columns, _ = inputs.shape
    corner = 2 * np.array([left, top])
    distances, nearest = _draw(
        (2 * rows, 2 * columns), truth.xy - corner, truth.tangents, 4 + truth.widths / 3
    )
    distances, nearest = (
        plane.reshape(rows, 2, columns, 2).swapaxes(1, 2).reshape(rows, columns, 4)
        for plane in (distances, nearest)
    )
    nearest = np.take_along_axis(nearest, distances.argmin(axis=2)[..., None], axis=2)[..., 0]
    tx, ty = np.vstack([truth.tangents, (0, 0)]).T
    widths = np.append(truth.widths, 1)
    facts = np.column_stack([PER_COS * (tx * tx - ty * ty), PER_COS * 2 * tx * ty, PER_LOG * np.log(widths)])
    facts = (facts + MIDDLE + 0.5).clip(0, 255).astype(np.uint8)
    falls = (-0.5 / (_LINE_SIGMA**2 + (_WIDTH_SHARE * widths) ** 2)).astype(np.float32)
    lines = np.exp((distances * distances * falls[nearest, None]).clip(-20))
    return np.dstack([inputs, (lines * PER_LINE + 0.5).astype(np.uint8), facts[nearest]])


def draw_mosaic(samples: Sequence[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    """Pieces of the samples, edge to edge."""
    pieces = Turn.draw(random).of_samples(np.stack([_draw_piece(samples, random) for _ in range(count)]))
    for index in np.flatnonzero(random.random(count) < _RECOLOURED):
        _recolour(pieces[index], random)
    rows = pieces.reshape(-1, ABREAST, *pieces.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, ABREAST * SIDE, pieces.shape[3])


def _draw_piece(samples: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    while True:
        sample = samples[int(random.integers(len(samples)))]
        top, left = (_place_window(length, SIDE, random) for length in sample.shape[:2])
        piece = sample[top : top + SIDE, left : left + SIDE]
        if (piece[SIDE // 2, SIDE // 2, :INPUTS] != MIDDLE).any() or random.random() < _OUTSIDE_CHANCE:
            return piece


def _recolour(piece: np.ndarray, random: np.random.Generator) -> None:
    """How dark a vessel is in red and blue, for its green, depends on the camera."""
    gains, leaks = np.exp(random.normal(0, _COLOUR_GAINS)), random.normal(0, _COLOUR_LEAKS)
    mixing = np.zeros((piece.shape[2], 2), np.float32)
    mixing[:4], mixing[COLOURS] = leaks / 4, np.diag(gains)
    cells = piece.reshape(-1, piece.shape[2])  # whole cells are faster than a slice of each
    cells[:, COLOURS] = ((cells - np.float32(MIDDLE)) @ mixing + (MIDDLE + 0.5)).clip(1, 255)


def _place_window(length: int, side: int, random: np.random.Generator) -> int:
    """Centred on any cell and then pushed inside, so that the field's rim is not seldom seen."""
    return max(min(int(random.integers(length)) - side // 2, length - side), 0)


class Turn(NamedTuple):
    """One of the eight ways to mirror or turn a square."""

    upended: bool
    reversed: bool
    transposed: bool  # after the other two

    @classmethod
    def draw(cls, random: np.random.Generator) -> Turn:
        return cls(*(random.random(3) < 0.5).tolist())

    def back(self) -> Turn:
        return Turn(self.reversed, self.upended, True) if self.transposed else self

    def of(self, cells: np.ndarray, firsts: Sequence[int] = (0,)) -> np.ndarray:
        """(..., rows, columns, bytes). Four bytes from each of `firsts` are a cell's pixels."""
        turned = self._move(_whole(np.ascontiguousarray(cells))).copy().view(np.uint8)
        _reorder(turned.reshape(-1, cells.shape[-1]), np.array(firsts), self._pixels())
        return turned

    def of_samples(self, cells: np.ndarray) -> np.ndarray:
        cells = self.of(cells, (0, LINES.start))
        for channel in [SIN] * (self.upended != self.reversed) + [COS] * self.transposed:
            np.negative(cells[..., channel], out=cells[..., channel])  # modulo 256, about MIDDLE
        return cells

    def _move(self, cells: np.ndarray) -> np.ndarray:
        cells = cells[..., :: -1 if self.upended else 1, :: -1 if self.reversed else 1, :]
        return cells.swapaxes(-3, -2) if self.transposed else cells

    def _pixels(self) -> np.ndarray:
        return self._move(np.arange(4).reshape(2, 2, 1)).ravel()


def _whole(cells: np.ndarray) -> np.ndarray:
    """Each cell as one item, which NumPy copies much faster than its bytes."""
    return cells.view(f"V{cells.shape[-1]}")


@kernel
def _reorder(cells: np.ndarray, firsts: np.ndarray, order: np.ndarray) -> None:
    for cell in cells:
        for first in firsts:
            pixels = cell[first : first + 4]
            pixels[0], pixels[1], pixels[2], pixels[3] = (
                pixels[order[0]],
                pixels[order[1]],
                pixels[order[2]],
                pixels[order[3]],
            )


def _draw(
    shape: tuple[int, int], xy: np.ndarray, tangents: np.ndarray, reaches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the nearest point, drawn as a dash along its tangent; and that point."""
    distances, nearest = np.full(shape, _FAR, np.float32), np.full(shape, len(xy), np.int32)
    _draw_dashes(*map(np.ascontiguousarray, (xy, tangents, reaches)), distances, nearest)
    return distances, nearest


@kernel
def _draw_dashes(
    xy: np.ndarray, tangents: np.ndarray, reaches: np.ndarray, distances: np.ndarray, nearest: np.ndarray
) -> None:
    rows, columns = distances.shape
    for index in range(len(xy)):
        x, y, tx, ty, reach = (
            xy[index, 0],
            xy[index, 1],
            tangents[index, 0],
            tangents[index, 1],
            reaches[index],
        )
        for row in range(max(int(y - reach), 0), min(int(y + reach) + 2, rows)):
            for column in range(max(int(x - reach), 0), min(int(x + reach) + 2, columns)):
                along = min(max((column - x) * tx + (row - y) * ty, -0.6), 0.6)
                distance = np.sqrt((column - x - along * tx) ** 2 + (row - y - along * ty) ** 2)
                if distance < distances[row, column]:
                    distances[row, column], nearest[row, column] = distance, index

"""Work over a whole image is cut into tiles of whole rows, which other processes may share."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

_MOST_ROWS = 512

MAP_TILES: ContextVar[Callable[..., Iterable[Any]]] = ContextVar("map_tiles", default=map)
"""What runs the stages may set one that spreads the tiles over processes."""


def cut_rows(rows: int, height: int, halo: int) -> Iterator[tuple[slice, slice]]:
    """Each tile's rows in the image, with a halo above and below; and which of the tile's are not halo."""
    for top in range(0, rows, height):
        first = max(top - halo, 0)
        yield slice(first, top + height + halo), slice(top - first, top - first + height)


def cut_in_pairs(rows: int, halo: int) -> Iterator[tuple[slice, slice]]:
    """As `cut_rows`, for a wide halo: few tiles, of which two actors have equal shares. Each begins at an
    even row, as coarse scales take every other one."""
    pairs = -(-rows // (2 * _MOST_ROWS))
    return cut_rows(rows, 2 * -(-rows // (4 * pairs)), halo)

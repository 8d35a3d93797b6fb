"""Lets an actor give some of an image's tiles to the actors of its pool that have nothing to do."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import ray

from raypipe.actors.methods.filters import TiledFilterStage
from raypipe.actors.methods.stages import ChainingStage, DenseRatioStage, DescriptorStage
from raypipe.actors.stage import Stage
from raypipe.actors.tiles import MAP_TILES


def has_tiles(stages: Sequence[type[Stage]]) -> bool:
    return not {TiledFilterStage, DenseRatioStage, DescriptorStage, ChainingStage}.isdisjoint(stages)


@contextmanager
def helped_by(peers: Sequence[Any]) -> Iterator[None]:
    """Within the block, tiles are shared with these actors of this node.

    Their `apply(function, value)` makes a call."""
    token = MAP_TILES.set(partial(_share, peers))
    try:
        yield
    finally:
        MAP_TILES.reset(token)


def _share[Tile](
    peers: Sequence[Any], function: Callable[[Tile], Any], tiles: Sequence[Tile]
) -> Iterable[Any]:
    """Each actor takes the next tile when it is free, so a slow core takes fewer, and a peer that has been
    given an image of its own takes none. Those of a peer that dies are done here."""
    if not (peers := peers[: len(tiles) - 1]):
        return map(function, tiles)
    with tempfile.NamedTemporaryFile(prefix="raypipe-tiles-") as counter:
        take, stored = partial(_take_tiles, counter.name), ray.put((function, tiles))
        calls = [peer.apply.remote(take, stored) for peer in peers]
        done = take((function, tiles))
        with suppress(ray.exceptions.RayError):
            while len(done) < len(tiles):
                (call,), calls = ray.wait(calls)
                done |= ray.get(call)
    return [done[index] if index in done else function(tile) for index, tile in enumerate(tiles)]


def _take_tiles[Tile](counter: str, work: tuple[Callable[[Tile], Any], Sequence[Tile]]) -> dict[int, Any]:
    """The length of the file `counter` is the number of tiles taken: appending is atomic, and needs no call.

    A peer that comes too late finds no file, and nobody hears its error."""
    (function, tiles), done = work, {}
    with os.fdopen(os.open(counter, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as file:
        while file.write(b".") and (index := file.tell() - 1) < len(tiles):
            done[index] = function(tiles[index])
    return done

"""Lets an actor give some of an image's tiles to the actors of its pool that have nothing to do."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import ray

from raypipe.actors.methods.filters import TiledFilterStage
from raypipe.actors.methods.stages import ChainingStage, DenseRatioStage, DescriptorStage
from raypipe.actors.stage import Stage
from raypipe.actors.tiles import MAP_TILES

Tile = TypeVar("Tile")
# An actor waits for its peers for a share of the time that its own tiles took, and for the call itself.
_PATIENCE, _CALL_S = 0.75, 0.03


def has_tiles(stages: Sequence[type[Stage]]) -> bool:
    return not {TiledFilterStage, DenseRatioStage, DescriptorStage, ChainingStage}.isdisjoint(stages)


@contextmanager
def helped_by(peers: Sequence[Any]) -> Iterator[None]:
    """Within the block, tiles are shared with these actors, whose `apply(function, value)` makes a call."""
    token = MAP_TILES.set(partial(_share, peers))
    try:
        yield
    finally:
        MAP_TILES.reset(token)


def _share(peers: Sequence[Any], function: Callable[[Tile], Any], tiles: Sequence[Tile]) -> list[Any]:
    """Tiles are dealt in turn, which evens the shares. A share that is late is done here, so a peer that has
    died, or been given an image of its own, loses no tile."""
    peers = peers[: len(tiles) - 1]
    shares = [np.s_[first :: len(peers) + 1] for first in range(len(peers) + 1)]
    work = partial(_do, function)
    calls = [peer.apply.remote(work, tiles[share]) for peer, share in zip(peers, shares[1:], strict=True)]
    began, done = time.monotonic(), list[Any](tiles)
    done[shares[0]] = work(tiles[shares[0]])
    deadline = time.monotonic() + _CALL_S + _PATIENCE * (time.monotonic() - began)
    for call, share in zip(calls, shares[1:], strict=True):
        try:
            done[share] = ray.get(call, timeout=max(deadline - time.monotonic(), 0))
        except ray.exceptions.RayError:
            done[share] = work(tiles[share])
    return done


def _do(function: Callable[[Tile], Any], tiles: Sequence[Tile]) -> list[Any]:
    return [function(tile) for tile in tiles]

import os
import time

import pytest

from raypipe.actors.tiles import MAP_TILES
from raypipe.cluster import ray_session


@pytest.fixture(scope="module")
def ray():
    with ray_session():
        import ray

        yield ray


@pytest.fixture
def peer(ray):
    @ray.remote
    class Peer:
        def apply(self, function, value):
            return function(value)

    yield (actor := Peer.remote())
    ray.kill(actor)


def shared(peers, function, tiles):
    from raypipe.lending import helped_by

    with helped_by(peers):
        done = list(MAP_TILES.get()(function, tiles))
    assert MAP_TILES.get() is map
    return done


def slow_here(folder, until, elsewhere=lambda: None):
    """A function of tiles, for which this process waits until a peer has begun the tile `until`."""
    own = os.getpid()

    def do(tile):
        with (folder / str(tile)).open("a") as file:
            file.write("begun")
        if os.getpid() != own:
            elsewhere()
        while os.getpid() == own and not (folder / str(until)).exists():
            time.sleep(0.01)
        return tile, os.getpid() == own

    return do


def test_a_faster_peer_takes_more_tiles_and_none_is_done_twice(peer, tmp_path):
    tiles, here = zip(*shared([peer], slow_here(tmp_path, until=5), range(6)), strict=True)
    assert tiles == tuple(range(6))
    assert sum(here) <= 1
    assert [(tmp_path / str(tile)).read_text() for tile in tiles] == ["begun"] * 6


def test_a_peer_that_dies_with_a_tile_loses_none(peer, tmp_path):
    do = slow_here(tmp_path, until=1, elsewhere=lambda: os._exit(1))
    assert shared([peer], do, range(6)) == [(tile, True) for tile in range(6)]
    assert (tmp_path / "1").read_text() == "begun" * 2


def test_a_busy_or_dead_peer_is_not_waited_for(ray, peer):
    peer.apply.remote(time.sleep, 600)
    assert shared([peer], abs, range(0, -6, -1)) == list(range(6))
    ray.kill(peer)
    assert shared([peer], abs, range(0, -6, -1)) == list(range(6))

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


def test_a_peer_does_its_share_and_a_busy_or_dead_one_costs_no_tile(ray, tmp_path):
    from raypipe.lending import helped_by

    @ray.remote
    class Peer:
        def apply(self, function, value):
            return function(value)

    own = os.getpid()

    def do(tile):
        if os.getpid() == own:  # as slow as it takes for the peer to finish its half
            while not (tmp_path / "5").exists():
                time.sleep(0.01)
            time.sleep(0.2)
        (tmp_path / str(tile)).touch()
        return tile, os.getpid() == own

    peer = Peer.remote()
    with helped_by([peer]):
        assert MAP_TILES.get()(do, range(6)) == [(tile, tile % 2 == 0) for tile in range(6)]
        peer.apply.remote(time.sleep, 600)
        assert MAP_TILES.get()(abs, range(0, -6, -1)) == list(range(6))
        ray.kill(peer)
        assert MAP_TILES.get()(abs, range(0, -6, -1)) == list(range(6))
    assert MAP_TILES.get() is map

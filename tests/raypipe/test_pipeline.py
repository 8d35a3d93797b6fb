"""The queue and the pools, on one embedded Ray."""

import itertools
import json
import os
import pickle
import sys
import threading
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import psutil
import pytest
import ray
from skimage.data import retina

import raypipe
from raypipe.actors.pools import POOLS
from raypipe.cluster import ray_session
from raypipe.jobs import Item, Job
from raypipe.pipeline import configure, open_queue
from raypipe.recorder import Destination
from raypipe.schemas.model import Model
from raypipe.schemas.results import stored_tables
from raypipe.shards import DriverShard
from tests.raypipe import toy

PHOTOGRAPHS = [retina()[::5, ::5], np.zeros((40, 30), np.uint8), *(retina()[n::6, ::7, 1] for n in range(6))]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    for module in (toy, sys.modules[__name__]):  # which workers cannot import
        ray.cloudpickle.register_pickle_by_value(module)
    with ray_session(cores=3):
        yield


def actors(kind):
    return [
        child
        for child in psutil.Process().children(recursive=True)
        if title(child).startswith(f"ray::{kind}")
    ]


def title(process):
    try:
        return "".join(process.cmdline()[:1])
    except psutil.Error:
        return ""


def toy_pipeline(**options):
    return raypipe.Pipeline(model=Model({}), pools=toy.POOLS, **options)


def numbers(results):
    return [result.error or result.points["x"][0].as_py() for result in results]


def assert_same_as_extract(results):
    for result, photograph in zip(results, PHOTOGRAPHS, strict=True):
        expected = raypipe.extract(photograph)
        assert vars(result) == vars(expected)
    assert len(results[0].points) > 500


def reporting(stage, pool, folder):
    """The stage, which also writes down its process and where in shared memory its model lies."""

    class Reporting(stage):
        def __call__(self, records):
            address = max(self.model.arrays.values(), key=np.size).ctypes.data
            with open("/proc/self/maps") as maps:  # noqa: PTH123
                for span, _, offset, _, inode, *name in map(str.split, maps):
                    start, end = (int(bound, 16) for bound in span.split("-"))
                    if start <= address < end:
                        place = [*name[:1], inode, int(offset, 16) + address - start]
            actor = ray.get_runtime_context().get_actor_id()
            (folder / pool).write_text(json.dumps({"pid": os.getpid(), "actor": actor, "model": place}))
            return super().__call__(records)

    return Reporting


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_five_pools_of_actors_share_one_model_and_agree_with_extract(tmp_path):
    pools = [[reporting(stage, name, tmp_path) for stage in stages] for name, stages in POOLS.items()]
    raypipe.extract(PHOTOGRAPHS[0])  # so that the actors find the kernels compiled
    with raypipe.Pipeline(pools=pools, fused=False, workers=1, batch_size=3) as pipeline:
        assert_same_as_extract(list(pipeline.map(PHOTOGRAPHS)))
    reports = [json.loads((tmp_path / name).read_text()) for name in POOLS]
    assert len({report["pid"] for report in reports} - {os.getpid()}) == 5
    assert len({report["actor"] for report in reports} - {None}) == 5
    ((file, _, _),) = {tuple(report["model"]) for report in reports}
    assert "plasma" in file


@pytest.mark.parametrize(("workers", "batch_size"), [(1, 8), (3, 1)])
def test_fused_actors_agree_with_extract(workers, batch_size):
    with raypipe.Pipeline(workers=workers, batch_size=batch_size) as pipeline:
        results = list(pipeline.map(PHOTOGRAPHS))
    assert_same_as_extract(results)


def test_map_keeps_order_reports_failures_and_holds_back_an_endless_source(tmp_path):
    reused, drawn = toy.pixels(0, side=300), itertools.count()

    def camera():
        while True:
            reused[:] = next(drawn)
            yield reused

    pages = toy.save(tmp_path / "pages.tif", 7, 8)
    inputs = [toy.pixels(toy.SLOW), toy.save(tmp_path / "a.png", 5), (pages, 1), toy.pixels(toy.REFUSE)]
    with toy_pipeline(workers=2, batch_size=2) as pipeline:
        assert numbers(itertools.islice(pipeline.map(camera()), 30)) == list(range(30))
        assert next(drawn) <= 30 + 3 * 18  # three windows
        results = list(pipeline.map([*inputs, tmp_path / "gone.png", np.zeros(3), pages]))
    assert numbers(results[:4]) == [toy.SLOW, 5, 8, "this image is refused"]
    for result, cause in zip(results[4:], ["No such file", "rows, columns", "2 frames"], strict=True):
        assert cause in result.error
        assert result.points.column_names == results[0].points.column_names
    assert pickle.loads(pickle.dumps(results[1])) == results[1]
    with pytest.raises(TypeError, match="several images"):
        next(pipeline.map(PHOTOGRAPHS[0]))
    with pytest.raises(RuntimeError, match="with"):
        next(pipeline.map(inputs))


def test_an_image_that_crashes_or_hangs_its_worker_fails_alone():
    orders = [1, toy.CRASH, 2, 3, toy.HANG, 4]
    with toy_pipeline(workers=2, timeout_s=2) as pipeline:
        results = numbers(pipeline.map(map(toy.pixels, orders)))
    assert "crashed" in results.pop(1)
    assert "hung" in results.pop(3)
    assert results == [1, 2, 3, 4]


def test_killed_stage_and_queue_actors_are_replaced(until):
    until(lambda: not actors("StageActor") + actors("QueueActor"))
    kills = {5: "StageActor", 60: "QueueActor"}
    with toy_pipeline(fused=False, workers=1, batch_size=2) as pipeline:
        for expected, result in enumerate(pipeline.map(map(toy.pixels, range(250)))):
            assert numbers([result]) == [expected]
            if expected in kills:
                actors(kills.pop(expected))[0].kill()
    assert expected == 249
    until(lambda: not actors("StageActor") + actors("QueueActor"))
    assert ray.is_initialized()  # the host's Ray is left to the host


def test_pools_grow_with_a_backlog_and_are_gone_when_idle(until):
    until(lambda: not actors("StageActor"))
    with toy_pipeline(min_workers=0, max_workers=2, idle_s=0.5) as pipeline:
        slow = itertools.takewhile(lambda _: len(actors("StageActor")) < 2, [toy.pixels(toy.SLOW)] * 2000)
        done = numbers(pipeline.map(slow))
        assert set(done) == {toy.SLOW} and len(done) < 2000  # the feed ends early only at a second actor
        until(lambda: not actors("StageActor") + actors("QueueActor"))
        assert numbers(pipeline.map([toy.pixels(7)])) == [7]


def test_the_hosts_own_tasks_run_beside_a_pipeline_that_has_every_core():
    with toy_pipeline(workers=3) as pipeline:
        for result in pipeline.map([toy.pixels(7)]):
            assert (
                ray.get(ray.remote(lambda points: len(points)).remote(result.points), timeout=60)
                == toy.POINTS
            )


def test_a_shard_in_the_driver_survives_a_crash_and_leaves_the_hosts_ray_no_actor(until):
    until(lambda: not actors("StageActor") + actors("QueueActor"))
    recipe, execution = configure(Model({}), pools=toy.POOLS, workers=1, batch_size=1)
    with open_queue(recipe, execution, local_host=DriverShard) as queue:
        futures = [queue.submit(Job(toy.pixels(order))) for order in (1, toy.CRASH, 2, toy.HANG)]
        while not futures[2].done():
            queue.pump(1)
        assert actors("StageActor") and not actors("QueueActor")
    assert [futures[at].result().tables["points"]["x"][0].as_py() for at in (0, 2)] == [1, 2]
    assert "crashed" in futures[1].result().error
    until(lambda: not actors("StageActor"))
    assert "raypipe shard" not in [thread.name for thread in threading.enumerate()]


def test_a_shard_in_the_driver_starts_no_ray_of_its_own_once_the_hosts_has_gone():
    recipe, execution = configure(Model({}), pools=toy.POOLS, workers=1, batch_size=1)
    with (
        patch.object(ray, "init") as init,
        ExitStack() as outlasting,
        open_queue(recipe, execution, local_host=DriverShard) as queue,
    ):
        futures = [queue.submit(Job(toy.pixels(toy.SLOW))) for _ in range(200)]
        while not futures[1].done():
            queue.pump(1)
        outlasting.enter_context(patch.object(ray, "is_initialized", bool))
        with pytest.raises(raypipe.RunError, match="Ray was shut down"):
            while True:
                queue.pump(1)
    init.assert_not_called()


def test_a_shard_that_cannot_write_stops_the_run(tmp_path):
    (tmp_path / ".raypipe").touch()
    recipe, execution = configure(Model({}), pools=toy.POOLS, workers=1)
    destination = Destination(str(tmp_path), {"points": stored_tables(["points"], False)["points"]}, "", "")
    with open_queue(recipe, execution, destination=destination) as queue:
        queue.put(Job(toy.pixels(1), item=Item("a", "", None, None, None)))
        with pytest.raises(raypipe.RunError, match="cannot write to .*Not a directory"):
            while queue.pending:
                queue.pump(1)


def test_a_stage_that_cannot_be_built_stops_the_run():
    class Broken(toy.Finish):
        def __init__(self, model, settings):
            raise ImportError("no such library")

    pipeline = raypipe.Pipeline(model=Model({}), pools=[*toy.POOLS[:4], [Broken]], workers=1)
    with pipeline, pytest.raises(raypipe.RunError, match="cannot start.*no such library"):
        list(pipeline.map([toy.pixels(1)]))

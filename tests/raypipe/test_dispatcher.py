"""The dispatcher's accounting, with shards that are played by the test."""

from concurrent.futures import Future
from threading import Timer
from unittest.mock import Mock

import pytest
from ray.exceptions import ActorDiedError

from raypipe import dispatcher
from raypipe.errors import RunError
from raypipe.jobs import Job
from raypipe.orders import Delivery, Layout, Report
from raypipe.queue_client import QueueClient
from raypipe.recorder import Part
from raypipe.scaling import SHARD_CORES


class Shard:
    """It finishes its jobs at once, unless it is `doomed`: then it processes them, and dies."""

    def __init__(self, doomed):
        self.doomed, self.processed, self.reports = doomed, 0, 0

    def call(self, _, order):
        reply = Future()
        if self.doomed and self.processed:
            reply.set_exception(ActorDiedError())
        else:
            reply.set_result(self.report(order))
        return reply

    def report(self, order):
        self.processed, self.reports = self.processed + len(order.jobs), self.reports + 1
        part = Part([job.source for job in order.jobs.values()], None, None)
        deliveries = [] if self.doomed or not order.jobs else [Delivery(list(order.jobs), part)]
        return Report(deliveries, self.reports, self.processed, [SHARD_CORES], 0, 0, None)

    def close(self):
        pass


class OvertakenShard(Shard):
    """Its first report of jobs comes after its second."""

    held = None

    def call(self, _, order):
        reply, report = Future(), self.report(order)
        if order.jobs and not self.held:
            self.held = reply, report
            return reply
        if self.held and not self.held[0].done():
            Timer(0.05, self.held[0].set_result, [self.held[1]]).start()
            self.held = reply, report
        reply.set_result(report)
        return reply


def run(monkeypatch, shards, doomed, jobs, kind=Shard):
    made = []

    def new_shard(*_):
        made.append(kind(len(made) < doomed))
        return made[-1]

    monkeypatch.setattr(dispatcher, "ray", Mock())
    monkeypatch.setattr(dispatcher, "Metrics", Mock)
    cores = Mock(existing=lambda: 1000, hold=lambda _: {"node": shards * SHARD_CORES})
    layout, limits = Layout(("all",), ((),), False, 8, 120, 30), dispatcher.Limits(0, 1000)
    queue = QueueClient(dispatcher.Dispatcher(layout, limits, None, cores, None, None, new_shard))
    try:
        done = []
        for number in range(jobs):
            queue.put(Job(str(number)))
            if kind is OvertakenShard:
                done += [int(name) for part in queue.pump(0.2) for name in part.images]
        while queue.pending:
            done += [int(name) for part in queue.pump(1) for name in part.images]
    finally:
        queue.close()
    assert queue.gathered == 0
    return done


def test_a_report_that_is_overtaken_is_delivered_and_not_counted_twice(monkeypatch):
    done = run(monkeypatch, 1, doomed=0, jobs=3, kind=OvertakenShard)
    assert sorted(done) == [0, 1, 2] != done


def test_a_large_node_that_loses_all_its_shards_at_once_costs_no_job_and_doubles_none(monkeypatch):
    shards = 2 * dispatcher.MAX_LOSSES
    assert sorted(run(monkeypatch, shards, doomed=shards, jobs=5000)) == list(range(5000))


def test_a_job_that_takes_every_shard_with_it_stops_the_run(monkeypatch):
    with pytest.raises(RunError, match="keeps dying"):
        run(monkeypatch, 1, doomed=1000, jobs=1)

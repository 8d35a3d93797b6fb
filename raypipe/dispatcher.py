"""The driver's thread that holds cores, keeps a shard of the queue on them, and deals out the jobs.

It keeps every job until its delivery is here, so any shard or node may die.
"""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorUnschedulableError, RayError, RayTaskError, TaskUnschedulableError

from raypipe import recorder
from raypipe.errors import RunError, describe
from raypipe.jobs import Job
from raypipe.metrics import Metrics
from raypipe.orders import Layout, Order, Report
from raypipe.preflight import Preflight
from raypipe.recorder import Destination, Part
from raypipe.reservations import OwnCores, ReservedCores
from raypipe.scaling import History, Meter, cores_wanted, shard_cores, steadied
from raypipe.shards import ActorShard, Shard

BATCHES_AHEAD = 3  # that a shard is given for each actor
MAX_LOSSES = 10  # of one job, or in a row of one node's shards before they do anything
TEND_S = 0.1
MAX_COMMIT_S = 10.0
PATIENCE_S = 30.0

log = logging.getLogger("raypipe")


class Limits(NamedTuple):
    """Of the cores that are held."""

    least: int
    most: float


class Arrival(NamedTuple):
    jobs: dict[int, Job]
    content: Part | bytes


@dataclass
class _Node:
    writes: bool | None = None
    """Whether it can write the results. None until it has passed its checks."""
    checking: bool = False
    losses: int = 0
    lost_at: float = -math.inf
    retry_at: float = 0.0


@dataclass(eq=False)
class _Shard:
    place: tuple[str, int]
    queue: Shard
    cores: int = 0
    """None are left to one that is finishing its last jobs."""
    actors: int = 0
    first_actors: int = 0
    jobs: dict[int, Job] = field(default_factory=dict)
    """Sent and not yet delivered."""
    sent: int = 0
    processed: int = 0
    told: tuple = ()
    asked: int = 0
    """Reports that are on their way."""
    heard: int = 0
    """The number of its newest report."""


class Dispatcher(threading.Thread):
    """Other threads `post` to it, take from `arrivals`, and read or set its public attributes."""

    def __init__(
        self,
        layout: Layout,
        limits: Limits,
        recipe: ray.ObjectRef,
        cores: OwnCores | ReservedCores,
        preflight: Preflight | None,
        destination: Destination | None,
        host: type[Shard] = ActorShard,
    ) -> None:
        super().__init__(name="raypipe dispatcher", daemon=True)
        self.arrivals: SimpleQueue[Arrival | Exception | None] = SimpleQueue()
        """None says only that images have been processed."""
        self.processed = self.workers = 0
        self.expected = 0
        """Images that are known to be coming, beyond those that have been posted."""
        self.ends = False
        """Whether those are the last."""
        self.summoned = False
        """Whether a core is wanted even with no job."""
        self.hurry = self.stopping = self.closed = False
        self.working: list[Shard] = []
        """The shards that can be given work on the results folder."""
        self._layout, self._limits, self._recipe = layout, limits, recipe
        self._cores, self._preflight, self._destination = cores, preflight, destination
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._unsent: deque[tuple[int, Job]] = deque()
        self._received = self._peak_backlog = 0
        self._losses: Counter[int] = Counter()
        self._nodes: dict[str, _Node] = {}
        self._shards: dict[tuple[str, int], _Shard] = {}
        self._held = 0
        self._history: History = ()
        self._meter, self._metrics = Meter(), Metrics()
        self._complain_at = math.inf
        self._host = host
        self.window = self._window()
        """Images that may be unprocessed at once: what the shards can take, and half as many in reserve."""

    def post(self, jobs: list[tuple[int, Job]]) -> None:
        self._events.put(partial(self._receive, jobs))

    def run(self) -> None:
        try:
            tend_at = 0.0
            while not self.closed:
                if not ray.is_initialized():  # the next call would start one, with Ray's own defaults
                    raise RunError("Ray was shut down while the queue was open")
                if time.monotonic() >= tend_at:
                    self._tend()
                    tend_at = time.monotonic() + TEND_S
                self._deal()
                with suppress(Empty):
                    self._events.get(timeout=TEND_S)()
                    for _ in range(self._events.qsize()):
                        self._events.get()()
        except Exception as error:
            self.arrivals.put(error)
        finally:
            self.working = []
            for shard in self._shards.values():
                shard.queue.close()
            if ray.is_initialized():
                self._cores.hold(0)

    def _receive(self, jobs: list[tuple[int, Job]]) -> None:
        self._unsent += jobs
        self._received += len(jobs)
        self._peak_backlog = max(self._peak_backlog, self._received - self.processed)

    def _window(self) -> int:
        cores = max(1, self._limits.least, min(self._cores.existing(), self._limits.most))
        return math.ceil(1.5 * cores * len(self._layout.names) * self._layout.batch_size * BATCHES_AHEAD)

    def _tend(self) -> None:
        """Hold the cores that the load calls for, and fit the shards to those that have been granted."""
        now, unprocessed = time.monotonic(), self._received - self.processed + self.summoned
        backlog, self._peak_backlog = max(self._peak_backlog, unprocessed), 0
        expected = self.expected if backlog else 0  # a caller that has paused holds no cores
        load = self._meter.load(now, backlog + expected)._replace(ends=self.ends)
        wanted = cores_wanted(load, self._cores.existing(), *self._limits)
        wanted, self._history = steadied(self._history, now, wanted, self._layout.idle_s)
        plan = shard_cores(self._cores.hold(wanted))
        self._held, self.window = sum(plan.values()), self._window()
        for place in plan.keys() - self._shards.keys():
            self._open(place, now)
        for place, shard in list(self._shards.items()):
            shard.cores = plan.get(place, 0)
            if not shard.cores and not shard.jobs:
                self._shards.pop(place).queue.close()
        self.working = [shard.queue for shard in self._shards.values() if self._can_write(shard)]
        self.workers = sum(shard.first_actors for shard in self._shards.values())
        self._metrics.cores(wanted, self._held)
        self._metrics.backlog("input", len(self._unsent) + expected)
        self._complain(now, bool(unprocessed) and not any(shard.actors for shard in self._shards.values()))

    def _can_write(self, shard: _Shard) -> bool:
        return bool(shard.actors and shard.cores and self._nodes[shard.place[0]].writes)

    def _complain(self, now: float, stalled: bool) -> None:
        if not stalled:
            self._complain_at = now + PATIENCE_S
        elif now > self._complain_at:
            self._complain_at = math.inf
            log.warning(
                "Waiting for workers to start. A new node first compiles the numerical kernels."
                if self._held
                else "Waiting for the cluster to have a free core. `ray status` shows what it is doing."
            )

    def _open(self, place: tuple[str, int], now: float) -> None:
        name = place[0]
        node = self._nodes.setdefault(name, _Node(None if self._preflight else True))
        if node.checking or now < node.retry_at:
            return
        if node.writes is None and self._preflight:
            node.checking = True
            self._check(name, self._preflight.check(name), None)
            return
        destination = self._destination if node.writes else None
        self._shards[place] = _Shard(place, self._host(name, self._layout, [self._recipe], destination))

    def _check(self, name: str, steps: Generator[ray.ObjectRef, Any, bool], value: Any) -> None:
        try:
            self._await(
                steps.send(value).future(), partial(self._check, name, steps), partial(self._lose_node, name)
            )
        except StopIteration as end:
            self._nodes[name] = _Node(writes=end.value)

    def _await(self, call: Future, then: Callable[[Any], None], lost: Callable[[RayError], None]) -> None:
        """Later, on this thread, pass on the call's value or why its process was lost."""

        def settle(future: Future) -> None:
            if future.cancelled():  # with a shard that was closed
                return
            error = future.exception()
            if isinstance(error, RayTaskError):
                raise RunError(f"a worker cannot start: {describe(error.cause)}") from error
            lost(error) if isinstance(error, RayError) else then(future.result())

        call.add_done_callback(lambda future: self._events.put(partial(settle, future)))

    def _deal(self) -> None:
        """No shard gets more than its share of what is left, so that all finish together."""
        left = self._received - self.processed
        # Many shards gather for longer, so that the parts to commit each second stay few.
        commit_s = min(max(recorder.COMMIT_S, len(self._shards) / 2), MAX_COMMIT_S) * (not self.stopping)
        for shard in self._shards.values():
            jobs = {}
            if self._unsent and shard.cores and not self.stopping:
                share = max(math.ceil(left * shard.cores / self._held), shard.actors)
                most = min(share, shard.actors * self._layout.batch_size * BATCHES_AHEAD)
                room = most - shard.sent + shard.processed
                jobs = dict(self._unsent.popleft() for _ in range(min(room, len(self._unsent))))
            terms = shard.cores, commit_s, self.hurry and not self._unsent or not shard.cores
            if jobs or terms != shard.told or not shard.asked:
                call = shard.queue.call("exchange", Order(jobs, *terms))
                self._await(call, partial(self._read, shard), partial(self._lose_shard, shard))
                shard.jobs |= jobs
                shard.sent, shard.told, shard.asked = shard.sent + len(jobs), terms, shard.asked + 1

    def _read(self, shard: _Shard, report: Report) -> None:
        if self._shards.get(shard.place) is not shard:
            return
        if report.error:
            raise RunError(report.error)
        news, shard.asked = max(report.processed - shard.processed, 0), shard.asked - 1
        self.processed += news
        if report.number > shard.heard:
            shard.heard, shard.processed = report.number, report.processed
            shard.actors, shard.first_actors = sum(report.actors), report.actors[0]
        self._meter.note(time.monotonic(), report.measured_images, report.measured_s)
        if shard.actors:
            self._nodes[shard.place[0]].losses = 0
        for tickets, content in report.deliveries:
            self.arrivals.put(Arrival({ticket: shard.jobs.pop(ticket) for ticket in tickets}, content))
        if news and not report.deliveries:
            self.arrivals.put(None)

    def _lose_shard(self, shard: _Shard, error: RayError) -> None:
        """Whatever it has staged stays out of sight, since only the driver commits."""
        if self._shards.get(shard.place) is not shard:
            return
        self._shards.pop(shard.place).queue.close()
        self.processed -= shard.processed - (shard.sent - len(shard.jobs))
        self._unsent.extendleft(reversed(shard.jobs.items()))
        self._losses.update(shard.jobs.keys())
        self._lose_node(shard.place[0], error, max(map(self._losses.__getitem__, shard.jobs), default=0))

    def _lose_node(self, name: str, error: RayError, job_losses: int = 0) -> None:
        """A process there was lost. The node may have been too, which Ray takes some seconds to learn."""
        node, now = self._nodes[name], time.monotonic()
        going = isinstance(error, ActorUnschedulableError | TaskUnschedulableError)
        node.checking, node.retry_at = False, now + node.losses + going
        if not going and now > node.lost_at + 1:  # all the shards of a node that dies count as one loss
            node.losses, node.lost_at = node.losses + 1, now
        if max(node.losses, job_losses) > MAX_LOSSES:
            raise RunError(f"the queue keeps dying ({type(error).__name__}); is there enough memory?")
        self._cores.doubt(name)

"""The driver's end of the queue."""

import itertools
import os
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from raypipe.dispatcher import Arrival, Dispatcher
from raypipe.jobs import Job, Outcome
from raypipe.recorder import Part

MAX_PENDING_BYTES = 2**28
# While under this much is on its way, arrays go in the calls if Ray lets them. A lone object in the store
# costs 5 ms of messages.
TRICKLE_BYTES = 4_000_000
MAX_FILL_S = 0.05  # a slow source must not keep finished results waiting
PUMP_WAIT_S = 0.25

Finished = Part | tuple[Job, Outcome]


class QueueClient:
    """For one thread: `submit` or `put` while there `has_room`, then `pump`."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._issued = self._arrived = 0
        self._unposted: list[tuple[int, Job]] = []
        self._futures: dict[int, Future[Outcome]] = {}
        self._sizes: dict[int, int] = {}
        self._pending_bytes = 0
        self._turns = itertools.count()
        self._error: Exception | None = None
        dispatcher.start()

    def close(self) -> None:
        self._dispatcher.closed = True
        self._dispatcher.post([])
        self._dispatcher.join()

    @property
    def window(self) -> int:
        """Images that may be on their way at once."""
        return self._dispatcher.window

    @property
    def workers(self) -> int:
        """Actors in the first pool, now."""
        return self._dispatcher.workers

    @property
    def has_room(self) -> bool:
        dispatcher = self._dispatcher
        return (
            self._issued - dispatcher.processed < dispatcher.window
            and self._pending_bytes < MAX_PENDING_BYTES
        )

    @property
    def pending(self) -> int:
        """Jobs that have not come back."""
        return self._issued - self._arrived

    @property
    def gathered(self) -> int:
        """Those of them that have been processed."""
        return self._dispatcher.processed - self._arrived

    def submit(self, job: Job) -> Future[Outcome]:
        future = self._futures[self._issued] = Future()
        self.put(job)
        return future

    def put(self, job: Job) -> None:
        """What comes of it is returned by `pump`."""
        if isinstance(job.source, bytes | np.ndarray):
            size = self._sizes[self._issued] = memoryview(job.source).nbytes  # type: ignore[arg-type]
            self._pending_bytes += size
            job = job._replace(source=self._kept(job.source, size))
        self._unposted.append((self._issued, job))
        self._issued += 1

    def _kept(self, source: Any, size: int) -> Any:
        """Out of the caller's reach: a copy that goes in the calls, or a reference into the object store."""
        limit = int(os.environ.get("RAY_max_direct_call_object_size", 100 * 1024))  # noqa: SIM112
        fits = isinstance(source, np.ndarray) and size < 0.95 * limit
        return source.copy() if fits and self._pending_bytes < TRICKLE_BYTES else ray.put(source)

    def expect(self, images: int, ends: bool) -> None:
        """Say about how many more will be put, and whether the feed then ends. At 0, shards write at once."""
        self._dispatcher.expected, self._dispatcher.ends = images, ends
        self._dispatcher.hurry = images == 0 or self._pending_bytes >= MAX_PENDING_BYTES

    def summon(self) -> bool:
        """Whether a worker has started. Until one has, this asks for one."""
        started = self.workers > 0
        self._dispatcher.summoned = not started
        return started

    def stop(self) -> None:
        """Have the shards take no more jobs, and write the rows that they have."""
        self._dispatcher.stopping = True

    def wake(self) -> None:
        """Make a waiting `pump` return. Any thread may call this."""
        self._dispatcher.arrivals.put(None)

    def pump(self, wait_s: float) -> list[Finished]:
        """Send new jobs and settle the futures of finished ones, waiting up to `wait_s` for the first."""
        jobs, self._unposted = self._unposted, []
        if jobs:
            self._dispatcher.post(jobs)
        finished: list[Finished] = []
        with suppress(Empty):
            while not self._error:
                arrival, wait_s = self._dispatcher.arrivals.get(timeout=wait_s), 0
                if isinstance(arrival, Exception):
                    self._error = arrival
                elif arrival:
                    finished += self._settle(arrival)
        if self._error and not finished:
            raise self._error
        return finished

    def _settle(self, arrival: Arrival) -> Iterator[Finished]:
        jobs, content = arrival
        self._arrived += len(jobs)
        self._pending_bytes -= sum(map(self._sizes.pop, jobs.keys() & self._sizes.keys()))
        if isinstance(content, Part):
            yield content
            return
        for (ticket, job), outcome in zip(jobs.items(), pickle.loads(content), strict=True):
            if future := self._futures.pop(ticket, None):
                future.set_result(outcome)
            else:
                yield job, outcome

    def elsewhere[T](self, chore: Callable[[], T]) -> T | None:
        """Have a shard do some work on the results folder. None if none did. Any thread may call this."""
        if shards := self._dispatcher.working:
            with suppress(RayError):
                try:
                    return shards[next(self._turns) % len(shards)].call("run", chore).result()
                except RayTaskError as error:
                    raise error.cause from None
        return None


def fill(has_room: Callable[[], bool], submit_next: Callable[[], None]) -> float:
    """Submit while there is room. Return how long to `pump` then: not at all if the source was too slow."""
    deadline = time.monotonic() + MAX_FILL_S
    while has_room():
        submit_next()
        if time.monotonic() > deadline:
            return 0
    return PUMP_WAIT_S

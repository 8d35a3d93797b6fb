"""The driver's end of the queue. It keeps every job until its outcome is here, so the queue may die."""

import itertools
import pickle
from concurrent.futures import Future
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from raypipe.errors import RunError
from raypipe.queue_actor import Layout, QueueActor
from raypipe.worker import Job, Outcome, Recipe

MAX_PENDING_BYTES = 2**28
MAX_QUEUES_LOST_IN_A_ROW = 10


class _Pending(NamedTuple):
    payload: Any
    size: int
    future: Future[Outcome]


class QueueClient:
    """For one thread: `submit` while there `has_room`, then `pump`."""

    def __init__(self, layout: Layout, recipe: Recipe) -> None:
        self.window = sum(layout.actors) * layout.batch_size * 3
        """Images that may be on their way at once."""
        self._layout = layout
        self._recipe = ray.put(recipe)
        self._tickets = itertools.count()
        self._pending: dict[int, _Pending] = {}
        self._pending_bytes = 0
        self._queues_lost = 0
        self._start_queue()

    def _start_queue(self) -> None:
        self._queue: Any = ray.remote(QueueActor).options(num_cpus=0).remote(self._layout, [self._recipe])
        self._unsent = list(self._pending)
        self._received: list[int] = []

    def close(self) -> None:
        ray.kill(self._queue)

    @property
    def has_room(self) -> bool:
        return len(self._pending) < self.window and self._pending_bytes < MAX_PENDING_BYTES

    def submit(self, job: Job) -> Future[Outcome]:
        ticket, size = next(self._tickets), job.size
        self._pending[ticket] = _Pending(ray.put(job) if size else pickle.dumps(job), size, Future())
        self._pending_bytes += size
        self._unsent.append(ticket)
        return self._pending[ticket].future

    def pump(self, wait_s: float) -> None:
        """Send new jobs and settle the futures of finished ones, waiting up to `wait_s` for the first."""
        jobs = {ticket: self._pending[ticket].payload for ticket in self._unsent}
        try:
            call = self._queue.exchange.remote(jobs, self._received, wait_s)
            self._unsent, self._received = [], []
            batches = ray.get(call)
            if isinstance(batches, str):
                raise RunError(batches)
            for batch in batches:
                outcomes = (
                    [Outcome(error=batch.error)] if batch.error else pickle.loads(ray.get(batch.exports[-1]))
                )
                for ticket, outcome in zip(batch.tickets, outcomes, strict=True):
                    self._settle(ticket, outcome)
        except RayError as error:
            self._queues_lost += 1
            if self._queues_lost > MAX_QUEUES_LOST_IN_A_ROW:
                raise RunError(f"the queue actor keeps dying ({type(error).__name__})") from error
            self.close()
            self._start_queue()

    def _settle(self, ticket: int, outcome: Outcome) -> None:
        pending = self._pending.pop(ticket)
        self._pending_bytes -= pending.size
        self._received.append(ticket)
        self._queues_lost = 0
        pending.future.set_result(outcome)

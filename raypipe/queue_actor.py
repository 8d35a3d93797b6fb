"""A shard of the queue. It starts, feeds and replaces the pools on its own node."""

import asyncio
import itertools
import pickle
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayError, RayTaskError

from raypipe.errors import RunError, describe
from raypipe.jobs import Outcome
from raypipe.metrics import Metrics
from raypipe.orders import Delivery, Layout, Order, Report
from raypipe.preflight import on_node
from raypipe.recorder import Destination, Part, Recorder
from raypipe.scaling import History, Meter, pool_sizes, steadied
from raypipe.scheduling import Batch, Board
from raypipe.stage_actor import StageActor

BATCHES_PER_CORE = 1.5  # under way at once: more would only fill the object store, and empty the caches
MAX_FAILED_STARTS = 5
TICK_S = 0.25
REPORT_S = 1.0


class QueueActor:
    """If it dies, so do its actors and their records. The dispatcher gives their jobs to other shards."""

    def __init__(self, layout: Layout, recipe: list[ray.ObjectRef], destination: Destination | None) -> None:
        self.layout = layout
        (self.recipe,) = recipe  # in a list, or Ray would resolve it here
        pools = len(layout.names)
        self.board = Board([0] * pools, layout.batch_size)
        self.order = Order({}, 0, 0, False)
        self.sizes, self.places = [0] * pools, [0] * pools
        """The actors that each pool should have, and those that it has or is starting."""
        self.idle: dict[int, list[Any]] = {}
        """The actors that wait for a batch, in each pool whose images have tiles to share."""
        self.histories: list[History] = [()] * pools
        self.meters = [Meter() for _ in range(pools)]
        self.metrics = Metrics()
        self.deliveries: list[Delivery] = []
        self.processed, self.measured_images, self.measured_s = 0, 0, 0.0
        self.broken: str | None = None
        self.changed = asyncio.Event()
        self.tasks: set[asyncio.Task] = set()
        self.chores = ThreadPoolExecutor(1)
        node = ray.get_runtime_context().get_node_id()
        self.stage_actor: Any = ray.remote(**on_node(node))(StageActor)
        self.reported_actors, self.report_numbers = [0] * pools, itertools.count(1)
        self.load = 0
        """The jobs that it had at the last order or report."""
        self._spawn(self._tick())
        self._spawn(self._record(Recorder(destination)) if destination else self._forward())

    async def exchange(self, order: Order) -> Report:
        """Take an order, and answer once there is news: a delivery, another actor, or half the work done.

        Of several calls that wait, one gets the news."""
        resized, self.order = order.cores != self.order.cores, order
        self.board.put(order.jobs)
        self.load = len(self.board.jobs)
        if resized:
            self._resize()
        self._notify()
        await self._until(
            lambda: (
                self.deliveries
                or self.broken
                or self.board.actors != self.reported_actors
                or (self.load and len(self.board.jobs) <= self.load // 2)
            ),
            REPORT_S,
        )
        self.reported_actors, self.load = list(self.board.actors), len(self.board.jobs)
        state = next(self.report_numbers), self.processed, self.reported_actors
        report = Report(self.deliveries, *state, self.measured_images, self.measured_s, self.broken)
        self.deliveries, self.measured_images, self.measured_s = [], 0, 0.0
        return report

    async def run(self, chore: Callable[[], Any]) -> Any:
        """Work on the results folder, one piece at a time."""
        return await asyncio.wrap_future(self.chores.submit(chore))

    def _notify(self) -> None:
        self.changed.set()
        self.changed.clear()

    async def _until(self, condition: Callable[[], Any], patience_s: float | None = None) -> Any:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while not (value := condition()):
                    await self.changed.wait()
                return value

    def _spawn(self, work: Coroutine) -> None:
        def ended(task: asyncio.Task) -> None:
            self.tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self.broken = describe(error)
                self._notify()

        task = asyncio.ensure_future(work)
        self.tasks.add(task)
        task.add_done_callback(ended)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            self._resize()
            for pool, name in enumerate(self.layout.names):
                self.metrics.backlog(name, self.board.waiting(pool))
                self.metrics.actors(name, self.board.actors[pool])

    def _resize(self) -> None:
        now, cores, backlog, loads = time.monotonic(), max(1, self.order.cores), 0, []
        self.board.most_under_way = BATCHES_PER_CORE * cores
        for pool, meter in enumerate(self.meters):
            backlog += self.board.waiting(pool) + self.board.running[pool]
            loads.append(meter.load(now, backlog))
        for pool, wanted in enumerate(
            pool_sizes(loads, cores) if self.layout.by_cost else [cores] * len(loads)
        ):
            size, self.histories[pool] = steadied(self.histories[pool], now, wanted, self.layout.idle_s)
            self.sizes[pool] = min(size, cores)
            while self.places[pool] < self.sizes[pool]:
                self.places[pool] += 1
                self._spawn(self._serve(pool))
        self._notify()

    def _is_needed(self, pool: int) -> bool:
        """Of one place in a pool. In the driver Ray may have ended, and a call would start another."""
        return self.places[pool] <= self.sizes[pool] and ray.is_initialized()

    async def _serve(self, pool: int) -> None:
        """Keep one place in a pool filled and busy, until the pool has one too many."""
        failures = 0
        while self._is_needed(pool):
            actor = self.stage_actor.remote()
            try:
                if await actor.start.remote(self.recipe, pool):
                    self.idle.setdefault(pool, [])
            except RayTaskError as error:
                raise RunError(f"a worker cannot start: {error.cause!r}") from error
            except ActorUnschedulableError:  # the node has been given notice, and this shard goes with it
                await asyncio.sleep(REPORT_S)
            except RayError as error:
                if (failures := failures + 1) == MAX_FAILED_STARTS:
                    raise RunError("workers die as they start; is there enough memory?") from error
            else:
                failures = 0
                await self._keep_busy(actor, pool)
            finally:
                dismiss(actor)
        self.places[pool] -= 1
        self._notify()

    async def _keep_busy(self, actor: Any, pool: int) -> None:
        self.board.actors[pool] += 1
        self._notify()
        warm = False
        while (batch := await self._next_batch(pool, actor)) and await self._run_batch(actor, batch, warm):
            warm = True
        self.board.actors[pool] -= 1

    async def _next_batch(self, pool: int, actor: Any) -> Batch | None:
        while self._is_needed(pool):
            if batch := self.board.take(pool):
                if pool:  # the pool before has room again
                    self._notify()
                return batch
            idle = self.idle.get(pool, [])
            idle.append(actor)
            await self.changed.wait()
            idle.remove(actor)
        return None

    async def _run_batch(self, actor: Any, batch: Batch, warm: bool) -> bool:
        """Return whether the actor is still good. Its first batch loads the kernels, so is not measured."""
        pool, reads, began = batch.pool, self.layout.reads, time.monotonic()
        last = pool == len(reads) - 1
        peers = [] if self.board.waiting(pool) else self.idle.get(pool, [])
        notes, export = actor.process.remote(
            batch.notes, peers, *(batch.exports[earlier] for earlier in reads[pool])
        )
        try:
            async with asyncio.timeout(self.layout.timeout_s):
                self.board.advance(batch, await notes, await export if last else export)
        except (TimeoutError, RayError) as error:
            hung = not isinstance(error, RayError)
            cause = f"hung its worker for over {self.layout.timeout_s:g} s"
            cause = cause if hung else f"crashed its worker ({type(error).__name__})"
            self.metrics.failed(self.layout.names[pool], len(batch.tickets))
            self.board.fail(batch, f"the image {cause}", hung)
            return False
        finally:
            self._notify()
        for earlier in set(range(pool)).difference(*reads[pool + 1 :]):
            batch.exports[earlier] = None  # frees it in the object store
        if warm:
            now = time.monotonic()
            self.meters[pool].note(now, len(batch.tickets), now - began)
            self.measured_images += len(batch.tickets) * last
            self.measured_s += now - began
        return True

    def _acknowledge(self, batches: list[Batch]) -> None:
        tickets = [ticket for batch in batches for ticket in batch.tickets]
        self.board.acknowledge(tickets)
        self.processed += len(tickets)
        self._notify()

    async def _forward(self) -> None:
        """Send outcomes to the driver."""
        while batches := await self._until(self.board.finished):
            self.deliveries += [Delivery(batch.tickets, _pickled_outcomes(batch)) for batch in batches]
            self._acknowledge(batches)

    async def _record(self, recorder: Recorder) -> None:
        """Write outcomes as parts. While one is written the next waits, so a slow disk slows the pools."""
        tickets: list[int] = []
        writing: list[Any] = []

        def is_due() -> bool:
            done = self.order.hurry and not self.board.jobs
            return recorder.is_due(0 if done else self.order.commit_s)

        async def write(tickets: list[int], stage: Callable[[], Part]) -> None:
            began = time.monotonic()
            part = await asyncio.to_thread(stage)
            self.metrics.passed("write", time.monotonic() - began, images=len(tickets))
            self.deliveries.append(Delivery(tickets, part))
            writing.clear()
            self._notify()

        while True:
            await self._until(lambda: self.board.finished() or is_due())
            batches, finished = self.board.finished(), []
            for batch in batches:
                for ticket, outcome in zip(
                    batch.tickets, pickle.loads(_pickled_outcomes(batch)), strict=True
                ):
                    if outcome.frames or outcome.unopened:  # the driver may make new jobs of it
                        self.deliveries.append(Delivery([ticket], pickle.dumps([outcome])))
                    else:
                        tickets.append(ticket)
                        finished.append((self.board.jobs[ticket], outcome))
            if any(outcome.pictures for _, outcome in finished):
                await asyncio.to_thread(recorder.add, finished)
            else:
                recorder.add(finished)
            self._acknowledge(batches)
            if is_due():
                await self._until(lambda: not writing)
                writing.append(tickets)
                self._spawn(write(tickets, recorder.take()))
                tickets = []


def dismiss(actor: Any) -> None:
    if ray.is_initialized():  # or this would start a Ray, with its own defaults
        ray.kill(actor)


def _pickled_outcomes(batch: Batch) -> bytes:
    return pickle.dumps([Outcome(error=batch.error)]) if batch.error else batch.exports[-1]

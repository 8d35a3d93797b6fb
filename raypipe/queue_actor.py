"""The Ray actors: one queue, and the pools that it starts, feeds and replaces.

The queue handles only references, and imports nothing heavy, so that it starts at once.
"""

import asyncio
from functools import partial
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from raypipe.errors import RunError
from raypipe.scheduling import Batch, Board

MAX_FAILED_STARTS = 5


class Layout(NamedTuple):
    actors: tuple[int, ...]
    """For each pool."""
    reads: tuple[tuple[int, ...], ...]
    """For each pool, the earlier pools whose records it needs."""
    reserved_cores: float
    """By each actor."""
    batch_size: int
    timeout_s: float


class StageActor:
    def start(self, recipe: Any, pool: int) -> None:
        """Ray resolves `recipe` in place, so the model's arrays stay in the object store."""
        self.worker = recipe.worker(pool)

    @ray.method(num_returns=2)
    def process(self, notes: list[Any], *exports: Any) -> tuple[list[Any], Any]:
        return self.worker.process(notes, exports)


class QueueActor:
    """Its actors and their records end with it. The client then gives their jobs to a new queue."""

    def __init__(self, layout: Layout, recipe: list[ray.ObjectRef]) -> None:
        self.layout = layout
        (self.recipe,) = recipe  # in a list, or Ray would resolve it here
        self.board = Board(layout.actors, layout.batch_size)
        self.changed = asyncio.Condition()
        self.broken: str | None = None
        # Rank by rank, so that on a small cluster every pool has an actor before any has two.
        self.servers = [
            asyncio.ensure_future(self._serve(pool))
            for rank in range(max(layout.actors))
            for pool, actors in enumerate(layout.actors)
            if rank < actors
        ]

    async def exchange(
        self, jobs: dict[int, Any], acknowledged: list[int], wait_s: float
    ) -> list[Batch] | str:
        """Take jobs and return finished batches, waiting a while for one; or say why no work can be done."""
        async with self.changed:
            self.board.acknowledge(acknowledged)
            self.board.put(jobs)
            self.changed.notify_all()
        try:
            async with asyncio.timeout(wait_s), self.changed:
                await self.changed.wait_for(lambda: self.broken or self.board.finished())
        except TimeoutError:
            pass
        return self.broken or self.board.finished()

    async def _serve(self, pool: int) -> None:
        """Keep one place in a pool filled and busy."""
        try:
            while True:
                actor = await self._start(pool)
                while await self._run_batch(actor, pool):
                    pass
                ray.kill(actor)
        except Exception as error:
            async with self.changed:
                self.broken = str(error)
                self.changed.notify_all()

    async def _start(self, pool: int) -> Any:
        for _ in range(MAX_FAILED_STARTS):
            actor: Any = ray.remote(StageActor).options(num_cpus=self.layout.reserved_cores).remote()
            try:
                await actor.start.remote(self.recipe, pool)
            except RayTaskError as error:
                raise RunError(f"a worker cannot start: {error.cause!r}") from error
            except RayError:
                ray.kill(actor)
            else:
                return actor
        raise RunError("workers die as they start; is there enough memory?")

    async def _run_batch(self, actor: Any, pool: int) -> bool:
        """Return whether the actor is still good."""
        async with self.changed:
            batch = await self.changed.wait_for(partial(self.board.take, pool))
            self.changed.notify_all()
        assert batch is not None
        reads = self.layout.reads
        notes, export = actor.process.remote(
            batch.notes, *(batch.exports[earlier] for earlier in reads[pool])
        )
        good = False
        try:
            self.board.advance(batch, await asyncio.wait_for(notes, self.layout.timeout_s), export)
        except TimeoutError:
            self.board.fail(
                batch, f"the image hung its worker for over {self.layout.timeout_s:g} s", hung=True
            )
        except RayError as error:
            self.board.fail(batch, f"the image crashed its worker ({type(error).__name__})", hung=False)
        else:
            good = True
            for earlier in set(range(pool)).difference(*reads[pool + 1 :]):
                batch.exports[earlier] = None  # frees it in the object store
        async with self.changed:
            self.changed.notify_all()
        return good

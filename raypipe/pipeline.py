"""Many images through the stages, on pools of Ray actors."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields
from operator import length_hint
from typing import Any, Self

import numpy as np
import ray

from raypipe.actors.pools import pools_for
from raypipe.actors.stage import Stage
from raypipe.cluster import is_local, ray_session
from raypipe.dispatcher import Dispatcher, Limits
from raypipe.errors import describe
from raypipe.extraction import ImageLike, ModelLike, Result, as_model
from raypipe.jobs import Job, Outcome
from raypipe.metrics import stage_name
from raypipe.orders import Layout
from raypipe.pixels import ImageError, as_pixels
from raypipe.preflight import Preflight
from raypipe.queue_client import QueueClient, fill
from raypipe.recorder import Destination
from raypipe.reservations import OwnCores, ReservedCores
from raypipe.schemas.results import FINDINGS
from raypipe.schemas.settings import Settings
from raypipe.shards import ActorShard, Shard
from raypipe.storage import absolute
from raypipe.worker import Recipe


@dataclass(frozen=True)
class Execution:
    """How the work is spread. None of it changes a result."""

    workers: int | None = None
    """A fixed number of actors in each pool. By default the pools grow and shrink with their backlog."""
    min_workers: int | None = None
    """Cores to hold even when idle. By default one of a local Ray, and none of a cluster."""
    max_workers: int | None = None
    """The most cores to hold, and so the most actors in a pool."""
    idle_s: float = 30
    """A core or an actor is given up when it has not been needed for this long."""
    address: str | None = None
    """A running Ray cluster to use, in place of an embedded one."""
    fused: bool = True
    """Whether each actor runs all the stages, rather than each stage having its own pool."""
    batch_size: int = 16
    """The most images in one call to an actor."""
    timeout_s: float = 120
    """An actor that takes longer over one call counts as hung."""

    def __post_init__(self) -> None:
        for name in ("workers", "max_workers", "idle_s", "batch_size", "timeout_s"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be positive, not {value}")
        if self.workers and (self.min_workers is not None or self.max_workers):
            raise ValueError("give either a fixed number of workers, or a minimum and a maximum")
        if not 0 <= (self.min_workers or 0) <= (self.max_workers or math.inf):
            raise ValueError(f"min_workers must be between 0 and max_workers, not {self.min_workers}")


def configure(
    model: ModelLike,
    *,
    pools: Iterable[Sequence[type[Stage]]] | None = None,
    tables: tuple[str, ...] = tuple(FINDINGS),
    pictures: tuple[str, ...] = (),
    **options: Any,
) -> tuple[Recipe, Execution]:
    """`options` are the fields of `Execution` and of `Settings`."""
    execution = Execution(
        **{field.name: options.pop(field.name) for field in fields(Execution) if field.name in options}
    )
    settings, loaded = Settings(**options), as_model(model)
    stages = tuple(map(tuple, pools or pools_for(settings, loaded)))
    stages = (sum(stages, ()),) if execution.fused else stages
    tables += ("measurements",) * settings.measure
    return Recipe(stages, loaded, settings, tables, pictures), execution


@contextmanager
def open_queue(
    recipe: Recipe,
    execution: Execution,
    inputs: Sequence[str] = (),
    destination: Destination | None = None,
    local_host: type[Shard] = ActorShard,
) -> Iterator[QueueClient]:
    """Ray, a queue and its pools, for the length of the block.

    Each node must be able to read the `inputs`. With a `destination`, shards write the outcomes there.
    `local_host` says where the shards of a local Ray run.
    """
    least = execution.workers or execution.min_workers
    if local := is_local(execution.address):
        recipe.compile_kernels()  # once here, not in all the actors side by side
    with ray_session(execution.address, least):
        layout = Layout(
            tuple(stage_name(pool[0]) for pool in recipe.pools),
            tuple(route.reads for route in recipe.routes()),
            len(recipe.pools) > 1 and not execution.workers,
            execution.batch_size,
            execution.timeout_s,
            execution.idle_s,
        )
        shared, most = ray.put(recipe), execution.workers or execution.max_workers or math.inf
        if local:
            own, least = OwnCores(), 1 if least is None else least
            limits = Limits(least, min(most, max(least, own.existing())))
            dispatcher = Dispatcher(layout, limits, shared, own, None, destination, local_host)
        else:
            limits, preflight = Limits(least or 0, most), Preflight(shared, inputs, destination)
            dispatcher = Dispatcher(layout, limits, shared, ReservedCores(), preflight, destination)
        with closing(QueueClient(dispatcher)) as queue:
            yield queue


class Pipeline:
    """A context manager that holds Ray and the actors, and maps images to results.

        with raypipe.Pipeline() as pipeline:
            for result in pipeline.map(paths):
                ...

    `model` is a file from `raypipe train`. `pools` replaces the stages. The other keywords are the
    fields of `Execution` and of `Settings`.
    """

    def __init__(
        self,
        *,
        model: ModelLike = None,
        pools: Iterable[Sequence[type[Stage]]] | None = None,
        **options: Any,
    ) -> None:
        self._recipe, self._execution = configure(model, pools=pools, **options)
        self._stack = ExitStack()
        self._queue: QueueClient | None = None

    def __enter__(self) -> Self:
        self._queue = self._stack.enter_context(open_queue(self._recipe, self._execution))
        return self

    def __exit__(self, *exception: object) -> None:
        self._queue = None
        self._stack.close()

    def map(self, images: Iterable[ImageLike | tuple[str | os.PathLike[str], int]]) -> Iterator[Result]:
        """Yield a result for each path, URL, (path, frame) or array, in order. `images` may be endless.

        An image that cannot be processed gives a result with an `error`, and the others go on. `images` is
        read ahead on this thread, so it must not wait for a result: a live feed is for `stream`.
        """
        one_array = isinstance(images, np.ndarray) and (
            images.ndim == 2 or images.ndim == 3 and images.shape[2] <= 4
        )
        if one_array or isinstance(images, str | os.PathLike):
            raise TypeError("map takes several images: put a single one in a list")
        futures: deque[Future[Outcome]] = deque()
        remaining, exhausted = iter(images), False

        def has_room() -> bool:
            return not exhausted and queue.has_room and len(futures) < 3 * queue.window

        def submit_next() -> None:
            nonlocal exhausted
            try:
                futures.append(_submit(queue, next(remaining)))
            except StopIteration:
                exhausted = True

        while futures or not exhausted:
            if self._queue is None:
                raise RuntimeError("a Pipeline works only inside its `with` block")
            queue: QueueClient = self._queue
            wait_s = fill(has_room, submit_next)
            queue.expect(length_hint(remaining), ends=length_hint(remaining, -1) >= 0)
            queue.pump(0 if futures and futures[0].done() or exhausted and not futures else wait_s)
            while futures and futures[0].done():
                outcome = futures.popleft().result()
                measure = self._recipe.settings.measure
                yield Result.failed(outcome.error, measure) if outcome.error else Result.of(outcome.tables)


def _submit(queue: QueueClient, image: Any) -> Future[Outcome]:
    image, frame = image if isinstance(image, tuple) else (image, None)
    if isinstance(image, str | os.PathLike):
        return queue.submit(Job(absolute(os.fspath(image)), frame))
    try:
        return queue.submit(Job(as_pixels(np.asarray(image))))
    except ImageError as error:
        refused: Future[Outcome] = Future()
        refused.set_result(Outcome(error=describe(error)))
        return refused

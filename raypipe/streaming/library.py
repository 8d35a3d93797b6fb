"""`raypipe.stream`: opens the sources, the results folder and the queue, and joins them up."""

import math
import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import ray

from raypipe import storage
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.actors.tracking.centerlines import Sight
from raypipe.actors.tracking.tracker import Tracker
from raypipe.cluster import ray_session
from raypipe.extraction import ModelLike, Result, as_model
from raypipe.jobs import Job
from raypipe.manifest import new_manifest
from raypipe.pipeline import Execution, configure, open_queue
from raypipe.queue_client import QueueClient
from raypipe.results_folder import ResultsFolder, open_results
from raypipe.schemas.streams import DETAILS, stream_tables
from raypipe.shards import DriverShard
from raypipe.streaming.cameras import Camera, Source, SourceLike, as_sources
from raypipe.streaming.feeds import Feed, Past
from raypipe.streaming.frames import Frame
from raypipe.streaming.history import recall
from raypipe.streaming.lanes import WAIT_S, Lane, follow
from raypipe.streaming.overlays import Overlays
from raypipe.streaming.recording import PART_BYTES, Recording
from raypipe.worker import Recipe

WORKERS_PER_SOURCE = 4
STRAGGLERS_S = 5.0  # that the other actors are waited for, once one is ready
HANG_UP_S = 1.0


def stream(
    *sources: SourceLike,
    out: str | os.PathLike[str] | None = None,
    tables: Sequence[str] = DETAILS,
    overlays: bool = False,
    duration_s: float | None = None,
    stall_s: float = 5.0,
    input_options: Mapping[str, str] | None = None,
    model: ModelLike = None,
    **options: Any,
) -> Generator[Frame]:
    """Yield the result of each frame, in order for each source, until all have ended or `duration_s` is up.

    A source is a video file, a device, an RTSP or HTTP URL, a `Camera`, or an iterable of (seconds, array),
    which is processed whole. With `out`, the `tables` are also written there, and with `overlays` a video.
    A feed that is silent for `stall_s` is reconnected, and `input_options` are ffmpeg's. The other
    keywords are those of `Pipeline`. Ray runs until the iterator ends or is closed.
    """
    for name, seconds in (("duration_s", duration_s), ("stall_s", stall_s)):
        if seconds is not None and not 0 < seconds < 1e9:
            raise ValueError(f"{name} must be positive, not {seconds}")
    if unknown := set(tables).difference(["images", *DETAILS]):
        raise ValueError(f"there is no table {min(unknown)!r}; choose from images, {', '.join(DETAILS)}")
    if overlays and out is None:
        raise ValueError("overlays need a results folder")
    if options.get("measure"):
        raise ValueError("measurements are made on photographs, not on streams")
    opened = as_sources(_spread(sources), stall_s, input_options or {})
    if any(source.live for source in opened):
        options.setdefault("batch_size", 1)  # or a frame would wait for the others of its batch
    recipe, execution = configure(as_model(model, None if out is None else os.fspath(out)), **options)

    def frames() -> Generator[Frame]:
        with ExitStack() as stack:
            pasts, sinks = {}, list[Overlays | Recording]()
            if out is not None:
                folder = stack.enter_context(_open_folder(os.fspath(out), opened, recipe, tables))
                pasts = recall(folder, opened)
            queue = stack.enter_context(_warm_queue(recipe, execution, len(opened)))
            if out is not None:
                kinds = [Overlays] * overlays + [Recording]
                sinks = [stack.enter_context(closing(kind(folder))) for kind in kinds]
            lanes = []
            for source in opened:
                past, tracker = pasts.get(source.name) or (Past(), Tracker())
                lanes.append(Lane(Feed(source, past, queue.wake), tracker, queue, recipe.settings))
            stack.enter_context(_running([lane.feed for lane in lanes]))
            for frame in follow(lanes, queue, duration_s or math.inf):
                for sink in sinks:
                    sink.add(frame)
                yield frame

    return frames()


def _spread(sources: Sequence[SourceLike]) -> Iterator[SourceLike]:
    """A list of sources serves as well as several arguments."""
    for source in sources:
        several = (
            isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike | Camera)
        )
        yield from source if several else [source]  # type: ignore[misc]


def _open_folder(
    out: str, sources: list[Source], recipe: Recipe, tables: Sequence[str]
) -> AbstractContextManager[ResultsFolder]:
    schemas = stream_tables(tables)
    folders = [source.name.rpartition("/")[0] or "/" for source in sources if source.name.startswith("/")]
    root = os.path.commonpath(folders).rstrip("/") if folders else ""
    manifest = new_manifest(recipe.model, recipe.settings, schemas, root)
    return open_results(storage.absolute(out), manifest, schemas, PART_BYTES)


@contextmanager
def _warm_queue(recipe: Recipe, execution: Execution, sources: int) -> Iterator[QueueClient]:
    """A live source has no backlog for the pools to grow on, so actors are held, and are ready beforehand."""
    recipe.compile_kernels()
    least = execution.workers or execution.min_workers
    with ray_session(execution.address, least):
        if not least:
            cores = max(1, int(ray.cluster_resources().get("CPU", 0)))
            least = min(cores, WORKERS_PER_SOURCE * sources, execution.max_workers or cores)
            execution = replace(execution, min_workers=least)
        with open_queue(recipe, execution, local_host=DriverShard) as queue:
            pixels = render((128, 128), [Vessel(arc((64, 64), turn, 160), 4) for turn in (20, 100)]).astype(
                np.uint8
            )
            rehearsal = queue.submit(Job(pixels))
            while not rehearsal.done():
                queue.pump(WAIT_S)
            if not rehearsal.result().error:
                result = Result.of(rehearsal.result().tables)
                Tracker()(0, 0, Sight(pixels, result.summary, result.points))
            deadline = time.monotonic() + STRAGGLERS_S
            while execution.fused and queue.workers < least and time.monotonic() < deadline:
                queue.pump(0.05)
            yield queue


@contextmanager
def _running(feeds: list[Feed]) -> Iterator[None]:
    for feed in feeds:
        feed.start()
    try:
        yield
    finally:
        for feed in feeds:
            feed.stop()
        deadline = time.monotonic() + HANG_UP_S
        for feed in feeds:
            feed.join(max(deadline - time.monotonic(), 0))

"""What one actor does with a batch: decode if it is the first, run its stages, finish if it is the last."""

import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import ray

from raypipe.actors.pools import STAGES, compile_kernels, compile_once, run_stages
from raypipe.actors.stage import Records, Stage
from raypipe.decoding import Decoded, SeveralFrames, decode
from raypipe.drawing import draw_mask, draw_overlay
from raypipe.errors import describe
from raypipe.exports import Export
from raypipe.jobs import Job, Outcome
from raypipe.metrics import stage_name
from raypipe.routing import Route, routes
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import first_records
from raypipe.schemas.results import findings
from raypipe.schemas.settings import Settings
from raypipe.sources import Unopened, open_source, read_ahead

# The first pool ends a batch early at either limit, so that the records in flight fit in the object store.
MAX_BATCH_S = 1.0
MAX_BATCH_BYTES = 180_000_000

Observe = Callable[[str, float, bool], None]
"""Is told of each step for each image: its name, its seconds, and whether it failed."""


@dataclass(frozen=True)
class Recipe:
    """All that workers are made from. One copy is put in the object store."""

    pools: tuple[tuple[type[Stage], ...], ...]
    model: Model
    settings: Settings
    tables: tuple[str, ...]
    pictures: tuple[str, ...]

    def routes(self) -> list[Route]:
        drawn = ["photograph"] if "overlay" in self.pictures else []
        return routes(self.pools, [*findings(self.settings.measure), *drawn])

    @property
    def uses_kernels(self) -> bool:
        return any(stage in STAGES for pool in self.pools for stage in pool)

    def compile_kernels(self) -> None:
        """Unless this machine has done so before."""
        if self.uses_kernels:
            compile_once(self.model, self.settings)

    def worker(self, pool: int, observe: Observe = lambda *_: None) -> Worker:
        return Worker(self, pool, observe)


class Worker:
    """Between pools, an image's note is a dict of its `Outcome`'s small fields."""

    def __init__(self, recipe: Recipe, pool: int, observe: Observe) -> None:
        cv2.setNumThreads(1)
        pa.set_cpu_count(1)
        self.recipe, self.observe = recipe, observe
        self.names = [stage_name(stage) for stage in recipe.pools[pool]]
        self.stages = [stage(recipe.model, recipe.settings) for stage in recipe.pools[pool]]
        self.exports = recipe.routes()[pool].exports
        self.first, self.last = pool == 0, pool == len(recipe.pools) - 1
        self.reach = 1
        """How many of a batch's images it expects to get through."""
        if self.first and self.last and recipe.uses_kernels:  # load them now, not while a live frame waits
            compile_kernels(recipe.model, recipe.settings)

    def process(self, notes: list[Any], earlier: Sequence[list[Records]]) -> tuple[list[Any], Any]:
        """The first pool's notes are jobs. Return the new notes, and the records or else the outcomes."""
        deadline, size = time.monotonic() + MAX_BATCH_S, 0
        new_notes, made = [], []
        if self.first:
            notes = [job._replace(source=read_ahead(job.source)) for job in notes[: self.reach]] + notes[
                self.reach :
            ]
        for index, note in enumerate(notes):
            records = {name: record for export in earlier for name, record in export[index].items()}
            note, product = self._process_image(note, records)
            new_notes.append(note)
            made.append(product)
            if self.first:
                size += 0 if self.last else sum(record.nbytes for record in product.values())
                if size > MAX_BATCH_BYTES or time.monotonic() > deadline:
                    self.reach = len(made)
                    break
                self.reach = max(self.reach, len(made) + 1)
        if self.last:  # as plain bytes, so that results which a caller keeps do not pin the object store
            return new_notes, pickle.dumps(
                [Outcome(**n, **p) for n, p in zip(new_notes, made, strict=True)], 5
            )
        return new_notes, Export(made)

    def _process_image(self, note: Any, records: Records) -> tuple[dict[str, Any], dict[str, Any]]:
        job, stages = note, self.stages
        if not self.first and "error" in note:
            return note, {}
        try:
            if self.first:
                decoded = self._timed("read", _decode, job)
                note = {"spacing_mm": decoded.spacing_mm}
                spacing = (job.pixel_size_um / 1000,) * 2 if job.pixel_size_um else decoded.spacing_mm
                records = first_records(decoded.pixels, spacing)
                if job.settings:
                    stages = [type(stage)(stage.model, job.settings) for stage in stages]
            for name, stage in zip(self.names, stages, strict=True):
                records = self._timed(name, run_stages, [stage], records)
            return note, self._finish(records) if self.last else {
                name: records[name] for name in self.exports
            }
        except SeveralFrames as error:
            return {"error": describe(error), "frames": error.frames}, {}
        except Exception as error:
            return {"error": describe(error), "unopened": isinstance(error, Unopened)}, {}

    def _timed(self, name: str, step: Callable[..., Any], *arguments: Any) -> Any:
        began = time.monotonic()
        try:
            value = step(*arguments)
        except Exception as error:
            self.observe(name, time.monotonic() - began, not isinstance(error, SeveralFrames))
            raise
        self.observe(name, time.monotonic() - began, False)
        return value

    def _finish(self, records: Records) -> dict[str, Any]:
        return {
            "tables": {name: records[name] for name in self.recipe.tables},
            "pictures": {kind: self._timed(kind, _png, kind, records) for kind in self.recipe.pictures},
        }


def _decode(job: Job) -> Decoded:
    source = ray.get(job.source) if isinstance(job.source, ray.ObjectRef) else job.source
    if isinstance(source, np.ndarray):
        return Decoded(source)
    with open_source(source) as file:
        return decode(file, job.frame)


def _png(kind: str, records: Records) -> bytes:
    if kind == "overlay":
        overlay = draw_overlay(records["photograph"]["pixels"], records["points"], records["junctions"])
        picture = cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR)
    else:
        (summary,) = records["summary"].to_pylist()
        picture = draw_mask((summary["rows"], summary["columns"]), records["points"])
    return cv2.imencode(".png", picture)[1].tobytes()

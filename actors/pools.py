"""The stages in order, grouped into the five pools of actors."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from raypipe.actors.field.stage import FieldStage
from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.kernels import is_cached, mark_cached
from raypipe.actors.learned_filter.stage import CellStage, LearnedFilterStage
from raypipe.actors.lrv.stage import LrvStage
from raypipe.actors.matched_filter.stage import MatchedFilterStage
from raypipe.actors.measurement.stage import MeasurementStage
from raypipe.actors.methods.stages import published_pools
from raypipe.actors.ridge.stage import RidgeStage
from raypipe.actors.screening.stage import ScreenedGeometryStage, ScreenedStage
from raypipe.actors.seeds.stage import PeakSeedStage, SeedStage
from raypipe.actors.stage import Records, Stage
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.actors.thinning import thin
from raypipe.actors.tracing.stage import TracingStage
from raypipe.actors.verifier.stage import VerifierStage
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import first_records
from raypipe.schemas.settings import Settings

POOLS: dict[str, tuple[type[Stage], ...]] = {
    "field": (FieldStage, CellStage),
    "filter": (LearnedFilterStage,),
    "tracing": (PeakSeedStage, TracingStage),
    "lrv": (LrvStage,),
    "ridge": (RidgeStage, VerifierStage, GeometryStage),
}
STAGES = [stage for pool in POOLS.values() for stage in pool]
_SCREENED_POOLS = (FieldStage, SeedStage), (MatchedFilterStage,), (ScreenedStage, ScreenedGeometryStage)


def pools_for(settings: Settings, model: Model) -> list[tuple[type[Stage], ...]]:
    if settings.method != "verifier":
        pools = published_pools(settings.method)
    else:
        pools = list(_SCREENED_POOLS if model.is_screened else POOLS.values())
    return [*pools[:-1], (*pools[-1], MeasurementStage)] if settings.measure else pools


def stages_for(model: Model, settings: Settings, field: type[Stage] = FieldStage) -> list[Stage]:
    """`field` makes the working image."""
    kinds = [field if kind is FieldStage else kind for pool in pools_for(settings, model) for kind in pool]
    return [kind(model, settings) for kind in kinds]


def run_stages(stages: Iterable[Stage], records: Records) -> Records:
    """The given records, and those that the stages make from them."""
    records = dict(records)
    for stage in stages:
        records |= stage({name: records[name] for name in stage.needs})
    return records


def records_until(
    last: str, pixels: np.ndarray, model: Model, settings: Settings, field: type[Stage] = FieldStage
) -> Records:
    """Run the method's stages until the record `last` is made."""
    records = first_records(pixels)
    for stage in stages_for(model, settings, field):
        if last not in records:
            records = run_stages([stage], records)
    return records


def kernel_set(model: Model, settings: Settings) -> str:
    """Runs with the same name here use the same kernels."""
    marks = "-screened" * model.is_screened + "-searched" * (settings.steered is False)
    return settings.method + marks + "-measured" * settings.measure


def compile_kernels(model: Model, settings: Settings) -> None:
    """Compile the kernels, or load them from the cache, by processing two crossing vessels."""
    image = render((64, 64), [Vessel(arc((32, 32), degrees, 80), 4) for degrees in (20, 100)])
    stages = stages_for(model, replace(settings, scale=None, polarity="auto", threshold=None))
    for dtype in (np.uint8, np.uint16):
        run_stages(stages, first_records(image.astype(dtype)))
    thin(image > 0)  # training and evaluation thin labels, whatever the method
    mark_cached(kernel_set(model, settings))


def compile_once(model: Model, *settings: Settings) -> None:
    """Before work is spread, so that the processes do not all compile side by side."""
    if missing := [each for each in settings if not is_cached(kernel_set(model, each))]:
        message = "Compiling the numerical kernels for this machine. This happens once, in under a minute."
        logging.getLogger("raypipe").warning(message)
        for each in missing:
            compile_kernels(model, each)

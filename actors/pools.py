"""The stages in order, grouped into the five pools of actors."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from raypipe.actors.field.stage import FieldStage
from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.kernels import mark_cached
from raypipe.actors.lrv.stage import LrvStage
from raypipe.actors.matched_filter.stage import MatchedFilterStage
from raypipe.actors.ridge.stage import RidgeStage
from raypipe.actors.screening.stage import ScreeningStage
from raypipe.actors.seeds.stage import SeedStage
from raypipe.actors.stage import Records, Stage
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.actors.tracing.stage import TracingStage
from raypipe.actors.verifier.stage import VerifierStage
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.settings import Settings

POOLS: dict[str, tuple[type[Stage], ...]] = {
    "seeds": (FieldStage, SeedStage),
    "matched_filter": (MatchedFilterStage,),
    "tracing": (TracingStage, ScreeningStage),
    "lrv": (LrvStage,),
    "ridge": (RidgeStage, VerifierStage, GeometryStage),
}
STAGES = [stage for pool in POOLS.values() for stage in pool]


def run_stages(stages: Iterable[Stage], records: Records) -> dict[str, pa.Table]:
    """The given records, and those that the stages make from them."""
    records = dict(records)
    for stage in stages:
        records |= stage({name: records[name] for name in stage.needs})
    return records


def compile_kernels(model: Model) -> None:
    """Compile every kernel, or load it from the cache, by running two crossing vessels through the stages."""
    image = render((64, 64), [Vessel(arc((32, 32), degrees, 80), 4) for degrees in (20, 100)])
    for dtype in (np.uint8, np.uint16):
        stages = [stage(model, Settings()) for stage in STAGES]
        run_stages(stages, {"photograph": pack_photograph(image.astype(dtype))})
    mark_cached()

import pyarrow as pa

from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.stage import Records, Stage
from raypipe.actors.tracing.tracer import trace
from raypipe.schemas.packing import unpack


class TracingStage(Stage):
    needs = ("seeds", "response")
    makes = ("candidates",)

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        return {"candidates": trace(unpack(records["seeds"], "pixels"), maps_of(records["response"])).pack()}

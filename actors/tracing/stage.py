import pyarrow as pa

from raypipe.actors.matched_filter.filtering import Response
from raypipe.actors.stage import Records, Stage
from raypipe.actors.tracing.tracer import trace
from raypipe.schemas.packing import unpack


class TracingStage(Stage):
    needs = ("seeds", "response")
    makes = ("candidates",)

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        maps = Response(*(unpack(records["response"], name) for name in Response._fields))
        return {"candidates": trace(unpack(records["seeds"], "pixels"), maps).pack()}

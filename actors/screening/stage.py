import pyarrow as pa

from raypipe.actors.matched_filter.filtering import Response
from raypipe.actors.screening.screen import gather_evidence, keep_likely
from raypipe.actors.stage import Records, Stage
from raypipe.actors.trace_network import Evidence, apply, judge
from raypipe.actors.traces import Traces
from raypipe.schemas.packing import unpack


class ScreeningStage(Stage):
    needs = ("working", "response", "candidates")
    makes = ("traces",)

    @staticmethod
    def evidence(records: Records, traces: Traces) -> Evidence:
        return gather_evidence(
            traces, unpack(records["working"], "green"), unpack(records["working"], "setting")
        )

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        traces = Traces.unpack(records["candidates"])
        apply(judge(self.model.part("screen"), self.evidence(records, traces)), traces)
        maps = Response(*(unpack(records["response"], name) for name in Response._fields))
        return {"traces": keep_likely(traces, maps).pack()}

import pyarrow as pa

from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.screening.screen import gather_evidence, keep_likely
from raypipe.actors.stage import Records, Stage
from raypipe.actors.trace_network import apply, judge
from raypipe.actors.traces import Traces


class ScreeningStage(Stage):
    needs = ("working", "response", "candidates")
    makes = ("traces",)

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        traces = Traces.unpack(records["candidates"])
        apply(judge(self.model.part("screen"), gather_evidence(traces, records)), traces)
        return {"traces": keep_likely(traces, maps_of(records["response"])).pack()}

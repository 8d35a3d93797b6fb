from raypipe.actors.stage import Records, Stage
from raypipe.actors.trace_network import apply, judge
from raypipe.actors.traces import LRV, RIDGE_DISTANCE, Traces
from raypipe.actors.verifier.calibration import recalibrate
from raypipe.actors.verifier.evidence import gather_evidence


class VerifierStage(Stage):
    needs = ("traces", "lrv", "ridge")
    makes = ("verified",)

    def __call__(self, records: Records) -> Records:
        traces = Traces.unpack(records["traces"])
        apply(judge(self.model.part("verifier"), gather_evidence(traces, records)), traces)
        if review := self.model.part("review"):
            recalibrate(traces, review["shift"])
        traces.points[:, LRV] = records["lrv"]["lrv"]
        traces.points[:, RIDGE_DISTANCE] = records["ridge"]["distance"]
        return {"verified": traces.pack()}

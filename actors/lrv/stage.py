import pyarrow as pa

from raypipe.actors.lrv.likelihood import likelihood_ratio
from raypipe.actors.lrv.measures import six_measures
from raypipe.actors.sections import cross_sections
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import Traces
from raypipe.schemas.packing import pack, unpack
from raypipe.schemas.records import LRV, SECTIONS


class LrvStage(Stage):
    needs = ("working", "traces")
    makes = ("sections", "lrv")

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        traces = Traces.unpack(records["traces"])
        sections = cross_sections(unpack(records["working"], "green"), traces.points)
        measures = six_measures(traces, sections)
        ratio = likelihood_ratio(measures, self.model.part("lrv"))
        return {"sections": pack(SECTIONS, sections=sections), "lrv": pack(LRV, measures=measures, lrv=ratio)}

import numpy as np

from raypipe.actors.lrv.likelihood import likelihood_ratio
from raypipe.actors.lrv.measures import six_measures
from raypipe.actors.matched_filter.along import filter_along
from raypipe.actors.sections import cross_sections
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import Traces
from raypipe.schemas.records import LRV


class LrvStage(Stage):
    needs = ("working", "traces")
    makes = ("lrv",)

    def __call__(self, records: Records) -> Records:
        sections, measures = measure_traces(records)
        ratio = likelihood_ratio(measures, self.model.part("lrv"))
        return {"lrv": LRV(sections=sections, measures=measures, lrv=ratio)}


def measure_traces(records: Records) -> tuple[np.ndarray, np.ndarray]:
    """The cross-sections, and the six measures."""
    traces = Traces.unpack(records["traces"])
    sections = cross_sections(records["working"]["green"], traces.points)
    filter_along(traces, sections)
    return sections, six_measures(traces, sections)

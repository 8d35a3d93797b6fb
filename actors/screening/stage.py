from raypipe.actors.geometry.graph import Graph, build_graph
from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.lrv.likelihood import likelihood_ratio
from raypipe.actors.lrv.measures import six_measures
from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.ridge.descriptor import describe
from raypipe.actors.ridge.gaussians import ridge_distance
from raypipe.actors.ridge.radius import RADII
from raypipe.actors.screening.evidence import Measured, verifier_evidence
from raypipe.actors.screening.screen import keep_likely, over_trace, screen_evidence
from raypipe.actors.sections import cross_sections
from raypipe.actors.stage import Records, Stage
from raypipe.actors.trace_network import apply, judge
from raypipe.actors.traces import LRV, RIDGE_DISTANCE, Traces


class ScreenedStage(Stage):
    needs = ("working", "seeds", "scale_space", "response")
    makes = ("verified",)

    def __call__(self, records: Records) -> Records:
        green, setting = (records["working"][name] for name in ("green", "setting"))
        maps = maps_of(records["response"])
        traces = over_trace(records["seeds"]["pixels"], maps)
        apply(judge(self.model.part("screen"), screen_evidence(traces, green, setting)), traces)
        traces = keep_likely(traces, maps)

        points = traces.points
        sections = cross_sections(green, points)
        measures = six_measures(traces, sections)
        indices, descriptors = describe(records["scale_space"]["levels"], points)
        points[:, LRV] = likelihood_ratio(measures, self.model.part("lrv"))
        points[:, RIDGE_DISTANCE] = ridge_distance(indices, descriptors, self.model.part("ridge"))
        measured = Measured(sections, measures, RADII[indices], descriptors[:, -1])
        apply(
            judge(self.model.part("verifier"), verifier_evidence(traces, measured, green.shape, setting)),
            traces,
        )
        return {"verified": traces.pack()}


class ScreenedGeometryStage(GeometryStage):
    """A results folder that such a model began must go on with the same graphs."""

    def graph_of(self, traces: Traces, shape: tuple[int, int]) -> Graph:
        return build_graph(traces, shape)

from raypipe.actors.field.stage import frame_of
from raypipe.actors.geometry.centering import centre_and_measure
from raypipe.actors.geometry.crossings import settle_crossings
from raypipe.actors.geometry.graph import Graph, build_graph, drop_strays
from raypipe.actors.geometry.tabulation import summarise, tabulate
from raypipe.actors.linking import mend
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import SCORE, Traces

_GAP, _REACH = 12.0, 6  # px, as `mend` takes them
_STUB, _SAME_NODE = 5, 3.0  # points and px, as `build_graph` takes them
_FEWEST = 3  # points in a row that must pass the threshold


class GeometryStage(Stage):
    needs = ("green", "field", "verified")
    makes = ("summary", "points", "segments", "junctions")

    def __call__(self, records: Records) -> Records:
        pixels, field = records["green"]["pixels"], records["field"]
        frame = frame_of(field)
        traces, graph = self.connect(Traces.unpack(records["verified"]), (frame.rows, frame.columns))
        learned = self.settings.method == "verifier"
        traces, widths = centre_and_measure(pixels, traces, graph, frame, field["polarity"], learned)
        tables = tabulate(
            traces, widths, graph._replace(junctions=frame.to_photograph(graph.junctions)), pixels.shape
        )
        summary = summarise(pixels.shape, field, widths, tables["segments"], self.credit(traces))
        return tables | {"summary": summary}

    def credit(self, traces: Traces) -> float:
        """The share of their length that counts as a sign of a retina."""
        return 1.0

    def connect(self, traces: Traces, shape: tuple[int, int]) -> tuple[Traces, Graph]:
        """The traces that count as vessels, and their graph."""
        threshold = self.settings.threshold or self.model.arrays["decision/threshold"]
        traces = mend(traces.select(traces.points[:, SCORE] >= threshold, _FEWEST), shape, _GAP, _REACH)
        graph = self.graph_of(traces, shape)
        if review := self.model.part("review"):
            worths = (traces.points[:, SCORE] - threshold) / (1 - threshold)  # 1 for a sure point
            graph = drop_strays(graph, worths, float(review["least_worth"]))
        return traces, graph

    def graph_of(self, traces: Traces, shape: tuple[int, int]) -> Graph:
        return settle_crossings(traces, build_graph(traces, shape, stub=_STUB, same_node=_SAME_NODE))

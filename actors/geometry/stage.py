import pyarrow as pa

from raypipe.actors.field.stage import frame_of
from raypipe.actors.geometry.centering import centre_and_measure
from raypipe.actors.geometry.graph import build_graph
from raypipe.actors.geometry.tabulation import summarise, tabulate
from raypipe.actors.linking import mend
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import SCORE, Traces
from raypipe.schemas.packing import unpack

_GAP, _REACH = 12.0, 6  # px, as `mend` takes them
_FEWEST = 3  # points in a row that must pass the threshold


class GeometryStage(Stage):
    needs = ("photograph", "field", "verified")
    makes = ("summary", "points", "segments", "junctions")

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        pixels, field = unpack(records["photograph"], "pixels"), records["field"]
        frame = frame_of(field)
        traces = Traces.unpack(records["verified"])
        threshold = self.settings.threshold or self.model.arrays["decision/threshold"]
        shape = frame.rows, frame.columns
        traces = mend(traces.select(traces.points[:, SCORE] >= threshold, _FEWEST), shape, _GAP, _REACH)
        graph = build_graph(traces, shape)
        traces, widths = centre_and_measure(pixels, traces, graph, frame, unpack(field, "polarity"))
        tables = tabulate(
            traces, widths, graph._replace(junctions=frame.to_photograph(graph.junctions)), pixels.shape
        )
        return tables | {"summary": summarise(pixels.shape, field, widths, tables["segments"])}

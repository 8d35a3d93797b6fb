from raypipe.actors.learned_filter.maps import HALF_WIDTHS
from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import RESPONSE, SCORE, SIGMA, WIDTH
from raypipe.actors.tracing.tracer import Floors, trace

_FLOORS = Floors(seed=0.2, step=0.05)  # chances, below those that end as vessels


class TracingStage(Stage):
    needs = ("seeds", "response")
    makes = ("traces",)

    def __call__(self, records: Records) -> Records:
        traces = trace(records["seeds"]["pixels"], maps_of(records["response"]), HALF_WIDTHS, _FLOORS)
        points = traces.points
        points[:, SCORE], points[:, WIDTH] = points[:, RESPONSE], 2 * points[:, SIGMA]
        return {"traces": traces.pack()}

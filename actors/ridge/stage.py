import numpy as np

from raypipe.actors.ridge.descriptor import descriptors_at
from raypipe.actors.ridge.gaussians import ridge_distance
from raypipe.actors.ridge.radius import RADII
from raypipe.actors.scale_space import blur_in_turn
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import WIDTH
from raypipe.schemas.records import RIDGE

_RADIUS_SHARE = 0.4  # of the width: a Gaussian profile's deviation
_VARIANCE = 1.0  # px² of smoothing, for every radius


class RidgeStage(Stage):
    needs = ("working", "traces", "lrv")
    makes = ("ridge",)

    def __call__(self, records: Records) -> Records:
        green, points = records["working"]["green"], records["traces"]["points"]
        indices, descriptors = describe_traces(green, points, records["lrv"]["measures"])
        return {"ridge": RIDGE(distance=ridge_distance(indices, descriptors, self.model.part("ridge")))}


def describe_traces(
    green: np.ndarray, points: np.ndarray, measures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's index in `RADII`, and its descriptor. Earlier stages have found its width and response."""
    indices = (points[:, WIDTH] * (_RADIUS_SHARE / RADII[0]) - 0.5).astype(np.int64).clip(0, len(RADII) - 1)
    levels = blur_in_turn(green, [_VARIANCE])
    return indices, descriptors_at(levels, points, np.zeros_like(indices), RADII[indices], measures[:, 0])

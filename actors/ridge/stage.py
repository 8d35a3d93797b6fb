import pyarrow as pa

from raypipe.actors.ridge.descriptor import describe
from raypipe.actors.ridge.gaussians import ridge_distance
from raypipe.actors.ridge.radius import RADII
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import Traces
from raypipe.schemas.packing import pack, unpack
from raypipe.schemas.records import RIDGE


class RidgeStage(Stage):
    needs = ("scale_space", "traces")
    makes = ("ridge",)

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        points = Traces.unpack(records["traces"]).points
        indices, descriptors = describe(unpack(records["scale_space"], "levels"), points)
        distance = ridge_distance(indices, descriptors, self.model.part("ridge"))
        return {"ridge": pack(RIDGE, radius=RADII[indices], curvature=descriptors[:, -1], distance=distance)}

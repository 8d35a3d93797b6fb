import pyarrow as pa

from raypipe.actors.matched_filter.filtering import Response, matched_filter
from raypipe.actors.scale_space import scale_space
from raypipe.actors.stage import Records, Stage
from raypipe.schemas.packing import pack, unpack
from raypipe.schemas.records import RESPONSE, SCALE_SPACE


class MatchedFilterStage(Stage):
    needs = ("working",)
    makes = ("scale_space", "response")

    def __call__(self, records: Records) -> dict[str, pa.Table]:
        levels = scale_space(unpack(records["working"], "green"))
        found = matched_filter(levels, self.settings.tile_size)
        return {
            "scale_space": pack(SCALE_SPACE, levels=levels),
            "response": pack(RESPONSE, **found._asdict()),
        }


def maps_of(response: pa.Table) -> Response:
    return Response(*(unpack(response, name) for name in Response._fields))

from raypipe.actors.matched_filter.filtering import Response, matched_filter
from raypipe.actors.scale_space import scale_space
from raypipe.actors.stage import Records, Stage
from raypipe.schemas.record import Record
from raypipe.schemas.records import RESPONSE, SCALE_SPACE


class MatchedFilterStage(Stage):
    needs = ("working",)
    makes = ("scale_space", "response")

    def __call__(self, records: Records) -> Records:
        levels = scale_space(records["working"]["green"])
        found = matched_filter(levels, self.settings.tile_size)
        return {
            "scale_space": SCALE_SPACE(levels=levels),
            "response": RESPONSE(**found._asdict()),
        }


def maps_of(response: Record) -> Response:
    return response.unpack(Response)

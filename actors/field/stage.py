from raypipe.actors.field.flattening import flatten
from raypipe.actors.field.framing import FOR_LEARNED_FILTER, FOR_MATCHED_FILTER, find_field
from raypipe.actors.field.resampling import GREEN, Frame, resample
from raypipe.actors.sampling import green_of
from raypipe.actors.stage import Records, Stage
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.record import Record
from raypipe.schemas.records import FIELD, WORKING
from raypipe.schemas.settings import Settings


class FieldStage(Stage):
    needs = ("photograph",)
    makes = ("field", "green", "working")

    def __init__(self, model: Model, settings: Settings, zoom: float = 1.0) -> None:
        """Training passes `zoom`, a factor on the scale that is found."""
        super().__init__(model, settings)
        self._zoom = zoom
        learned = settings.method == "verifier" and not model.is_screened
        self._sizes = FOR_LEARNED_FILTER if learned else FOR_MATCHED_FILTER

    def __call__(self, records: Records) -> Records:
        pixels = records["photograph"]["pixels"]
        frame, inside, facts = find_field(pixels, self.settings, self._sizes, self._zoom)
        green = pack_photograph(green_of(pixels))
        flat = flatten(resample(green["pixels"], frame, [GREEN])[0], inside, facts.polarity)
        return {
            "field": FIELD(**frame._asdict(), **facts._asdict()),
            "green": green,  # all that widths need of the photograph, in a third of its bytes
            "working": WORKING(**flat._asdict()),
        }


def frame_of(field: Record) -> Frame:
    return field.unpack(Frame)

"""The papers' own input, in place of the working image. Only a model that was trained on it fits it."""

from raypipe.actors.field.resampling import GREEN, resample
from raypipe.actors.field.stage import FieldStage, frame_of
from raypipe.actors.stage import Records
from raypipe.pixels import as_eight_bits
from raypipe.schemas.records import WORKING

_SPREAD = 8  # grey levels, about the working image's unit, so that the same series of thresholds serve


class PlainGreen(FieldStage):
    """The green channel with no logarithm, no levelling, and the surround left in."""

    def __call__(self, records: Records) -> Records:
        made = super().__call__(records)
        pixels = as_eight_bits(records["photograph"]["pixels"])
        green = resample(pixels, frame_of(made["field"]), [GREEN])[0]
        dark = green if made["field"]["polarity"] == "dark" else 255 - green
        kept = {name: made["working"][name] for name in ("setting", "gain")}
        return made | {"working": WORKING(green=1 + dark / _SPREAD, **kept)}  # 0 would mean outside

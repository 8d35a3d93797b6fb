from raypipe.actors.anatomy.arteries import classify
from raypipe.actors.anatomy.landmarks import find_landmarks
from raypipe.actors.anatomy.thumbnail import make_thumbnail
from raypipe.actors.anatomy.vessels import Vessels, field_of
from raypipe.actors.measurement.columns import points_table, segments_table
from raypipe.actors.measurement.eye import study_eye
from raypipe.actors.measurement.row import measurements_table
from raypipe.actors.measurement.units import pixel_size
from raypipe.actors.stage import Records, Stage


class MeasurementStage(Stage):
    needs = ("photograph", "spacing", "summary", "points", "segments", "junctions")
    makes = ("points", "segments", "measurements")

    def __call__(self, records: Records) -> Records:
        pixels, summary = records["photograph"]["pixels"], records["summary"].to_pylist()[0]
        vessels = Vessels.of(records["points"], records["segments"], records["junctions"])
        thumbnail = make_thumbnail(pixels, field_of(summary), summary["polarity"])
        landmarks = find_landmarks(self.model, thumbnail, vessels)
        artery = None
        if summary["polarity"] == "dark":
            artery = classify(self.model, pixels, vessels, thumbnail.field, landmarks.origin)
        size = pixel_size(records["spacing"], self.settings.pixel_size_um)
        eye = study_eye(summary, thumbnail, vessels, landmarks, artery, size)
        return {
            "points": points_table(eye, records["points"]),
            "segments": segments_table(eye, records["segments"]),
            "measurements": measurements_table(eye),
        }

from raypipe.actors.learned_filter.maps import centerline_maps
from raypipe.actors.seeds.minima import find_seeds, line_minima
from raypipe.actors.stage import Records, Stage
from raypipe.schemas.records import RESPONSE, SEEDS


class SeedStage(Stage):
    needs = ("working",)
    makes = ("seeds",)

    def __call__(self, records: Records) -> Records:
        seeds = find_seeds(records["working"]["green"], self.settings.seed_spacing)
        return {"seeds": SEEDS(pixels=seeds)}


class PeakSeedStage(Stage):
    """It spreads the learned filter's outputs into maps, which take three times the bytes."""

    needs = ("outputs",)
    makes = ("response", "seeds")

    def __call__(self, records: Records) -> Records:
        maps = centerline_maps(records["outputs"]["outputs"])
        seeds = line_minima(maps.response, self.settings.seed_spacing, sign=-1)
        return {"response": RESPONSE(**maps._asdict()), "seeds": SEEDS(pixels=seeds)}

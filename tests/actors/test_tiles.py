import numpy as np
import pytest
from skimage.data import retina

from raypipe.actors.matched_filter.stage import MatchedFilterStage
from raypipe.actors.methods.filters import TiledFilterStage
from raypipe.actors.methods.wu import all_levels, describe_pixels, pixel_distances
from raypipe.actors.ridge.gaussians import ridge_distance
from raypipe.models import load_model
from raypipe.schemas.papers_model import part_of
from raypipe.schemas.settings import Settings


@pytest.mark.parametrize("rows", [40, 250, 1100])
def test_tiles_give_the_ridge_distances_of_the_whole_image(rows):
    random, gaussians = np.random.default_rng(rows), load_model().part(part_of("ridge"))
    green = np.float32(retina()[150 : 150 + rows, 500:660, 1] / 8)
    normals = random.integers(0, 180, green.shape, np.uint8)
    pixels = random.permutation(green.size)[:5000]
    whole = ridge_distance(*describe_pixels(all_levels(green), normals, pixels), gaussians)
    tiled, _ = pixel_distances(green, normals, pixels, gaussians)
    assert np.mean(np.abs(tiled / whole - 1) < 0.01) > 0.995  # float32 rounds differently from another origin


@pytest.mark.parametrize("rows", [32, 250, 1100])
def test_tiles_give_the_matched_filter_of_the_whole_image_to_the_bit(rows):
    records = {"working": {"green": np.float32(retina()[150 : 150 + rows, 500:660, 1] / 8)}}
    whole, tiled = (
        stage(load_model(), Settings(method="lrv"))(records)["response"]
        for stage in (MatchedFilterStage, TiledFilterStage)
    )
    assert whole["response"].any()
    assert all(np.array_equal(whole[name], tiled[name]) for name in whole)

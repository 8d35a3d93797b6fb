import numpy as np
import pytest

from raypipe.actors.pools import run_stages, stages_for
from raypipe.actors.traces import COLUMNS, SCORE, WIDTH, Traces, offsets_of, respace
from raypipe.extraction import as_model
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.settings import Settings


@pytest.fixture(scope="session")
def run():
    """Every record that the stages make of an image; a float image is rounded to 8 bits."""

    def run(image, noise=0.0, model=None, **settings):
        if image.dtype.kind == "f":
            grain = np.random.default_rng(0).normal(0, noise, image.shape)
            image = np.rint(image + grain).clip(0, 255).astype(np.uint8)
        stages = stages_for(as_model(model), Settings(**settings))
        return run_stages(stages, {"photograph": pack_photograph(image)})

    return run


@pytest.fixture(scope="session")
def lines():
    """Traces through the corners of polylines."""

    def lines(*paths, score=1.0):
        points = np.zeros((sum(map(len, paths)), COLUMNS), np.float32)
        points[:, :2], points[:, SCORE], points[:, WIDTH] = np.concatenate(paths), score, 3
        return respace(Traces(offsets_of([len(path) for path in paths]), points))

    return lines

import functools

import cv2
import numpy as np

from raypipe.actors.field.flattening import CELL, Flattened
from raypipe.actors.field.stage import frame_of
from raypipe.actors.learned_filter.convolution import Layer
from raypipe.actors.learned_filter.inputs import gather_inputs
from raypipe.actors.learned_filter.network import apply_network, prepare
from raypipe.actors.stage import Records, Stage
from raypipe.schemas.model import Model
from raypipe.schemas.records import CELLS, OUTPUTS

_BEYOND = np.ones((3, 3), np.uint8)  # the network runs on for a cell or two outside the field


class CellStage(Stage):
    needs = ("photograph", "field", "working")
    makes = ("cells",)

    def __call__(self, records: Records) -> Records:
        working = records["working"].unpack(Flattened)
        inputs = gather_inputs(records["photograph"]["pixels"], frame_of(records["field"]), working)
        wanted = cv2.dilate(
            (working.green[CELL // 2 :: CELL, CELL // 2 :: CELL] != 0).view(np.uint8), _BEYOND
        )
        return {"cells": CELLS(inputs=inputs, wanted=wanted)}


class LearnedFilterStage(Stage):
    needs = ("cells",)
    makes = ("outputs",)

    def __call__(self, records: Records) -> Records:
        inputs, wanted = (records["cells"][name] for name in ("inputs", "wanted"))
        return {"outputs": OUTPUTS(outputs=apply_network(_layers(self.model), inputs, wanted))}


@functools.lru_cache(maxsize=4)
def _layers(model: Model) -> dict[str, Layer]:
    return prepare(model.part("filter"))

"""Five trivial stages for testing what runs stages. As a script, `raypipe run` with them.

An image's first pixel is its number, which comes out as the `x` of its points, or else an order to misbehave.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import ray
from PIL import Image

from raypipe.actors.stage import Stage
from raypipe.schemas.measurements import MEASURED
from raypipe.schemas.results import FINDINGS

REFUSE, CRASH, HANG, SLOW = 60001, 60002, 60003, 60004
POINTS = 3


def pixels(number, side=4):
    return np.full((side, side), number, np.uint16)


def save(path, *numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *others = (Image.fromarray(pixels(number)) for number in numbers)
    first.save(
        path, "TIFF" if others else "PNG", **({"save_all": True, "append_images": others} if others else {})
    )
    return path


def relay(need, make):
    def call(self, records):
        return {make: records[need]}

    return type(make, (Stage,), {"needs": (need,), "makes": (make,), "__call__": call})


class Misbehave(Stage):
    needs, makes = ("b",), ("c",)

    def __call__(self, records):
        number = records["b"]["pixels"].flat[0]
        if number == REFUSE:
            raise ValueError("this image is refused")
        if number == CRASH:
            os._exit(1)
        if gate := os.environ.get("TOY_GATE"):  # sign it with the node's name, and wait until it is opened
            Path(gate).with_name(f"node-{ray.get_runtime_context().get_node_id()}").touch()
            while number == SLOW and Path(gate).exists():
                time.sleep(0.05)
        time.sleep({HANG: 600, SLOW: 0.05}.get(number, 0))
        return {"c": records["b"]}


class Finish(Stage):
    needs, makes = ("a", "d"), tuple(FINDINGS)

    def __call__(self, records):
        number = int(records["d"]["pixels"].flat[0])
        rows, columns = records["a"]["pixels"].shape[:2]
        point = dict.fromkeys(FINDINGS["points"].names, 1) | {"x": number}
        found = {
            "summary": [{"rows": rows, "columns": columns, "vessel_length": number, "gradable": True}],
            "points": [point | {"y": y} for y in range(POINTS)],
            "segments": [{"segment": 1, "length": number}],
            "junctions": [],
        }
        return {name: pa.Table.from_pylist(found[name], FINDINGS[name]) for name in FINDINGS}


class Measure(Stage):
    needs, makes = ("points", "segments", "spacing"), tuple(MEASURED)

    def __call__(self, records):
        rows = {name: records[name].to_pylist() for name in ("points", "segments")}
        rows["points"] = [point | {"artery": 1} for point in rows["points"]]
        size_mm = records["spacing"]["x_mm"]
        rows["measurements"] = [{"disc_x": rows["points"][0]["x"], "disc_y": size_mm and 1000 * size_mm}]
        return {name: pa.Table.from_pylist(rows[name], MEASURED[name]) for name in MEASURED}


POOLS = [[relay("photograph", "a")], [relay("a", "b")], [Misbehave], [relay("c", "d")], [Finish]]

if __name__ == "__main__":
    from raypipe.cli import _run

    sys.exit(_run([sys.argv[1]], sys.argv[2], pools=POOLS, **json.loads(sys.argv[3])))

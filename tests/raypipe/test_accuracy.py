"""Floors under the shipped model's scores, on training images so that no test image guides a choice."""

from collections import Counter

import cv2
import numpy as np
import pytest

import raypipe
from raypipe.decoding import read_image
from raypipe.drawing import draw_mask


def count_centerlines(referee, result, case):
    points = {column: result.points[column].to_numpy() for column in ("segment", "x", "y")}
    drawn = referee["draw"](points, (result.summary["rows"], result.summary["columns"]))
    return referee["count_centerlines"](drawn, case)


@pytest.mark.parametrize(
    ("name", "step", "floors"),
    [
        ("drive", 3, {"f1": 0.92, "junction_f1": 0.74, "dice": 0.8}),
        ("stare", 3, {"f1": 0.86}),
        ("chase", 4, {"f1": 0.9}),
        ("hrf", 14, {"f1": 0.89}),
    ],
)
def test_the_referees_scores(referee, name, step, floors):
    total = Counter()
    for case in referee["DATASETS"][f"{name}-training"]()[::step]:
        result = raypipe.extract(case.image)
        shape = result.summary["rows"], result.summary["columns"]
        total += count_centerlines(referee, result, case)
        if case.junctions:
            total += referee["count_junctions"](
                np.column_stack([result.junctions["x"], result.junctions["y"]]), case
            )
            total += referee["count_mask"](draw_mask(shape, result.points) > 0, case)
    figures = referee["figures"](total)
    assert all(figures[measure] >= floor for measure, floor in floors.items()), figures


@pytest.mark.parametrize(("dose", "blur", "floor"), [(0.7, 1, 0.92), (1.5, 0.4, 0.88)])
def test_vessels_that_a_dye_makes_far_brighter_than_the_retina_are_found(referee, dose, blur, floor):
    case = referee["DATASETS"]["drive-training"]()[1]
    green, inside = read_image(case.image)[..., 1], referee["read_binary"](case.mask)
    dye = cv2.GaussianBlur(referee["read_binary"](case.labels[0]).astype(np.float32), (0, 0), blur)
    grain = np.random.default_rng(0).normal(0, 2, green.shape)
    angiogram = inside * (0.6 * green + dose * np.median(green[inside]) * dye + grain)
    result = raypipe.extract(angiogram.clip(0, 255).astype(np.uint8))
    assert referee["figures"](count_centerlines(referee, result, case))["f1"] > floor


def test_vessels_drawn_on_a_flat_retina_are_found(referee):
    case = referee["DATASETS"]["hrf-training"]()[0]
    drawn, inside = (referee["read_binary"](path) for path in (case.labels[0], case.mask))
    grain = np.random.default_rng(0).integers(0, 12, drawn.shape, np.uint8)
    result = raypipe.extract(cv2.GaussianBlur(inside * (160 + grain - np.uint8(50) * drawn), (0, 0), 1))
    assert referee["figures"](count_centerlines(referee, result, case))["f1"] > 0.93


def test_a_camera_whose_colours_are_unlike_any_in_training_gives_the_same_vessels(referee):
    case = referee["DATASETS"]["chase-training"]()[4]
    own, swapped = (
        referee["figures"](count_centerlines(referee, raypipe.extract(pixels), case))["f1"]
        for pixels in (read_image(case.image), read_image(case.image)[..., ::-1])
    )
    assert swapped > own - 0.04

"""Trains the anatomy model's networks on seeded views of the examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from raypipe.schemas.anatomy_model import MEMBERS
from raypipe.schemas.model import Model
from raypipe.training.anatomy.arteries import fit_arteries
from raypipe.training.anatomy.examples import Example, Sample, draw_sample
from raypipe.training.anatomy.landmarks import fit_landmarks, fit_rim
from raypipe.training.optimising import Schedule

_FEWEST_POINTS = 300  # in a view whose vessels are worth classing


class Plan(NamedTuple):
    views: int = 8  # of each example; three times as many if it has arteries and veins
    landmarks: Schedule = Schedule(steps=3500, pieces=6)
    rim: Schedule = Schedule(steps=2500, pieces=12)
    arteries: Schedule = Schedule(steps=2500, pieces=1, decay=0.2)

    def scaled(self, effort: float) -> Plan:
        schedules = (part._replace(steps=max(round(part.steps * effort), 1)) for part in self[1:])
        return Plan(max(round(self.views * effort), 1), *schedules)


def train(examples: Sequence[Example], plan: Plan, seed: int) -> Model:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    once = [*examples, *[None] * (len(examples) // 16)] * plan.views
    more = [example for example in examples if example.kinds is not None] * (2 * plan.views)
    samples = [
        draw_sample(example, random) for example in tqdm(once + more, "views", unit="view", disable=None)
    ]
    classed = [sample for sample in samples if _is_classed(sample)]
    steps = plan.landmarks.steps + plan.rim.steps + MEMBERS * plan.arteries.steps
    with tqdm(total=steps, unit="step", disable=None) as progress:
        parts = {
            "landmarks": fit_landmarks(samples[: len(once)], plan.landmarks, random, progress.update),
            "rim": fit_rim(samples[: len(once)], plan.rim, random, progress.update),
        }
        for member in range(MEMBERS):
            weights = fit_arteries(classed, plan.arteries, random, progress.update)
            parts[f"beads{member}"], parts[f"links{member}"] = weights
    return Model({f"{part}/{name}": array for part in parts for name, array in parts[part].items()})


def _is_classed(sample: Sample) -> bool:
    return sample.kinds is not None and len(sample.kinds) >= _FEWEST_POINTS

"""Fits the networks of beads and of links together, through the belief propagation that follows them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from raypipe.actors.anatomy import arteries
from raypipe.actors.anatomy.arteries import BEAD_OUTPUTS, COUPLING, LINK_OUTPUTS, LOGIT
from raypipe.actors.anatomy.beads import BEADS_ACROSS, Links, cut_beads, link_beads
from raypipe.actors.anatomy.layout import lay_out
from raypipe.actors.trace_network import Evidence
from raypipe.training.anatomy.examples import Sample
from raypipe.training.anatomy.steps import network_for, piece_of, run
from raypipe.training.fitting import Network, Piece, batch
from raypipe.training.optimising import Schedule, optimise
from raypipe.training.views import Random

_COMPARED = 3 * BEAD_OUTPUTS + 1
_CHANNELS = 32
_GRAPHS_FOR_STATISTICS = 12


class Graph(NamedTuple):
    beads: Piece  # its targets are the share that is artery, and a weight
    ties: Piece  # its inputs lack what the bead network will say
    links: Links


def fit_arteries(
    samples: Sequence[Sample], schedule: Schedule, random: Random, stepped: Callable[[], object]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The weights for beads, and those for links."""

    def draw(count: int) -> list[Graph]:
        return [graph_of(samples[index], random) for index in random.integers(len(samples), size=count)]

    graphs = draw(_GRAPHS_FOR_STATISTICS)
    beads = network_for([graph.beads for graph in graphs], _CHANNELS, BEAD_OUTPUTS)
    ties = [
        graph.ties._replace(
            inputs=np.hstack(
                [random.standard_normal((len(graph.ties.inputs), _COMPARED), np.float32), graph.ties.inputs]
            )
        )
        for graph in graphs
    ]
    links = network_for(ties, _CHANNELS, LINK_OUTPUTS)
    optimise([beads, links], schedule, lambda: _loss(beads, links, draw(schedule.pieces)).backward(), stepped)
    return beads.export(), links.export()


def graph_of(sample: Sample, random: Random) -> Graph:
    vessels, field, disc = sample.vessels, sample.thumbnail.field, sample.marks.disc
    assert disc and sample.kinds is not None
    # A camera with a narrower field has smaller beads.
    beads = cut_beads(vessels, 2 * field.radius / BEADS_ACROSS * np.exp(random.uniform(-0.4, 0.25)))
    links = link_beads(beads, vessels)
    origin = disc.centre + disc.radius * complex(*random.normal(0, random.choice([0.2, 0.2, 0.2, 2]), 2))
    layout = lay_out(vessels, beads, links, origin)
    widths = beads.widths / vessels.calibre()
    profiles = _recoloured(beads.means(sample.profiles.astype(np.float32)), widths, random)
    looks = arteries.looks_of(beads, profiles, vessels, field)
    artery, known = (
        beads.points.sums(kind.astype(np.float32)) for kind in (sample.kinds > 0, sample.kinds != 0)
    )
    targets = np.column_stack(
        [artery / np.maximum(known, 1), known / max(known.mean(), 1) * (0.7 + widths / 2)]
    )
    nothing = np.empty((len(links.source), 0), np.float32)
    return Graph(
        piece_of(Evidence(looks, layout.bead_facts, layout.bead_neighbours), targets),
        piece_of(Evidence(nothing, layout.link_facts, layout.link_neighbours), nothing),
        links,
    )


def _recoloured(profiles: np.ndarray, widths: np.ndarray, random: Random) -> np.ndarray:
    """As another camera would show them, in an eye with more or less central reflex."""
    values = profiles.reshape(len(profiles), 3, 2, -1)
    if random.random() < 0.4:
        depths = values[..., -1:] - values[..., 2:3]
        strengths = (
            random.uniform(0, 0.5) * np.minimum(widths, 1) ** 2 * random.uniform(0.5, 1.5, len(widths))
        )
        values[..., :2] += depths * np.multiply.outer(strengths, (1, 0.4))[:, None, None].astype(np.float32)
    mixture = np.eye(3) + random.uniform(-0.05, 0.25, (3, 3)) * (random.random((3, 3)) < 0.4)
    if random.random() < 0.05:
        mixture[:] = (0, 1, 0)
    values = np.einsum("ij,njk->nik", mixture.astype(np.float32), values.reshape(len(values), 3, -1)).clip(0)
    values **= np.exp(random.normal(0, 0.2, (3, 1))).astype(np.float32)
    values *= 100 / (values.mean(axis=(0, 2))[:, None] + 1)
    if random.random() < 0.15:  # red is overexposed
        values[:, 0] = np.minimum(values[:, 0], random.uniform(70, 130))
    noise = np.abs(random.normal(0, (0.4, 0.4, 2)))[:, None].astype(np.float32)
    values += noise * random.standard_normal(values.shape, np.float32)
    gains = np.exp(random.normal((0.5, 0, -0.7), (0.3, 0, 0.8)))[:, None].astype(np.float32)
    return (values.clip(0) * gains).reshape(len(values), -1)


def judge_graphs(beads: Network, links: Network, graphs: Sequence[Graph]) -> tuple[torch.Tensor, ...]:
    """The beads' own logits, their settled ones and their targets; and each link's logit and two beads."""
    judged, targets = run(beads, [graph.beads for graph in graphs])
    facts, neighbours, _ = batch([graph.ties for graph in graphs])
    bead_starts = np.cumsum([0, *(len(graph.beads.inputs) for graph in graphs)])
    link_starts = np.cumsum([0, *(len(graph.ties.inputs) for graph in graphs)])
    source, reverse = (
        torch.from_numpy(np.concatenate(parts))
        for parts in (
            [graph.links.source // 2 + start for graph, start in zip(graphs, bead_starts, strict=False)],
            [graph.links.reverse + start for graph, start in zip(graphs, link_starts, strict=False)],
        )
    )
    target = source[reverse]
    compared = arteries.compare(torch, judged.index_select(0, source), judged.index_select(0, target))
    ties = links.quickly(torch.hstack([compared, facts]), neighbours)
    settled = arteries.propagate(
        torch,
        judged,
        ties,
        source,
        reverse,
        lambda values: torch.zeros(len(judged)).scatter_add(0, source, values),
    )
    return (
        judged[:, LOGIT],
        settled,
        targets,
        2 * (ties[:, COUPLING] + ties[reverse, COUPLING]),
        source,
        target,
    )


def _loss(beads: Network, links: Network, graphs: Sequence[Graph]) -> torch.Tensor:
    own, settled, targets, tied, source, target = judge_graphs(beads, links, graphs)
    artery, weights = targets.T
    alike = artery[source] * artery[target] + (1 - artery[source]) * (1 - artery[target])
    entropy = functional.binary_cross_entropy_with_logits
    return (
        entropy(settled, artery, weights)
        + 0.3 * entropy(own, artery, weights)
        + 0.3 * entropy(tied, alike, torch.minimum(weights[source], weights[target]))
    )

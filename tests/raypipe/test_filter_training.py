import itertools

import numpy as np
import pytest
from scipy.special import expit
from skimage.data import retina

from raypipe.actors.learned_filter.convolution import MIDDLE, ONE
from raypipe.actors.learned_filter.gradients import backwards, first_scales, forwards
from raypipe.actors.learned_filter.inputs import COLOURS
from raypipe.actors.learned_filter.network import (
    CELL_BYTES,
    OUTPUT_ONE,
    OUTPUTS,
    apply_network,
    maps_in_turn,
    prepare,
)
from raypipe.actors.pools import records_until
from raypipe.models import SCREENED, load_model
from raypipe.schemas.model import FILTER_LAYERS
from raypipe.schemas.settings import Settings
from raypipe.training import filter_samples as samples
from raypipe.training.filter_loss import loss_slopes, second_opinion
from raypipe.training.truth import NO_CENTERLINES, Centerlines


@pytest.fixture(scope="module")
def inputs():
    return records_until("cells", retina()[::2, ::2], load_model(), Settings())["cells"]["inputs"][
        100:196, 60:156
    ]


def in_floats(torch, weights, inputs, maps=None):
    """The network, slow and obvious. Its layers take the values of any `maps`, but not their derivatives."""
    h, skipped = (torch.tensor(inputs).float() - MIDDLE) / ONE, []
    for name, (rows, *_) in FILTER_LAYERS.items():
        matrix, stride = weights[name].permute(3, 2, 0, 1), 2 if name.startswith("down") else 1
        made = torch.conv2d(h.permute(2, 0, 1), matrix, weights[f"{name}_bias"], stride, rows // 3)
        made = made.permute(1, 2, 0)
        if name.startswith("mix"):
            made = made + h
        elif name.startswith("down"):
            skipped.append(h)
        elif name.startswith("up"):
            made = made.unflatten(2, (2, 2, -1)).transpose(1, 2).reshape_as(skipped[-1]) + skipped.pop()
        h = made.clip(0, 255 / ONE)
        if maps and name != "leave":
            given = torch.tensor(maps[name][1:-1, 1 : 1 + made.shape[1]])
            h = given / ONE + (made - made.detach()) * ((given > 0) & (given < 255))
    return made[..., :CELL_BYTES]


def test_the_network_of_bytes_follows_the_one_in_floats(torch, inputs):
    weights = load_model().part("filter")
    expected = in_floats(
        torch, {name: torch.tensor(array) for name, array in weights.items()}, inputs
    ).numpy()
    found = (apply_network(prepare(weights), inputs) - float(MIDDLE)) / OUTPUT_ONE
    errors = np.abs(found - expected.clip(-8, 8))[..., :OUTPUTS]
    assert expected[..., :4].max() > 1
    assert errors.mean() < 0.08
    assert np.quantile(errors, 0.999) < 0.5


def test_the_gradients_from_bytes_follow_those_in_floats(torch, inputs):
    weights, random = load_model().part("filter"), np.random.default_rng(0)
    tracked = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
    slopes = np.rint(random.normal(0, 15, (24, 24, CELL_BYTES))).repeat(4, axis=0).repeat(4, axis=1)
    _, *maps = map(np.copy, maps_in_turn(prepare(weights), inputs))
    (
        in_floats(torch, tracked, inputs, dict(zip(FILTER_LAYERS, maps, strict=True)))
        * torch.tensor(slopes / 2)
    ).sum().backward()

    kept, scales = forwards(prepare(weights), inputs)[1], first_scales(2)
    for _ in range(10):
        arrays, spreads = backwards(weights, scales, (slopes + MIDDLE).astype(np.uint8), kept)
        scales |= {name: scales[name] * 8 / spreads[name].clip(4) for name in list(scales)[:-1]}
    for name, tensor in tracked.items():
        expected = tensor.grad.numpy()
        assert np.linalg.norm(arrays[name] - expected) < 0.15 * np.linalg.norm(expected), name


def test_no_kernel_of_the_backward_pass_is_out_of_bounds(torch, pass_within_bounds):
    pass_within_bounds(__file__, "-k", "gradients_from_bytes or on_average")


def test_the_slopes_are_on_average_those_of_the_loss(torch):
    random = np.random.default_rng(0)
    outputs, cells = random.integers(64, 192, (20, 8), np.uint8), random.integers(0, 256, (20, 15), np.uint8)
    given = torch.tensor((outputs - float(MIDDLE)) / OUTPUT_ONE, requires_grad=True)
    lines, facts = torch.tensor(cells[:, samples.LINES] / 255), torch.tensor(cells[:, -3:] - float(MIDDLE))
    errors = given[:, 4:7] / torch.tensor([3, 3, 2]) - facts / torch.tensor([127, 127, 32])
    opinion = random.integers(64, 192, (20, 4), np.uint8)
    blend = 0.7 * lines + 0.3 * torch.tensor(expit((opinion - float(MIDDLE)) / OUTPUT_ONE))
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(given[:, :4], blend, reduction="sum")
    (
        entropy + (lines.sum(1, keepdim=True) * errors.square() * torch.tensor([0.05, 0.05, 0.1])).sum()
    ).backward()

    repeated = (np.tile(each, (5000, 1, 1)) for each in (outputs, cells, opinion))
    found = loss_slopes(*repeated, 0.3, -50, random).mean(axis=0) - MIDDLE
    np.testing.assert_allclose(found, -50 * given.grad.numpy(), atol=0.2)


def test_pieces_hold_a_samples_edge_and_a_small_sample_is_padded():
    random, inputs = np.random.default_rng(0), np.full((272, 20, 8), 100, np.uint8)
    inputs[[0, -1]] = 200
    mosaic = samples.draw_mosaic([samples.make_sample(inputs, NO_CENTERLINES, random)], 300, random)
    pieces = mosaic.reshape(100, 64, 3, 64, -1).swapaxes(1, 2).reshape(300, -1, 15)[..., 0]
    assert ((pieces != MIDDLE).sum(axis=1) == 64 * 20).all()
    assert (pieces == 200).any(axis=1).mean() == pytest.approx(64 / 272, abs=0.07)


def test_half_the_pieces_are_recoloured_and_keep_their_green_and_their_labels():
    random, inputs = np.random.default_rng(0), np.full((64, 64, 8), MIDDLE - 10, np.uint8)
    sample = samples.make_sample(inputs, NO_CENTERLINES, random)
    pieces = samples.draw_mosaic([sample], 300, random).reshape(100, 64, 3, 64, -1).swapaxes(1, 2)
    assert (np.delete(pieces, COLOURS, axis=-1) == np.delete(sample, COLOURS, axis=-1)).all()
    assert not np.ptp(pieces, axis=(2, 3)).any()
    colours = pieces[:, :, 0, 0, COLOURS].reshape(-1, 2) - float(MIDDLE)
    changed = colours[(colours != -10).any(axis=1)]
    assert len(changed) == pytest.approx(150, abs=25)
    assert np.median(changed, axis=0) == pytest.approx([-10, -10], abs=2)
    assert 2 < changed[:, 0].std() < changed[:, 1].std() / 2


def sample_of(mirror):
    """A line at 20°, in a picture that shows it, after a map of the plane that keeps the square."""
    linear, tangent = np.array(mirror), np.array([np.cos(0.35), np.sin(0.35)])
    xy = (np.arange(-100, 100)[:, None] * tangent + (0.3, 5.1)) @ linear.T + 63.5
    tangents = np.tile(linear @ tangent, (len(xy), 1))
    y, x = np.indices((128, 128)) - 63.5
    picture = np.rint(400 + np.stack([x, y], axis=2) @ linear @ (2, 4)) % 256
    inputs = np.zeros((64, 64, 8), np.uint8)
    inputs[..., :4] = picture.reshape(64, 2, 64, 2).swapaxes(1, 2).reshape(64, 64, 4)
    return samples.make_sample(
        inputs, Centerlines(xy, tangents, np.full(len(xy), 5.0)), np.random.default_rng(0)
    )


def test_turning_a_sample_gives_the_sample_of_the_turned_view():
    mirrors = [np.eye(2)[order] * (a, b) for order in ([0, 1], [1, 0]) for a in (1, -1) for b in (1, -1)]
    expected, met = [sample_of(mirror).astype(int) for mirror in mirrors], set()
    for ways in itertools.product([False, True], repeat=3):
        turn = samples.Turn(*ways)
        turned = turn.of_samples(sample_of(np.eye(2)))
        near = turned[..., samples.LINES].min(axis=2) > 1
        (match,) = [index for index, each in enumerate(expected) if np.abs(each - turned)[near].max() <= 1]
        met.add(match)
        assert np.array_equal(turn.back().of_samples(turned), sample_of(np.eye(2)))
    assert len(met) == 8


def test_a_second_opinion_is_of_the_same_pixels(inputs):
    layers, random = prepare(load_model().part("filter")), np.random.default_rng(0)
    first, *others = (
        expit((logits[8:-8, 8:-8, :4] - float(MIDDLE)) / OUTPUT_ONE)
        for logits in (
            apply_network(layers, inputs[:80]),
            *(second_opinion(layers, inputs[:80], random) for _ in range(20)),
        )
    )
    errors = [np.linalg.norm(other - first) / np.linalg.norm(first) for other in others]
    assert np.median(errors) > 0.02 and max(errors) < 0.25


def test_muon_takes_the_steps_of_pytorchs(torch):
    from raypipe.training.optimising import Muon

    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((16, 48), (64, 16), (16, 48))]
    ours, theirs = ([matrix.clone() for matrix in start] for _ in range(2))
    optimisers = Muon(ours, 0.1, 0.2), torch.optim.Muon(theirs, 0.1, weight_decay=0.2)
    for _ in range(5):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = second.grad = torch.randn(first.shape)
        for optimiser in optimisers:
            optimiser.step()
    for before, first, second in zip(start, ours, theirs, strict=True):
        assert (first - second).norm() < 0.02 * (second - before).norm()  # theirs rounds to bfloat16


def test_fine_tuning_a_model_of_format_1_says_what_to_do_instead(torch):
    from raypipe.training.trainer import Plan, Trainer

    with pytest.raises(ValueError, match="format 1 .* leave out --model"):
        Trainer([], Plan(), 0).train(load_model(SCREENED))

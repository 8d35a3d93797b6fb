import numpy as np
import pytest
from skimage.data import retina

from raypipe.actors.learned_filter.convolution import MIDDLE
from raypipe.actors.learned_filter.network import OUTPUT_ONE, OUTPUTS, apply_network, prepare
from raypipe.actors.pools import records_until
from raypipe.models import FORMERLY_SHIPPED, load_model
from raypipe.schemas.settings import Settings
from raypipe.training import filter_samples as samples
from raypipe.training.truth import Centerlines


def test_the_network_of_bytes_follows_the_one_that_is_trained(torch):
    from raypipe.training.filter_fitting import FilterNetwork

    records = records_until("cells", retina()[::2, ::2], load_model(), Settings())
    inputs, weights = records["cells"]["inputs"][100:196, 60:156], load_model().part("filter")
    network = FilterNetwork()
    network.restore(weights)
    with torch.no_grad():
        expected = network(torch.tensor(inputs)[None])[0].numpy()
    found = (
        apply_network(prepare(network.export()), inputs, np.ones((48, 48), bool)) - float(MIDDLE)
    ) / OUTPUT_ONE
    errors = np.abs(found[..., :OUTPUTS] - expected.clip(-8, 8))
    assert expected[..., :4].max() > 1
    assert errors.mean() < 0.08
    assert np.quantile(errors, 0.999) < 0.5


def sample_of(mirror):
    """A line at 20°, in a picture that shows it, after a map of the plane that keeps the square."""
    linear, tangent = np.array(mirror), np.array([np.cos(0.35), np.sin(0.35)])
    xy = (np.arange(-40, 40)[:, None] * tangent + (0.3, 5.1)) @ linear.T + 15.5
    tangents = np.tile(linear @ tangent, (len(xy), 1))
    y, x = np.indices((32, 32)) - 15.5
    picture = np.rint(100 + np.stack([x, y], axis=2) @ linear @ (2, 4)).astype(np.uint8)
    inputs = np.zeros((16, 16, 8), np.uint8)
    inputs[..., :4] = picture.reshape(16, 2, 16, 2).swapaxes(1, 2).reshape(16, 16, 4)
    return samples.make_sample(
        inputs, Centerlines(xy, tangents, np.full(len(xy), 5.0)), np.random.default_rng(0)
    )


def test_turning_a_sample_gives_the_sample_of_the_turned_view():
    mirrors = [np.eye(2)[order] * (a, b) for order in ([0, 1], [1, 0]) for a in (1, -1) for b in (1, -1)]
    expected, met = [sample_of(mirror).astype(int) for mirror in mirrors], set()
    for seed in range(40):
        turned = samples.turn(sample_of(np.eye(2))[None], np.random.default_rng(seed))[0]
        near = turned[..., samples.DISTANCES].max(axis=2) < 4 * samples.PER_PX
        (match,) = [index for index, each in enumerate(expected) if np.abs(each - turned)[near].max() <= 1]
        met.add(match)
    assert len(met) == 8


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
        Trainer([], Plan(), 0).train(load_model(FORMERLY_SHIPPED))

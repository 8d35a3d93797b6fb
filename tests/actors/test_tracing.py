import numpy as np
from scipy.spatial import KDTree
from skimage.data import retina

from raypipe.actors.seeds.minima import find_seeds
from raypipe.actors.synthetic import Vessel, arc, render
from raypipe.actors.traces import Traces, steps


def test_seeds_are_the_minima_on_every_nth_line():
    y, x = np.indices((20, 30), np.float32)
    rows, columns = np.divmod(find_seeds(np.abs(x - 11) + np.abs(y - 7), 5), 30)
    on_rows, on_columns = [(row, 11) for row in range(0, 20, 5)], [(7, column) for column in range(0, 30, 5)]
    assert list(zip(rows, columns, strict=True)) == on_rows + on_columns


def test_a_curved_vessel_is_one_trace(run):
    path = arc((150, 60), 0, 400, 1 / 110)
    records = run(render((300, 300), [Vessel(path, 4)]), noise=2, scale=1)
    traces = Traces.unpack(records["traces"])
    longest = traces.take(traces.counts().argmax(keepdims=True))
    corner = [records["field"][name] for name in ("left", "top")]
    distances, _ = KDTree(path).query(longest.points[:, :2] + corner)
    assert steps(longest)[distances < 1].sum() > 395
    assert np.median(distances) < 0.2
    assert steps(longest).max() < 3


def test_tracing_stops_on_a_traced_vessel(run):
    traces = Traces.unpack(run(retina()[::2, ::2])["traces"])
    assert len(traces.counts()) > 100
    assert not KDTree(traces.points[:, :2]).query_pairs(0.5)


def test_runs_of_kept_points_become_traces(lines):
    traces = lines([(0, 0), (10, 0)], [(0, 5), (6, 5)])
    kept = traces.select(np.array([1, 1, 0, 1, 1, 1, 1, 1, 0, 1], bool))
    assert kept.offsets.tolist() == [0, 2, 5, 7]
    assert kept.points[:, 0].tolist() == [0, 2, 6, 8, 10, 0, 2]

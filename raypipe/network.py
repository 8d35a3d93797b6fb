"""One image's vessels as a NetworkX graph."""

import networkx
import numpy as np
import pyarrow as pa


def to_networkx(points: pa.Table, segments: pa.Table, junctions: pa.Table) -> networkx.MultiGraph:
    """Nodes have `x`, `y` and `kind` (`bifurcation`, `crossing` or `end`).

    An edge's key is its segment; it has the segment's columns, and `path`, the (n, 2) x and y from
    `start_node` to `end_node`.
    """
    graph = networkx.MultiGraph()
    kinds = dict(zip(junctions["node"].to_pylist(), junctions["kind"].to_pylist(), strict=True))
    owners = points["segment"].to_numpy()
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    xy = np.column_stack([points["x"].to_numpy(), points["y"].to_numpy()])
    paths = dict(zip(owners[starts].tolist(), np.split(xy, starts)[1:], strict=True))
    if len(paths) != len(starts) or len(set(segments["segment"].to_pylist())) != len(segments):
        raise ValueError("the tables hold more than one image; filter them by `image` and `frame` first")
    for segment in segments.to_pylist():
        path, ends = paths[segment["segment"]], (segment["start_node"], segment["end_node"])
        for node, (x, y) in zip(ends, path[[0, -1]].tolist(), strict=True):
            graph.add_node(node, x=x, y=y, kind=kinds.get(node, "end"))
        graph.add_edge(*ends, segment["segment"])
        graph.edges[*ends, segment["segment"]].update(segment, path=path)
    return graph

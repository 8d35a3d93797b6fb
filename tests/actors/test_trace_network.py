import numpy as np
import pytest

from raypipe.actors.trace_network import Evidence, judge
from raypipe.models import SCREENED, SHIPPED, load_model


@pytest.mark.parametrize("count", [0, 1, 5, 6, 50])
@pytest.mark.parametrize("file", [SHIPPED, SCREENED])
def test_the_kernel_agrees_with_matrix_products(file, count):
    weights, random = load_model(file).part("verifier"), np.random.default_rng(0)
    inputs = random.normal(size=(count, len(weights["input"]))).astype(np.float32)
    neighbours = random.integers(0, count + 1, (len(weights["hidden"]), 2, count), np.int32)

    h = np.maximum(inputs.astype(float) @ weights["input"] + weights["input_bias"], 0)
    for matrix, bias, (first, second) in zip(
        weights["hidden"], weights["hidden_bias"], neighbours, strict=True
    ):
        padded = np.pad(h, ((0, 1), (0, 0)))
        h = np.maximum(h + np.hstack([h, padded[first], padded[second]]) @ matrix + bias, 0)
    expected = (h @ weights["output"] + weights["output_bias"])[:, :3]

    found = judge(weights, Evidence(inputs[:, :20].copy(), inputs[:, 20:].copy(), neighbours))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-2)

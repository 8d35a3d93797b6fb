"""The steps of gradient descent that fit every network."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features

_HALVED = bool(get_host_cpu_features().get("avx512bf16"))
_SHARES = 2  # of a step, each on a thread. It is fixed, so that the cores do not change the weights
_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315  # Jordan et al. 2024: five rounds bring singular values near 1


class Schedule(NamedTuple):
    steps: int
    pieces: int  # in a step
    rate: float = 0.01
    decay: float = 0.05


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` in float32. That one takes ten times as long on a processor without bfloat16."""

    def __init__(self, matrices: Sequence[torch.Tensor], rate: float, decay: float) -> None:
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        alike = [[matrix for matrix in matrices if matrix.shape == shape] for shape in shapes]
        groups = [{"params": each, "momenta": torch.zeros(len(each), *each[0].shape)} for each in alike]
        super().__init__(groups, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            gradients = torch.stack([matrix.grad for matrix in group["params"]])
            ahead = gradients.lerp(group["momenta"].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM)
            _, rows, columns = ahead.shape
            updates = _orthogonalise(ahead) if rows <= columns else _orthogonalise(ahead.mT).mT
            length = group["lr"] * max(rows / columns, 1) ** 0.5
            for matrix, update in zip(group["params"], updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["decay"]).sub_(update, alpha=length)


def _orthogonalise(wide: torch.Tensor) -> torch.Tensor:
    """The Newton-Schulz iteration, on a stack of matrices."""
    first, third, fifth = _QUINTIC
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = wide @ wide.mT
        wide = wide.baddbmm(gram.baddbmm(gram, gram, beta=third, alpha=fifth), wide, beta=first)
    return wide


def halved_precision() -> torch.autocast:
    """bfloat16, where the processor makes it faster."""
    return torch.autocast("cpu", enabled=_HALVED)


def optimise(
    networks: Sequence[Any],
    schedule: Schedule,
    find_gradients: Callable[[], object],
    stepped: Callable[[], object],
) -> None:
    """Muon fits each network's `input` and `hidden` layers, and AdamW the rest."""
    # On matrices this small, PyTorch's threads gain a third at best, and lose tenfold on a busy machine.
    torch.set_num_threads(1)
    matrices = [layer.weight for network in networks for layer in (network.input, *network.hidden)]
    parts = [part for network in networks for part in network.parameters()]
    others = [part for part in parts if not any(part is matrix for matrix in matrices)]
    optimisers = [
        Muon(matrices, schedule.rate, schedule.decay),
        torch.optim.AdamW(others, schedule.rate / 3, weight_decay=0, fused=True),
    ]
    decays = [
        torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, schedule.steps) for optimiser in optimisers
    ]
    torch.set_flush_denormal(True)  # dead units make gradients tiny, and those are slow
    try:
        for _ in range(schedule.steps):
            find_gradients()
            for optimiser, decay in zip(optimisers, decays, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                decay.step()
            stepped()
    finally:
        torch.set_flush_denormal(False)


def optimise_in_shares(
    network: torch.nn.Module,
    schedule: Schedule,
    seed: int,
    gradients_of: Callable[[int, np.random.Generator], Iterator[Sequence[torch.Tensor]]],
    stepped: Callable[[], object],
) -> None:
    """`optimise` on two threads. For each step, `gradients_of` gives the mean over that many new pieces."""
    randoms = np.random.default_rng(seed).spawn(_SHARES)
    sources = [gradients_of(schedule.pieces // _SHARES, random) for random in randoms]

    def find_gradients() -> None:
        for parameter, *shares in zip(network.parameters(), *threads.map(next, sources), strict=True):
            parameter.grad = torch.stack(shares).mean(0)

    with ThreadPoolExecutor(_SHARES, initializer=torch.set_flush_denormal, initargs=(True,)) as threads:
        optimise([network], schedule, find_gradients, stepped)

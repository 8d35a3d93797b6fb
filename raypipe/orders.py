"""What the dispatcher and a shard of the queue say to each other."""

from typing import NamedTuple

from raypipe.jobs import Job
from raypipe.recorder import Part


class Layout(NamedTuple):
    names: tuple[str, ...]
    """Of the pools."""
    reads: tuple[tuple[int, ...], ...]
    """For each pool, the earlier pools whose records it needs."""
    by_cost: bool
    """Whether pools share the cores by their cost, rather than each having an actor for every core."""
    batch_size: int
    timeout_s: float
    idle_s: float


class Order(NamedTuple):
    jobs: dict[int, Job]
    cores: int
    commit_s: float
    """How long rows may be gathered for one part."""
    hurry: bool
    """Whether to gather no longer once there is no work."""


class Delivery(NamedTuple):
    tickets: list[int]
    content: Part | bytes
    """The part that holds their rows, or else their outcomes, pickled."""


class Report(NamedTuple):
    deliveries: list[Delivery]
    number: int
    """From 1. Reports may overtake one another."""
    processed: int
    """Images, since the shard began."""
    actors: list[int]
    """That have started, in each pool."""
    measured_images: int
    measured_s: float
    """The actors' time on that many images, since the last report."""
    error: str | None
    """Why no work can be done."""

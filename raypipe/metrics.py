"""What Ray exports for Prometheus. It puts `ray_` before each name, and `_total` after a count's."""

import re

from ray.util.metrics import Counter, Gauge, Histogram

BOUNDARIES_S = [0.0005 * 2**power for power in range(18)]


def stage_name(stage: type) -> str:
    """`MatchedFilterStage` is `matched_filter`."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", stage.__name__.removesuffix("Stage")).lower()


class Metrics:
    """A pool is labelled with its first stage."""

    def __init__(self) -> None:
        labels = ("stage",)
        self._images = Counter("raypipe_images", "Images that a stage has finished or failed", labels)
        self._errors = Counter("raypipe_errors", "Images that failed in a stage, or lost their actor", labels)
        self._seconds = Histogram("raypipe_seconds", "A stage's time for one image", BOUNDARIES_S, labels)
        self._backlog = Gauge("raypipe_backlog", "Images that wait for a stage", labels)
        self._actors = Gauge("raypipe_actors", "Actors in a pool", labels)
        self._cores = Gauge("raypipe_cores", "Cores that the queue wants, and holds", ("state",))

    def passed(self, stage: str, seconds: float, failed: bool = False, images: int = 1) -> None:
        self._images.inc(images, {"stage": stage})
        self._seconds.observe(seconds / images, {"stage": stage})
        if failed:
            self.failed(stage, images)

    def failed(self, stage: str, images: int) -> None:
        self._errors.inc(images, {"stage": stage})

    def backlog(self, stage: str, images: int) -> None:
        self._backlog.set(images, {"stage": stage})

    def actors(self, stage: str, actors: int) -> None:
        self._actors.set(actors, {"stage": stage})

    def cores(self, wanted: int, held: int) -> None:
        self._cores.set(wanted, {"state": "wanted"})
        self._cores.set(held, {"state": "held"})

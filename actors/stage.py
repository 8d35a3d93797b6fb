"""What every stage looks like from outside."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from raypipe.schemas.model import Model
from raypipe.schemas.settings import Settings

Records = dict[str, Any]  # each is a `Record`, or a table of results


class Stage(ABC):
    """A pure function from some of one image's named records to new ones."""

    needs: ClassVar[tuple[str, ...]]
    makes: ClassVar[tuple[str, ...]]

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.settings = settings

    @abstractmethod
    def __call__(self, records: Records) -> Records: ...

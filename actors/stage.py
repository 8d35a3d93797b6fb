"""What every stage looks like from outside."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import pyarrow as pa

from raypipe.schemas.model import Model
from raypipe.schemas.settings import Settings

Records = Mapping[str, pa.Table]


class Stage(ABC):
    """A pure function from some of one image's named records to new ones."""

    needs: ClassVar[tuple[str, ...]]
    makes: ClassVar[tuple[str, ...]]

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.settings = settings

    @abstractmethod
    def __call__(self, records: Records) -> dict[str, pa.Table]: ...

"""A material's trainer."""

from typing import Protocol


class Trainer(Protocol):
    pass

"""What a place on a plate can show."""

from __future__ import annotations

from enum import IntEnum


class Kind(IntEnum):
    """The numbers are the surveyor's output channels."""

    BACKING = 0  # with its frames, mounts, glass, glare, stains and dust
    PIECE = 1
    RULER = 2
    COLOUR_CHART = 3
    LABEL = 4
    TAB = 5  # of tissue or tape, by which a piece is held
    CAPTION = 6  # written on the backing itself

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


CONTACT = len(Kind)  # one more channel: where two pieces touch

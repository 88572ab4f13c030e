"""A table of verdicts as people keep it: two fragments and an answer in each row."""

from __future__ import annotations

from typing import Literal, NamedTuple

from archive_restore.errors import CatalogueError
from archive_restore.readers.spreadsheets import Table

_HEADINGS = {
    "a": ("(fragment|piece)?(a|1)", "ainventory|inventorya", "left|first"),
    "b": ("(fragment|piece)?(b|2)", "binventory|inventoryb", "right|second"),
    "verdict": ("verdicts?", "answer|decision"),
    "who": ("who|by|reviewer|checkedby",),
}
_ANSWERS: dict[str, Literal["right", "wrong", "undo"]] = {
    **dict.fromkeys(("right", "correct", "yes", "y", "true", "1"), "right"),
    **dict.fromkeys(("wrong", "incorrect", "no", "n", "false", "0"), "wrong"),
    "undo": "undo",
}
_OPEN = ("", "-", "?", "skip", "unsure")


class VerdictRow(NamedTuple):
    a: str
    b: str
    verdict: Literal["right", "wrong", "undo"]
    who: str
    where: str


def read_verdicts(name: str, data: bytes, known_joins: bool = False) -> list[VerdictRow]:
    """Rows with no answer are passed over. A table of `known_joins` may lack the column: all its pairs are right."""
    found = []
    with Table(name, data, _HEADINGS, ("a", "b") if known_joins else ("a", "b", "verdict")) as table:
        for value, _ in table:
            word = value["verdict"].casefold().strip(". ") if "verdict" in table.roles else "right"
            if word in _OPEN or not (value["a"] or value["b"]):
                continue
            if word not in _ANSWERS:
                raise CatalogueError(f"the verdict {value['verdict']!r} is none of right, wrong and undo")
            found.append(VerdictRow(value["a"], value["b"], _ANSWERS[word], value["who"], table.where))
    return found

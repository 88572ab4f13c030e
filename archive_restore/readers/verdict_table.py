"""A table of verdicts as people keep it: two fragments and an answer in each row."""

from __future__ import annotations

from typing import Literal, NamedTuple

from archive_restore.errors import CatalogueError
from archive_restore.readers.spreadsheets import Table
from archive_restore.readers.typed_names import plain

Answer = Literal["right", "wrong", "undo"]
_HEADINGS = {
    "a": ("(fragment|piece)?(a|1)", "ainventory|inventorya", "left|first"),
    "b": ("(fragment|piece)?(b|2)", "binventory|inventoryb", "right|second"),
    "verdict": ("verdicts?", "answer|decision"),
    "who": ("who|by|reviewer|checkedby",),
}
_ANSWERS: dict[str, Answer] = {
    **dict.fromkeys(("right", "correct", "yes", "y", "true", "1"), "right"),
    **dict.fromkeys(("wrong", "incorrect", "no", "n", "false", "0"), "wrong"),
    "undo": "undo",
}
_UNANSWERED = ("", "-", "?", "skip", "unsure")


class VerdictRow(NamedTuple):
    a: str
    b: str
    verdict: Answer
    who: str
    where: str  # for messages: "answers.csv, row 7"


def read_verdicts(name: str, data: bytes, known_joins: bool = False) -> list[VerdictRow]:
    """Rows with no answer are passed over. A table of `known_joins` may lack the column: all its pairs are right."""
    required = ("a", "b") if known_joins else ("a", "b", "verdict")
    rows = []
    with Table(name, data, _HEADINGS, required) as table:
        for values, _ in table:
            if not values["a"] and not values["b"]:
                continue
            answer = _parse_answer(values["verdict"]) if "verdict" in table.roles else "right"
            if answer:
                rows.append(VerdictRow(values["a"], values["b"], answer, values["who"], table.where))
    return rows


def _parse_answer(cell: str) -> Answer | None:
    word = plain(cell).strip(". ")
    if word in _UNANSWERED:
        return None
    if word not in _ANSWERS:
        raise CatalogueError(f"the verdict {cell!r} is none of right, wrong and undo")
    return _ANSWERS[word]

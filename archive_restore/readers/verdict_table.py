"""A table of verdicts as people keep it: two fragments and an answer in each row."""

from __future__ import annotations

import cmath
import math
import re
from typing import Literal, NamedTuple

from archive_restore.errors import CatalogueError
from archive_restore.readers.spreadsheets import Table
from archive_restore.readers.typed_names import plain

Answer = Literal["right", "wrong", "never", "undo"]
_HEADINGS = {
    "a": ("(fragment|piece)?(a|1)", "ainventory|inventorya", "left|first"),
    "b": ("(fragment|piece)?(b|2)", "binventory|inventoryb", "right|second"),
    "verdict": ("verdicts?", "answer|decision"),
    "who": ("who|by|reviewer|checkedby",),
    "pose": ("pose",),
}
_ANSWERS: dict[str, Answer] = {
    **dict.fromkeys(("right", "correct", "yes", "y", "true", "1"), "right"),
    **dict.fromkeys(("wrong", "incorrect", "no", "n", "false", "0"), "wrong"),
    "never": "never",
    "undo": "undo",
}
_UNANSWERED = ("", "-", "?", "skip", "unsure")

ANY_POSE = "any"
MOST_ZOOM = 100  # between two scans, either way
FARTHEST_PX = 1e6
SAME_ZOOM = 5e-7  # a candidate's pose is stored in 32 bits
_NUMBER = r"[-+]?\d+(?:\.\d*)?"
_POSE = re.compile(
    rf"angle=(?P<angle>{_NUMBER}) x=(?P<x>{_NUMBER}) y=(?P<y>{_NUMBER})"
    rf"(?: zoom=(?P<zoom>{_NUMBER}))?(?: of=(?P<b>\w+) on=(?P<a>\w+))?"
)
_GUARDED_TEXT = re.compile(r"^'(?=\s*[=+\-@])")  # as our own tables keep a spreadsheet from running it


class ScanPose(NamedTuple):
    """It takes the pixels of b's scan onto those of a's."""

    rotation: complex
    translation: complex
    faces: tuple[str, str] | None = None  # the ids of those two, if they are not what the row calls `a` and `b`

    def as_cell(self) -> str:
        degrees = math.degrees(cmath.phase(self.rotation))
        cell = f"angle={degrees:z.6f} x={self.translation.real:z.3f} y={self.translation.imag:z.3f}"
        zoom = abs(self.rotation)
        if abs(zoom - 1) > SAME_ZOOM:
            cell += f" zoom={zoom:.9f}"
        if self.faces:
            cell += f" of={self.faces[1]} on={self.faces[0]}"
        return cell


class VerdictRow(NamedTuple):
    a: str
    b: str
    verdict: Answer
    who: str
    where: str  # for messages: "answers.csv, row 7"
    pose: ScanPose | None = None
    any_pose: bool = False


def read_verdicts(name: str, data: bytes, known_joins: bool = False) -> list[VerdictRow]:
    """Rows with no answer are passed over. A table of `known_joins` may lack the column: all its pairs are right."""
    required = ("a", "b") if known_joins else ("a", "b", "verdict")
    rows = []
    with Table(name, data, _HEADINGS, required) as table:
        for values, unformatted, _, _ in table:
            if not values["a"] and not values["b"]:
                continue
            answer = _parse_answer(unformatted["verdict"]) if "verdict" in values else "right"
            if answer:
                who = _GUARDED_TEXT.sub("", values["who"])
                any_pose = values["pose"].lower() == ANY_POSE
                pose = parse_pose(values["pose"]) if values["pose"] and not any_pose else None
                rows.append(VerdictRow(values["a"], values["b"], answer, who, table.where, pose, any_pose))
    return rows


def _parse_answer(cell: str) -> Answer | None:
    word = plain(cell).strip(". ")
    if word in _UNANSWERED:
        return None
    if word not in _ANSWERS:
        raise CatalogueError(f"the verdict {cell!r} is none of right, wrong, never and undo")
    return _ANSWERS[word]


def parse_pose(cell: str) -> ScanPose:
    parts = _POSE.fullmatch(" ".join(cell.lower().split()))
    if not parts:
        raise CatalogueError(f"the pose {cell!r} is neither `{ANY_POSE}` nor like `angle=12.5 x=340 y=-18`")
    degrees = float(parts["angle"])
    zoom = float(parts["zoom"] or 1)
    translation = complex(float(parts["x"]), float(parts["y"]))
    if not (math.isfinite(degrees) and 1 / MOST_ZOOM < zoom < MOST_ZOOM and abs(translation) <= FARTHEST_PX):
        raise CatalogueError(f"the pose {cell!r} is out of range")
    faces = (parts["a"], parts["b"]) if parts["a"] else None
    return ScanPose(cmath.rect(zoom, math.radians(degrees)), translation, faces)

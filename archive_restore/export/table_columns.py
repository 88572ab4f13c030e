"""The rows of every table, for the CSV files and the DataFrames alike. docs/outputs.md describes their columns.

A field's annotation gives its type and, where plain text will not do, how it is written in a CSV file. A last field
named `catalogue` stands for the catalogue's columns. A number that is missing is NaN.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def guarded_path(file: str) -> str:
    """A spreadsheet would run a name like `=cmd.png` as a formula; `./=cmd.png` is the same file, and plain text."""
    return f"./{file}" if _FORMULA.match(file) else file


def guarded_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _unless_missing(pattern: str) -> Callable[[float], str]:
    return lambda number: "" if math.isnan(number) else pattern.format(number)


File = Annotated[str, guarded_path]
Text = Annotated[str, guarded_text]  # that a user may have chosen
Flag = Annotated[bool, int]
Probability = Annotated[float, "{:.5f}".format]
Position = Annotated[float, "{:.2f}".format]
Rotation = Annotated[float, "{:z.7f}".format]
Translation = Annotated[float, "{:z.3f}".format]
Homography = Annotated[float, _unless_missing("{:z.10g}")]
SolidPose = Annotated[float, "{:z.6f}".format]


class PlacementRow(NamedTuple):
    fragment: str
    file: File
    x: Position
    y: Position
    cluster: str
    assembly: str
    m00: Rotation
    m01: Rotation
    m02: Translation
    m10: Rotation
    m11: Rotation
    m12: Translation
    side: str
    matched_as: str
    scan: str
    scan_page: int
    h00: Homography
    h01: Homography
    h02: Homography
    h10: Homography
    h11: Homography
    h12: Homography
    h20: Homography
    h21: Homography
    catalogue: Sequence[str]


class JoinRow(NamedTuple):
    a: str
    b: str
    probability: Probability
    used: Flag
    verdict: str
    reasons: str
    ribbon_error: Annotated[float, _unless_missing("{:.3f}")]
    pose: str
    catalogue: Sequence[str]


class QuestionRow(NamedTuple):
    a: str
    b: str
    verdict: str
    probability: Probability
    used: Flag
    pose: str
    catalogue: Sequence[str]


class VerdictRow(NamedTuple):
    a: str
    b: str
    verdict: str
    who: Text
    when: str
    state: str
    pose: str


class AssemblyRow(NamedTuple):
    assembly: str
    cluster: str
    fragments: int
    weakest_join: Annotated[float, _unless_missing("{:.5f}")]
    run: int
    new: Flag
    formerly: str
    other_side: str
    catalogue: Sequence[str]


class LineageRow(NamedTuple):
    former: str
    assembly: str  # empty for fragments that were withdrawn
    fragments: int


class RejectedRow(NamedTuple):
    file: File
    reason: Text
    scan: str
    catalogue: Sequence[str]


class NoteRow(NamedTuple):
    file: File
    what: str
    left: int
    top: int
    width: int
    height: int
    scan: str
    scan_page: int
    catalogue: Sequence[str]


class SolidRow(NamedTuple):
    fragment: str
    file: File
    assembly: str
    thickness_mm: Annotated[float, "{:.1f}".format]
    t00: SolidPose
    t01: SolidPose
    t02: SolidPose
    t03: SolidPose
    t10: SolidPose
    t11: SolidPose
    t12: SolidPose
    t13: SolidPose
    t20: SolidPose
    t21: SolidPose
    t22: SolidPose
    t23: SolidPose
    scan: str
    catalogue: Sequence[str]


class Column(NamedTuple):
    name: str
    kind: type
    as_cell: Callable[[Any], object] | None = None  # for a CSV file


def columns_of(row_type: type) -> list[Column]:
    """Without the catalogue's."""
    hints = get_type_hints(row_type, include_extras=True)
    return [Column(name, *(get_args(hint) or [hint])) for name, hint in hints.items() if name != "catalogue"]


# The names that a catalogue's column may not take, since it would stand in the same table.
RESERVED_NAMES = {
    "inventory",
    *(column.name for row in (PlacementRow, AssemblyRow, RejectedRow, NoteRow, SolidRow) for column in columns_of(row)),
}

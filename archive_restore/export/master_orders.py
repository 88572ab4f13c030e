"""All that the masters of an assembly say of it, gathered from the result so that another process can write them."""

from __future__ import annotations

from importlib.metadata import version
from typing import NamedTuple

from archive_restore.archive.segments import Segment
from archive_restore.export.drawing_task import DrawingOrder, drawing_order
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.placed_joins import ANSWER_WORDS, RIGHT, UNCHECKED
from archive_restore.results.result import Result


class RecordedScan(NamedTuple):
    number: int  # of its fragment in the picture, from 1
    fragment: str
    inventory: str
    label: str
    stored_at: tuple[Segment, int]
    column: str  # of that row, which holds the file as it was delivered


class RecordedJoin(NamedTuple):
    a: int  # the fragments' numbers in the picture, the lower first
    b: int
    probability: str
    verdict: str = "not checked"
    who: str = ""
    when: str = ""


class MasterOrder(NamedTuple):
    name: str
    drawing: DrawingOrder
    dpi: float  # 0 if it is not known
    fragments_without_dpi: int
    labels: list[str]  # of the fragments
    inventory_numbers: list[str]
    scans: list[RecordedScan]
    joins: list[RecordedJoin]
    made_by: str


def master_order(result: Result, assembly: Assembly) -> MasterOrder:
    fragments = result.fragments
    members = assembly.members
    numbers = {member: number for number, member in enumerate(members.tolist(), 1)}
    model = result.metadata["materials"][assembly.material].get("model", "not recorded")
    software = f"archive-restore {version('archive-restore')}"
    return MasterOrder(
        name=assembly.name,
        drawing=drawing_order(fragments, assembly),
        dpi=fragments.dpi(members),
        fragments_without_dpi=int((fragments.scan_dpi(members) == 0).sum()),
        labels=[fragments.label(member) for member in members],
        inventory_numbers=fragments.inventory_numbers(members),
        scans=[scan for member, number in numbers.items() for scan in _recorded_scans(result, member, number)],
        joins=sorted(_recorded_join(result, row, numbers) for row in result.joins.holding(members)),
        made_by=f"{software}, model {model}, run {result.metadata['run']} of the archive",
    )


def _recorded_scans(result: Result, member: int, number: int) -> list[RecordedScan]:
    inventory = result.inventory
    return [
        RecordedScan(
            number=number,
            fragment=result.fragments.name(member),
            inventory=scan.inventory,
            label=result.fragments.scan_labels.file(scan),
            stored_at=inventory.batches.content_row(scan.content),
            column="solids" if inventory.batches.fragments["slab"][stored_row] else "files",
        )
        for scan, stored_row in result.fragments.sightings(member)
    ]


def _recorded_join(result: Result, row: int, numbers: dict[int, int]) -> RecordedJoin:
    join = result.joins.rows[row]
    a = int(result.joins.a[row])
    b = int(result.joins.b[row])
    lower, higher = sorted((numbers[a], numbers[b]))
    probability = "made on a verdict" if join["locked"] else f"{join['probability']:.4f}"
    answer = int(result.verdicts.answers[row])
    if answer == UNCHECKED:
        return RecordedJoin(lower, higher, probability)
    verdicts = [placed.verdict for placed in result.verdicts.between(a, b)]
    if answer == RIGHT:  # the others are against other poses
        verdicts = [verdict for verdict in verdicts if verdict.verdict == "right"]
    reviewers = ", ".join(dict.fromkeys(verdict.who for verdict in verdicts))
    return RecordedJoin(lower, higher, probability, ANSWER_WORDS[answer], reviewers, verdicts[-1].when)

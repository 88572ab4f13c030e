"""Reviewers' verdicts: numbered, create-only files beside the manifests, each with a spare. None is ever deleted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

from archive_restore.archive.folders import Folder, read_files
from archive_restore.archive.losses import record_loss
from archive_restore.archive.migrations import verdict_fields
from archive_restore.archive.sealed_json import fault_of, highest_number, numbered_name, seal, unseal
from archive_restore.errors import DamageError

Answer = Literal["right", "wrong", "never", "undo"]
Pair = tuple[int, int]

_OWN, _SPARES = "verdicts", "spares/verdicts"


@dataclass(frozen=True)
class Verdict:
    """`right` and `wrong` are about the pose, if there is one. Without one, `wrong` means the same as `never`."""

    a: int  # the ids of two pieces, the lower first
    b: int
    verdict: Answer
    who: str
    when: str  # ISO 8601
    faces: tuple[int, ...] = ()  # with a pose: the ids of the two sides that it is for, the fixed one first
    pose: tuple[float, ...] = ()  # the real and imaginary parts of the rotation and translation between their masks
    lifts_all: bool = False  # an `undo` from before format 3, when a pair had one verdict, whoever gave it

    @property
    def reviewer(self) -> str:
        """The same however the name was capitalised or spaced."""
        return " ".join(self.who.casefold().split())


def _read_verdict(fields: dict[str, Any]) -> Verdict:
    verdict = Verdict(**verdict_fields(fields))
    return replace(verdict, faces=tuple(verdict.faces), pose=tuple(verdict.pose))


def in_force(history: Iterable[Verdict]) -> list[Verdict]:
    """Oldest first. An `undo` lifts its author's last verdict on the pair, and a `right` hides their earlier ones."""
    by_pair: dict[Pair, dict[str, list[tuple[int, Verdict]]]] = defaultdict(lambda: defaultdict(list))
    for number, verdict in enumerate(history):
        by_reviewer = by_pair[verdict.a, verdict.b]
        if verdict.lifts_all:
            by_reviewer.clear()
        elif verdict.verdict == "undo":
            del by_reviewer[verdict.reviewer][-1:]
        elif verdict.a != verdict.b:  # two fragments may have turned out to be one piece, which cannot join itself
            by_reviewer[verdict.reviewer].append((number, verdict))
    standing: dict[int, Verdict] = {}
    for own in (own for by_reviewer in by_pair.values() for own in by_reviewer.values()):
        hidden = [number for number, verdict in own if verdict.verdict == "right"][:-1]
        standing.update((number, verdict) for number, verdict in own if number not in hidden)
    return [standing[number] for number in sorted(standing)]


def _batch_count(folder: Folder, at_least: int) -> int:
    return max(highest_number(folder, _OWN) + 1, highest_number(folder, _SPARES) + 1, at_least)


class VerdictLog:
    def __init__(
        self,
        folder: Folder,
        at_least: int = 0,
        translate: Callable[[Verdict], Verdict] = lambda verdict: verdict,
        translate_back: Callable[[Verdict], Verdict] = lambda verdict: verdict,
    ) -> None:
        """`at_least` so many batches are known to have been stored.

        Each verdict is read through `translate`, and stored through `translate_back`.
        """
        self.folder = folder
        self.batches: list[list[Verdict]] = []
        self._translate = translate
        self._translate_back = translate_back
        names = [numbered_name(_OWN, number) for number in range(_batch_count(folder, at_least))]
        for data in read_files(folder, names):
            self._add(data)

    def _add(self, data: bytes | None) -> None:
        number = len(self.batches)
        body = unseal(data) or unseal(read_files(self.folder, [numbered_name(_SPARES, number)])[0])
        if not body:
            raise DamageError(f"{self.folder.url}/{numbered_name(_OWN, number)} {fault_of(data)}, and has no spare")
        self.batches.append([self._translate(_read_verdict(fields)) for fields in body["verdicts"]])

    def refresh(self) -> None:
        while True:
            (data,) = read_files(self.folder, [numbered_name(_OWN, len(self.batches))])
            if data is None:
                return
            self._add(data)

    def history(self, batches: int | None = None) -> list[Verdict]:
        """Every verdict, oldest first, in so many batches or in all."""
        return [verdict for batch in self.batches[:batches] for verdict in batch]

    def standing(self, batches: int | None = None) -> list[Verdict]:
        return in_force(self.history(batches))

    def append(self, choose: Callable[[list[Verdict]], list[Verdict]]) -> list[Verdict]:
        """Stores what `choose` makes of the history. If another writer comes first, it is asked again."""
        self.refresh()
        while verdicts := choose(self.history()):
            number = len(self.batches)
            data = seal({"verdicts": [asdict(self._translate_back(verdict)) for verdict in verdicts]})
            won = self.folder.create(numbered_name(_OWN, number), data)
            if won:
                self.folder.write({numbered_name(_SPARES, number): data})
            self.refresh()
            if won:
                break
        return verdicts


class VerdictFault(NamedTuple):
    number: int
    message: str  # empty if all that it lacks is a spare, as before format 3
    intact: bytes | None  # either copy; None if the batch is lost


def find_verdict_faults(folder: Folder, at_least: int) -> list[VerdictFault]:
    numbers = range(_batch_count(folder, at_least))
    own = read_files(folder, [numbered_name(_OWN, number) for number in numbers])
    spares = read_files(folder, [numbered_name(_SPARES, number) for number in numbers])
    faults = []
    for number, data, spare in zip(numbers, own, spares, strict=True):
        if not unseal(data):
            message = f"{folder.url}/{numbered_name(_OWN, number)} {fault_of(data)}"
            faults.append(VerdictFault(number, message, spare if unseal(spare) else None))
        elif spare is None:
            faults.append(VerdictFault(number, "", data))
        elif spare != data:
            faults.append(
                VerdictFault(number, f"{folder.url}/{numbered_name(_SPARES, number)} {fault_of(spare)}", data)
            )
    return faults


def mend_verdicts(folder: Folder, fault: VerdictFault) -> None:
    """A lost batch is recorded as a loss, and an empty one takes its number, so that later verdicts still count."""
    names = [numbered_name(subfolder, fault.number) for subfolder in (_OWN, _SPARES)]
    if not fault.intact:
        remains = {name: data for name, data in zip(names, read_files(folder, names), strict=True) if data}
        message = f"{fault.message}: its verdicts are lost. Give them again"
        record_loss(folder, f"verdicts-{fault.number}", message, remains)
    folder.write(dict.fromkeys(names, fault.intact or seal({"verdicts": []})))

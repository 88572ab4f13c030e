"""Reviewers' verdicts: numbered, create-only files beside the manifests, which nothing ever changes or deletes."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from archive_restore.archive.folders import Folder, Span
from archive_restore.archive.manifests import checksum_of
from archive_restore.errors import DamageError

Answer = Literal["right", "wrong", "undo"]
Pair = tuple[int, int]


@dataclass(frozen=True)
class Verdict:
    a: int  # the ids of two pieces, the lower first
    b: int
    verdict: Answer
    who: str
    when: str  # ISO 8601
    faces: Sequence[int] = ()  # with a pose: the ids of the two sides that it is for, the fixed one first
    pose: Sequence[float] = ()  # the real and imaginary parts of the turn and shift between those sides' masks


def _name(number: int) -> str:
    return f"verdicts/{number:012}.json"


class VerdictLog:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.batches = folder, list[list[Verdict]]()
        numbers = (re.fullmatch(r"verdicts/(\d{12})\.json", file.name) for file in folder.list("verdicts"))
        names = [_name(n) for n in range(max((int(number[1]) for number in numbers if number), default=-1) + 1)]
        for data in folder.read([Span(name) for name in names]):
            self._add(data)

    def _add(self, data: bytes | OSError) -> None:
        try:
            if isinstance(data, OSError):
                raise data
            body = json.loads(data)
            if body.pop("checksum") != checksum_of(body):
                raise ValueError("it does not match its checksum")
            self.batches.append([Verdict(**fields) for fields in body["verdicts"]])
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            url = f"{self.folder.url}/{_name(len(self.batches))}"
            raise DamageError(
                f"{url} is damaged ({error}). Verdicts cannot be recomputed: restore it from a backup"
            ) from error

    def refresh(self) -> None:
        while not isinstance(data := self.folder.read([Span(_name(len(self.batches)))])[0], FileNotFoundError):
            self._add(data)

    def standing(self, batches: int | None = None) -> dict[Pair, Verdict]:
        """The verdict in force for each pair, oldest first, after so many batches or after all."""
        latest: dict[Pair, Verdict] = {}
        for verdict in (verdict for batch in self.batches[:batches] for verdict in batch):
            latest.pop((verdict.a, verdict.b), None)
            latest |= {} if verdict.verdict == "undo" else {(verdict.a, verdict.b): verdict}
        return latest

    def append(self, choose: Callable[[dict[Pair, Verdict]], list[Verdict]]) -> list[Verdict]:
        """Stores what `choose` makes of the verdicts in force, atomically: if another writer comes first, it is asked
        again."""
        self.refresh()
        while verdicts := choose(self.standing()):
            body = {"attempt": uuid.uuid4().hex, "verdicts": [asdict(verdict) for verdict in verdicts]}
            won = self.folder.create(
                _name(len(self.batches)), json.dumps(body | {"checksum": checksum_of(body)}).encode()
            )
            self.refresh()
            if won:
                break
        return verdicts

"""The archive as the page sees it. Readers get a finished view at once, while verdicts make the next one."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.pipeline.apply_verdicts import last_amender
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result
from archive_restore.results.stored_result import AMENDMENT, LAYOUT, last_metadata
from archive_restore.review.view import View
from archive_restore.verdicts.resolve import GivenVerdict, Names, record


class ReviewSession:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.log, self._turn = archive, VerdictLog(archive.folder), threading.RLock()
        self.amender, self._layout = last_amender(Inventory(archive)), archive.entries.get(LAYOUT)
        self._seen: object = None
        self.view: View
        self.refresh()

    def refresh(self) -> None:
        """Takes in what other reviewers and jobs have done, and applies any verdict that is waiting."""
        with self._turn:
            archive, log = self.archive, self.log
            if archive.is_behind():
                archive.refresh()
            log.refresh()
            if archive.entries.get(LAYOUT) != self._layout:
                self.amender, self._layout = last_amender(self.amender.inventory.current()), archive.entries.get(LAYOUT)
            if last_metadata(archive).get("verdicts", 0) < len(log.batches) and self.amender.ready:
                with archive.job():
                    self.amender.amend(log)
            if (state := (self._layout, archive.entries.get(AMENDMENT), len(log.batches))) != self._seen:
                self.view, self._seen = View(Result(self.amender.inventory, log), getattr(self, "view", None)), state

    def judge(self, opinions: Sequence[GivenVerdict], who: str) -> list[Verdict]:
        """The verdicts are safe in the archive before anything is solved."""
        with self._turn:
            stored = record(self.log, Names(self.amender.inventory, self.view.result.placed), opinions, who)
            self.refresh()
        return stored

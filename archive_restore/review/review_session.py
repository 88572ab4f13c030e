"""The archive as the page sees it. Readers get a finished view at once, while verdicts make the next one."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from archive_restore.archive.archive import Archive
from archive_restore.pipeline.apply_verdicts import apply_verdicts, verdicts_are_due
from archive_restore.pipeline.loaded_archive import load_as_last_run
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result
from archive_restore.results.stored_result import AMENDMENT, LAYOUT
from archive_restore.review.fragment_search import FragmentSearch
from archive_restore.review.view import View
from archive_restore.verdicts.current_log import open_verdicts
from archive_restore.verdicts.fragment_names import FragmentNames
from archive_restore.verdicts.recording import Additions, record
from archive_restore.verdicts.resolve import GivenVerdict


class ReviewSession:
    view: View  # replaced whole and never changed, so a request takes it once and needs no lock

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._lock = threading.RLock()
        self._viewed_state: object = None
        self._load_run(Inventory(archive))
        self.refresh()

    def refresh(self) -> None:
        """Takes in what other reviewers and jobs have done, and applies any verdict that is waiting."""
        with self._lock:
            if self.archive.is_behind():
                self.archive.refresh()
            self.log.refresh()
            if self.archive.entries.get(LAYOUT) != self._layout:
                self._load_run(self.loaded.inventory.current())
            if verdicts_are_due(self.loaded, self.log):
                with self.archive.job():
                    apply_verdicts(self.loaded, self.log)
            self._update_view()

    def judge(self, verdicts: Sequence[GivenVerdict], who: str) -> Additions:
        """The verdicts are safe in the archive before anything is solved."""
        with self._lock:
            names = FragmentNames(self.loaded.inventory, self.view.result.fragments.placed)
            stored = record(self.log, names, verdicts, who)
            self.refresh()
        return stored

    def _load_run(self, inventory: Inventory) -> None:
        self.loaded = load_as_last_run(inventory)
        self.log = open_verdicts(inventory)
        self._layout = self.archive.entries.get(LAYOUT)
        self._search = FragmentSearch(inventory)

    def _update_view(self) -> None:
        state = self._layout, self.archive.entries.get(AMENDMENT), len(self.log.batches)
        if state != self._viewed_state:
            self.view = View(Result(self.loaded.inventory, self.log), self._search)
            self._viewed_state = state

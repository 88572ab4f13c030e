"""An open archive: its table of keys, and commits that stay safe beside other writers and `gc`."""

from __future__ import annotations

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from archive_restore.archive.folders import Folder, Span
from archive_restore.archive.history import History, is_pruned, list_history, manifest_name
from archive_restore.archive.locations import Location, open_folder
from archive_restore.archive.manifests import (
    DamagedManifest,
    Entry,
    Manifest,
    read_chain,
    read_manifests,
    table_after,
    whole_every,
    write_manifest,
)
from archive_restore.archive.segment_files import Column, Label, segment_of_file
from archive_restore.archive.segments import Segment, Segments
from archive_restore.errors import ArchiveError, DamageError, RestoreError
from archive_restore.meters import observe


def digest(*inputs: object) -> str:
    """A short name for everything that a result depends on: arrays, and whatever JSON can hold."""
    state = hashlib.sha256()
    for value in inputs:
        data = value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value, sort_keys=True).encode()
        state.update(len(data).to_bytes(8) + data)
    return state.hexdigest()[:24]


class Archive:
    def __init__(self, location: Location, create: bool = False, salvage: bool = False) -> None:
        """With `salvage`, damaged manifests are left out and kept in `damage`, and the next commit is whole."""
        self.folder: Folder = open_folder(location)
        self.segments = Segments(self.folder)
        self._salvage = salvage
        self.entries: dict[str, Entry] = {}  # commits change it in place
        self.number = -1  # of the last manifest that it reflects
        self.committed = 0.0  # when that was written; 0 if it does not say
        self.damage: list[DamagedManifest] = []
        if create and not self._holds_segments_or_manifests():
            write_manifest(self.folder, Manifest(0, True, {}))
        self.refresh()

    def _holds_segments_or_manifests(self) -> bool:
        if list_history(self.folder).latest >= 0:
            return True
        return any(segment_of_file(file.name) for file in self.folder.list("segments"))

    def refresh(self) -> None:
        history = list_history(self.folder)
        if not self._catch_up(history):
            self._read_afresh(history)
        if self.damage and not self._salvage:
            raise DamageError(self.damage[0].message)

    def _catch_up(self, history: History) -> bool:
        """Reads only what is new, if that is little and follows on soundly from the manifest that was read last."""
        is_near = 0 <= history.latest - self.number <= whole_every(len(self.entries))
        if self.damage or self.number < history.first or not is_near:
            return False
        found = read_manifests(self.folder, self.number, history.latest)
        intact = [manifest for manifest in found if isinstance(manifest, Manifest)]
        if len(intact) < len(found) or intact[0].time != self.committed:
            return False
        for manifest in intact[1:]:
            self._take(manifest)
        return True

    def _read_afresh(self, history: History) -> None:
        chain, damage = read_chain(self.folder, history)
        if damage and (since := list_history(self.folder)).first > history.first:  # `gc` pruned them meanwhile
            self._read_afresh(since)
            return
        if history.latest < 0:
            if not self._holds_segments_or_manifests():
                raise ArchiveError(f"{self.folder.url}: there is no archive here; `ingest` or `restore` makes one")
            damage = [DamagedManifest(0, f"{self.folder.url}/manifests is missing")]
        self.entries = table_after(chain)
        self.number = history.latest
        self.committed = chain[-1].time if chain else 0
        self.damage = damage

    def _take(self, manifest: Manifest) -> None:
        self.entries = manifest.apply_to(self.entries)
        self.number = manifest.number
        self.committed = manifest.time
        self.damage = []

    def is_behind(self) -> bool:
        """Whether anyone has committed since the last `refresh`, at the cost of two small requests."""
        (following,) = self.folder.read([Span(manifest_name(self.number + 1), 0, 1)])
        return isinstance(following, bytes) or is_pruned(self.folder, self.number + 1)

    def under(self, kind: str) -> dict[str, Entry]:
        """The entries whose keys begin `kind/`, oldest first."""
        prefix = f"{kind}/"
        found = [key for key in list(self.entries) if key.startswith(prefix)]  # another thread may be committing
        found.sort(key=lambda key: (self.entries[key].order, key))
        return {key: self.entries[key] for key in found}

    def segment(self, key: str) -> Segment:
        entry = self.entries.get(key)
        if entry is None or entry.segment is None:
            raise ArchiveError(f"{self.folder.url}: another job changed the archive meanwhile; run the command again")
        return entry.segment

    def commit(
        self, add: Mapping[str, Entry], drop: Iterable[str] = (), provided: Callable[[], bool] = lambda: True
    ) -> bool:
        """Drops, then adds, atomically; a key that exists keeps its value.

        Returns False, and changes nothing, if `provided` does not hold of the table that it would change.
        """
        drop = set(drop)
        while provided():
            manifest = self._next_manifest(add, drop)
            if manifest.number % whole_every(len(self.entries)) == 0 or self.damage:
                manifest = Manifest(manifest.number, True, manifest.apply_to(dict(self.entries)))
            if write_manifest(self.folder, manifest):
                self._take(manifest)
                return True
            observe("retries", 1, label="commit")
            self.refresh()
        return False

    def _next_manifest(self, add: Mapping[str, Entry], drop: set[str]) -> Manifest:
        """It also shows that this job is still alive."""
        number = self.number + 1
        new_keys = [key for key in add if key in drop or key not in self.entries]
        added = {key: replace(add[key], order=number) for key in new_keys}
        job = f"jobs/{self.segments.job}"
        if self.segments.job and job not in drop:
            if job not in self.entries:
                raise ArchiveError(f"{self.folder.url}: `gc` took this job for dead; run the command again")
            added[job] = replace(self.entries[job], metadata={"seen": time.time()})
        return Manifest(number, False, added, drop)

    def label(self, key: str) -> Label:
        """For a lasting segment that is decided on now. Its revision is above all that this writer has seen."""
        revisions = (entry.metadata.get("revision", 0) for entry in self.entries.values())
        return Label(key, max(self.number, *revisions, 0) + 1, time.time())

    def commit_lasting(self, segment: Segment, label: Label, provided: Callable[[], bool] = lambda: True) -> bool:
        return self.commit({label.key: Entry.lasting(segment, label)}, label.replaces, provided)

    def keep(self, key: str, columns: Mapping[str, Column]) -> None:
        """Stores what cannot be recomputed, in place of whatever the key held."""
        label = self.label(key)._replace(replaces=[key])
        self.commit_lasting(self.segments.write(columns, label), label)

    @contextmanager
    def job(self) -> Iterator[Archive]:
        """While a job is listed, `gc` spares what it writes and all that it may still read."""
        name = uuid.uuid4().hex[:12]
        self.commit({f"jobs/{name}": Entry(metadata={"seen": time.time()})})
        self.segments = Segments(self.folder, name)
        try:
            yield self
        finally:
            with suppress(RestoreError):  # if the storage is gone, `gc` will clear the entry in time
                self.commit({}, drop=[f"jobs/{name}"])
            self.segments = Segments(self.folder)

"""The one way into an output folder. It deletes or overwrites only what an export wrote and nobody has changed since.

A file's stamp is enough to tell that it need not be written again. Before one is deleted or overwritten, it is read,
and its checksum must be in the ledger.
"""

from __future__ import annotations

import posixpath
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import IO, NamedTuple

from archive_restore.archive.folders import Folder, Listed, Span
from archive_restore.errors import StorageError
from archive_restore.export.checksums import checksum_files, checksum_of, checksum_of_stream, read_in_parts
from archive_restore.results.export_ledger import (
    FIXED_NAMES,
    OUTPUT_MARK,
    PICTURE_NAMES,
    Written,
    journal_name,
    pack_files,
    read_ledger,
)

COPIES_FOLDER = "before-upgrade"  # for the files of an export that kept no ledger
_BESIDE = re.compile(r"\.new(-\d+)?(?=\.\w+$|$)")


class Displaced(NamedTuple):
    """A name that a file of the user's holds, and where the export's file went instead."""

    taken: str
    written: str


def _names_for(wanted: str) -> Iterator[str]:
    """`index.html`, `index.new.html`, `index.new-2.html`, and so on."""
    stem, suffix = posixpath.splitext(wanted)
    yield wanted
    yield f"{stem}.new{suffix}"
    yield from (f"{stem}.new-{number}{suffix}" for number in count(2))


def _wanted_name(name: str) -> str:
    return _BESIDE.sub("", name)


def _subfolder(name: str) -> str:
    """The first part of its path; empty for a file at the top."""
    return name.partition("/")[0] if "/" in name else ""


class OutputFolder:
    def __init__(self, folder: Folder) -> None:
        self.url = folder.url
        self.displaced: list[Displaced] = []
        self.copies: list[str] = []  # made of inherited files, before they were replaced
        self._folder = folder
        self._ledger = read_ledger(folder)
        self._listings: dict[str, dict[str, Listed]] = {}  # by subfolder, as before this export
        self._chosen: dict[str, str] = {}  # by wanted name
        self._unstamped: set[str] = set()  # written or checked since the ledger was saved
        if self._ledger.has_plain_mark:
            self._inherit()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Brings the ledger up to date at the end, also after an error."""
        if self._ledger.has_plain_mark or not self._ledger.files:
            self.save_ledger()
        try:
            yield
        except BaseException:
            with suppress(StorageError):  # the journal has it all
                self.save_ledger()
            raise
        self.save_ledger()

    def name_for(self, wanted: str) -> str:
        """Where a file will be written: under the wanted name, or beside it if that is taken."""
        self._choose_names([wanted])
        return self._chosen[wanted]

    def folder_for(self, wanted: str) -> str:
        """Likewise, for files that must stay together: a folder in which nothing but hidden files is the user's."""
        name = next(name for name in _names_for(wanted) if self._holds_only_ours(name))
        if name != wanted:
            self.displaced.append(Displaced(wanted, name))
        return name

    def write(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Returns where each file went, by its wanted name."""
        if not files:
            return {}
        self._choose_names(files)
        names = {wanted: self._chosen[wanted] for wanted in files}
        with self._replacing({names[wanted]: checksum_of(data) for wanted, data in files.items()}):
            self._folder.write({names[wanted]: data for wanted, data in files.items()}, durable=False)
        return names

    def upload(self, wanted: str, stream: IO[bytes], durable: bool = False) -> str:
        """One file of any size, from the start of a stream. Returns where it went."""
        state = checksum_of_stream(stream)
        name = self.name_for(wanted)
        with self._replacing({name: state}):
            self._folder.upload(name, stream, durable)
        return name

    def read(self, name: str) -> bytes:
        data = self._folder.read([Span(name)])[0]
        if isinstance(data, OSError):
            raise StorageError(f"{self.url}/{name}: {data.strerror or data}")
        return data

    def holdings(self, pattern: re.Pattern[str]) -> dict[str, str]:
        """Where the unchanged files of earlier exports lie, by their wanted names, for those that fit the pattern."""
        names = self._in_ledger(pattern)
        untouched = {name for name in names if self._has_its_stamp(name)}
        held = untouched | self._intact(set(names) - untouched)
        return {_wanted_name(name): name for name in names if name in held}

    def clear(self, pattern: re.Pattern[str], keep: Collection[str] = ()) -> None:
        """Deletes the unchanged files of earlier exports whose wanted names fit the pattern, but for those to keep."""
        self._delete_intact(set(self._in_ledger(pattern)).difference(keep))

    def clear_folder(self, folder_name: str, keep: Collection[str]) -> None:
        """Likewise, for all that lies in a folder."""
        self._delete_intact({file.name for file in self._folder.list(folder_name)}.difference(keep))

    def is_inherited(self, name: str) -> bool:
        """Whether it is from an export that kept no ledger, and so will be copied and then replaced."""
        return name in self._ledger.inherited and self._exists(name)

    def leave_alone(self, name: str) -> None:
        """Takes an inherited file for the user's."""
        self._ledger.inherited.discard(name)

    def save_ledger(self) -> None:
        ledger = self._ledger
        self._note_stamps()
        self._folder.write({OUTPUT_MARK: pack_files(ledger.files, ledger.inherited)})
        if ledger.journal_pages:
            self._folder.delete([journal_name(page) for page in range(ledger.journal_pages, 0, -1)])
        ledger.journal_pages = 0
        ledger.has_plain_mark = False

    def _inherit(self) -> None:
        """Pictures that are named by a hash are taken as they are. Masters are records, and are left alone."""
        ledger = self._ledger
        ledger.inherited = {name for name in ledger.files if FIXED_NAMES.fullmatch(name)}
        pictures = [name for name in ledger.files if PICTURE_NAMES.fullmatch(name) and self._exists(name)]
        listed = [self._listing(_subfolder(name))[name] for name in pictures]
        states = checksum_files(self._folder, {file.name: file.size for file in listed})
        for file in listed:
            if file.name in states:
                ledger.files[file.name] = [states[file.name]._replace(stamp=file.stamp)]

    def _choose_names(self, wanted_names: Iterable[str]) -> None:
        unchosen = [wanted for wanted in wanted_names if wanted not in self._chosen]
        free = self._writable(unchosen)
        for wanted in unchosen:
            if wanted in free:
                self._chosen[wanted] = wanted
                continue
            self._chosen[wanted] = next(name for name in _names_for(wanted) if self._writable([name]))
            self.displaced.append(Displaced(wanted, self._chosen[wanted]))

    def _writable(self, names: Collection[str]) -> set[str]:
        intact = self._intact(names)
        return {name for name in names if name in intact or name in self._ledger.inherited or not self._exists(name)}

    def _holds_only_ours(self, folder_name: str) -> bool:
        names = {file.name for file in self._folder.list(folder_name)}
        shown = {name for name in names if not posixpath.basename(name).startswith(".")}
        return self._intact(shown) == shown

    @contextmanager
    def _replacing(self, states: Mapping[str, Written]) -> Iterator[None]:
        """While files are being written, the ledger knows both their old states and their new."""
        for name in states:
            if self.is_inherited(name):
                self._keep_a_copy(name)
        self._announce({name: [state] for name, state in states.items()})
        yield
        for name, state in states.items():
            self._ledger.files[name] = [state]
            self._ledger.inherited.discard(name)
            self._unstamped.add(name)

    def _announce(self, files: dict[str, list[Written]]) -> None:
        page = self._ledger.journal_pages + 1
        self._folder.write({journal_name(page): pack_files(files)}, durable=False)
        self._ledger.journal_pages = page
        for name, states in files.items():
            self._ledger.files.setdefault(name, []).extend(states)

    def _keep_a_copy(self, name: str) -> None:
        """The copy has no state in the ledger, so no export will touch it."""
        copy = next(free for free in _names_for(f"{COPIES_FOLDER}/{name}") if not self._exists(free))
        self._announce({copy: []})
        with tempfile.TemporaryFile() as spool:
            try:
                spool.writelines(read_in_parts(self._folder, name))
            except OSError as error:
                raise StorageError(f"{self.url}/{name}: {error.strerror or error}") from error
            spool.seek(0)
            self._folder.upload(copy, spool)
        self.copies.append(copy)

    def _delete_intact(self, names: Collection[str]) -> None:
        intact = self._intact(names)
        if not intact:
            return
        self._folder.delete(sorted(intact, reverse=True))  # so a thumbnail goes before the picture that it vouches for
        for name in intact:
            del self._ledger.files[name]
            self._listings.get(_subfolder(name), {}).pop(name, None)

    def _in_ledger(self, pattern: re.Pattern[str]) -> list[str]:
        return [name for name, states in self._ledger.files.items() if states and pattern.fullmatch(_wanted_name(name))]

    def _listing(self, subfolder: str) -> dict[str, Listed]:
        if subfolder not in self._listings:
            self._listings[subfolder] = {file.name: file for file in self._folder.list(subfolder)}
        return self._listings[subfolder]

    def _exists(self, name: str) -> bool:
        """The top is never listed, since all else that the user keeps in the folder would be listed with it."""
        if _subfolder(name):
            return name in self._listing(_subfolder(name))
        return not isinstance(self._folder.read([Span(name, 0, 1)])[0], FileNotFoundError)

    def _has_its_stamp(self, name: str) -> bool:
        listed = self._listing(_subfolder(name)).get(name) if _subfolder(name) else None
        if listed is None or not listed.stamp:
            return False
        return any((state.size, state.stamp) == (listed.size, listed.stamp) for state in self._ledger.files[name])

    def _intact(self, names: Iterable[str]) -> set[str]:
        """Those that are as an export left them, by their checksums. One that has changed is the user's for good."""
        files = self._ledger.files
        sizes = {name: max(state.size for state in files[name]) for name in names if files.get(name)}
        intact = set()
        for name, found in checksum_files(self._folder, sizes).items():
            is_known = any(state.checksum == found.checksum for state in files[name])
            files[name] = [found] if is_known else []
            if is_known:
                intact.add(name)
                self._unstamped.add(name)
        return intact

    def _note_stamps(self) -> None:
        """Of the files that were written or checked. Files that are gone from the same subfolders leave the ledger."""
        subfolders = {_subfolder(name) for name in self._unstamped} - {""}
        for subfolder in subfolders:
            self._listings.pop(subfolder, None)
        files = self._ledger.files
        for name in [name for name in files if _subfolder(name) in subfolders]:
            listed = self._listing(_subfolder(name)).get(name)
            if listed is None:
                del files[name]
            elif name in self._unstamped:
                files[name] = [state._replace(stamp=listed.stamp) for state in files[name]]
        self._unstamped.clear()

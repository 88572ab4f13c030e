"""After any sequence of events, every scan and verdict is there, was removed by the user, or was named as lost."""

import hashlib
import itertools
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run
from support import files_by_source

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import read_files
from archive_restore.archive.locations import open_folder
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import DamageError
from archive_restore.results.inventory import Inventory

picks = st.integers(0, 10**6)
# A file is picked by its kind first, since the files that matter most are few.
KINDS = ["manifests/", "verdicts/", "spares/", "/scans/c/", "/files/c/", "/masks/c/", "/fragments/c/", "zarr.json", ""]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def scanned_again(data):
    rgba = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    rgba[..., :3] = rgba[..., :3] * 0.97
    return cv2.imencode(".png", np.rot90(rgba))[1].tobytes()


def pick(things, number):
    return sorted(things)[number % len(things)]


class Keeper(RuleBasedStateMachine):
    """A keeper with one box of files, who remembers what was given to the archive."""

    def __init__(self, root, scratch, pieces):
        super().__init__()
        self.root, self.scratch, self.unseen = root, scratch, list(pieces)
        self.archive = f"{root}/archive"
        self.box, self.moves = open_folder(f"{root}/box 0"), 0
        self.files = {}  # in the box, by name
        self.given = {}  # the bytes of each scan that the archive owes, by checksum
        self.withdrawn, self.superseded, self.erased = set(), set(), {}
        self.verdicts = []

    def put(self, name, data):
        self.box.write({name: data})
        self.files[name] = data
        api.ingest(self.box.url, self.archive)
        if data:
            self.given[sha256(data)] = data

    def ids(self):
        return {scan.sha256: scan.scan for scan in api.scans(self.archive) if scan.scan}

    def fragments(self):
        return [f"f{fragment:016x}" for fragment in Inventory(Archive(self.archive)).ids]

    def whole_files(self):
        in_use = self.given.keys() - self.withdrawn
        return [name for name, data in self.files.items() if sha256(data) in in_use]

    @initialize()
    def first_box(self):
        self.files = {f"{number}.png": self.unseen.pop() for number in range(4)}
        self.box.write(self.files)
        self.given = {sha256(data): data for data in self.files.values()}
        api.ingest(self.box.url, self.archive)
        api.run(self.archive)
        self.verdict(0, 1, "wrong")

    @precondition(lambda self: self.unseen)
    @rule(name=st.integers(0, 5))
    def ingest_another_piece(self, name):
        self.put(f"{name}.png", self.unseen.pop())

    @precondition(whole_files)
    @rule(number=picks)
    def rescan(self, number):
        name = pick(self.whole_files(), number)
        self.superseded.add(sha256(self.files[name]))
        self.put(name, scanned_again(self.files[name]))

    @precondition(whole_files)
    @rule(number=picks, delete=st.booleans())
    def spoil_an_original(self, number, delete):
        name = pick(self.whole_files(), number)
        if delete:
            self.box.delete([name])
            del self.files[name]
        else:
            self.put(name, b"")

    @precondition(lambda self: self.files)
    @rule()
    def move(self):
        self.box.delete(list(self.files))
        self.moves += 1
        self.box = open_folder(f"{self.root}/box {self.moves}")
        self.box.write(self.files)
        api.ingest(self.box.url, self.archive)

    @precondition(lambda self: self.given)
    @rule(number=picks, erase=st.booleans())
    def remove(self, number, erase):
        checksum = pick(self.given, number)
        self.withdrawn.add(checksum)
        if erase:
            self.erase(checksum, self.ids()[checksum])
        else:
            api.remove([self.ids()[checksum]], self.archive)

    def erase(self, checksum, scan):
        api.gc(self.archive, idle_minutes=0)  # a job whose last manifest was deleted looks alive
        api.remove([scan], self.archive, erase=True)
        self.erased[checksum] = self.given.pop(checksum)

    @rule(one=picks, other=picks, answer=st.sampled_from(["right", "wrong"]))
    def verdict(self, one, other, answer):
        if len(fragments := self.fragments()) < 2:
            return
        a = pick(fragments, one)
        b = pick(set(fragments) - {a}, other)
        who = f"keeper {len(self.verdicts)}"
        (self.scratch / "verdicts.csv").write_text(f"a,b,verdict,who\n{a},{b},undo,\n{a},{b},{answer},{who}")
        api.verdicts(self.scratch / "verdicts.csv", self.archive)
        self.verdicts.append((answer, who))

    @rule()
    def gc(self):
        api.gc(self.archive, idle_minutes=0)

    @rule()
    def verify(self):
        assert api.verify(self.archive).lost == []

    def damage(self, kind, number, how, gc_first):
        folder, ids = open_folder(self.archive), self.ids()
        name = pick([file.name for file in folder.list() if kind in file.name], number)
        data = bytearray(read_files(folder, [name])[0])
        data[number % len(data)] ^= 1 << number % 8
        if how == "delete":
            folder.delete([name])
        else:
            folder.write({name: bytes(data if how == "flip" else data[: len(data) // 2 - 1])})
        if gc_first:
            with suppress(DamageError):
                api.gc(self.archive, idle_minutes=0)
        lost = api.verify(self.archive).lost
        named = {checksum for checksum in self.given if any(ids[checksum] in message for message in lost)}
        assert len(named) == len(lost), lost
        assert not named or "/files/c/" in name, "only a scan's own bytes have no spare"
        assert named.isdisjoint(map(sha256, self.files.values())), "an original that is still there mends it"
        if named:
            api.gc(self.archive, idle_minutes=0)
            api.remove([ids[checksum] for checksum in named], self.archive, erase=True)
            self.erased |= {checksum: self.given.pop(checksum) for checksum in named}

    _damage = rule(
        kind=st.sampled_from(KINDS),
        number=picks,
        how=st.sampled_from(["flip", "cut", "delete"]),
        gc_first=st.booleans(),
    )

    @_damage
    def damage_a_file(self, **choices):
        self.damage(**choices)

    @_damage
    def damage_another_file(self, **choices):
        self.damage(**choices)

    @invariant()
    def every_scan_is_there_in_the_state_that_the_keeper_left_it(self):
        inventory = Inventory(Archive(self.archive))
        held = [inventory.batches.read(content, "files") for content in inventory.batches.held]
        assert sorted(held) == sorted(self.given.values())
        expected = dict.fromkeys(self.given, "in use") | dict.fromkeys(self.superseded, "superseded")
        expected |= dict.fromkeys(self.withdrawn, "withdrawn") | dict.fromkeys(self.erased, "erased")
        assert sorted((scan.sha256, scan.state) for scan in api.scans(self.archive) if scan.scan) == sorted(
            expected.items()
        )

    @invariant()
    def every_verdict_is_there(self):
        stored = itertools.chain(*VerdictLog(open_folder(self.archive)).batches)
        assert [(verdict.verdict, verdict.who) for verdict in stored if verdict.verdict != "undo"] == self.verdicts

    def teardown(self):
        folder = open_folder(self.archive)
        files = read_files(folder, [file.name for file in folder.list()])
        assert not any(erased in data for erased in self.erased.values() for data in files)


@pytest.mark.parametrize(("store", "examples"), [("disk", 8), ("s3", 3)])
def test_after_any_sequence_of_events_nothing_is_lost_in_silence(store, examples, heap, tmp_path, request):
    root = tmp_path if store == "disk" else request.getfixturevalue("bucket")
    pieces = [(heap / "scans" / file).read_bytes() for file in files_by_source(heap)["astronaut"]]
    numbers = itertools.count()
    run(
        lambda: Keeper(f"{root}/{next(numbers)}", tmp_path, pieces),
        settings=settings(
            max_examples=examples,
            stateful_step_count=14,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )

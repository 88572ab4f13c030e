"""An export deletes or overwrites only what an export wrote, and nobody has changed since."""

import os
import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from support import table

from archive_restore import api
from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.locations import open_folder
from archive_restore.export import checksums
from archive_restore.export.output_folder import OutputFolder
from archive_restore.results.export_ledger import OUTPUT_MARK, exported_files

EVERYTHING = re.compile(".+")
PLAIN_MARK = b"An export of archive-restore. `ingest` passes over this folder.\n"
PICTURE = "assemblies/a0123456789abcdef.png"


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return open_folder(tmp_path if request.param == "disk" else request.getfixturevalue("bucket"))


@contextmanager
def export_to(folder):
    out = OutputFolder(folder)
    with out.writing():
        yield out


def contents(folder):
    names = [file.name for file in folder.list() if not file.name.startswith(OUTPUT_MARK)]
    return {name: b"".join(checksums.read_in_parts(folder, name)) for name in names}


class PowerCut(BaseException):
    pass


@dataclass(frozen=True)
class WatchedFolder(DiskFolder):
    """Notes what is read, and stops for good after so many changes."""

    changes_left: list = field(default_factory=lambda: [10**6])
    reads: list = field(default_factory=list)

    def _change(self):
        self.changes_left[0] -= 1
        if self.changes_left[0] < 0:
            raise PowerCut

    def read(self, spans):
        self.reads.extend(span.name for span in spans)
        return super().read(spans)

    def write(self, files, durable=True):
        for name, data in files.items():
            self._change()
            super().write({name: data}, durable)

    def delete(self, names):
        for name in names:
            self._change()
            super().delete([name])


@pytest.mark.parametrize("name", ["index.html", "pages/plates-1.html"])
def test_ours_goes_beside_the_users_file_and_returns_once_that_is_gone(folder, name):
    beside = name.replace(".html", ".new.html")
    folder.write({name: b"theirs"})
    for data in (b"first", b"second"):
        with export_to(folder) as out:
            assert out.write({name: data}) == {name: beside}
            out.clear(EVERYTHING, keep=[beside])
        assert out.displaced == [(name, beside)]
        assert contents(folder) == {name: b"theirs", beside: data}
    folder.delete([name])
    with export_to(folder) as out:
        out.clear(EVERYTHING, keep=out.write({name: b"third"}).values())
    assert contents(folder) == {name: b"third"}


@pytest.mark.parametrize("changed", [b"OURS", b"ours and more", b"our", b"ours" * 4])
def test_a_changed_file_is_neither_overwritten_nor_deleted(folder, changed, monkeypatch):
    monkeypatch.setattr(checksums, "PART_BYTES", 4)
    with export_to(folder) as out:
        out.write({"a.csv": b"ours", "b/c.png": b"ours", "b/kept.png": b"ours" * 2})
    folder.write({"a.csv": changed, "b/c.png": changed})
    with export_to(folder) as out:
        out.write({"a.csv": b"again"})
        out.clear(EVERYTHING, keep=["a.new.csv"])
    assert contents(folder) == {"a.csv": changed, "a.new.csv": b"again", "b/c.png": changed}


def test_a_change_that_keeps_size_and_time_is_still_noticed(tmp_path):
    with export_to(open_folder(tmp_path)) as out:
        out.write({PICTURE: b"ours"})
    before = (tmp_path / PICTURE).stat()
    (tmp_path / PICTURE).write_bytes(b"OURS")
    os.utime(tmp_path / PICTURE, ns=(before.st_atime_ns, before.st_mtime_ns))
    with export_to(open_folder(tmp_path)) as out:
        out.clear(EVERYTHING)
    assert (tmp_path / PICTURE).read_bytes() == b"OURS"


def test_a_picture_is_read_again_only_when_its_stamp_has_changed(tmp_path):
    with export_to(open_folder(tmp_path)) as out:
        out.write({PICTURE: b"ours"})

    def reads():
        watched = WatchedFolder(str(tmp_path))
        with export_to(watched) as out:
            assert out.holdings(EVERYTHING) == {PICTURE: PICTURE}
        return watched.reads.count(PICTURE)

    assert reads() == 0
    os.utime(tmp_path / PICTURE, (1, 1))
    assert [reads(), reads()] == [1, 0]


@pytest.mark.parametrize("changes", range(9))
def test_after_a_crash_at_any_step_what_we_wrote_is_still_ours(tmp_path, changes):
    def export(folder, data):
        with export_to(folder) as out:
            out.write({"a.csv": data, PICTURE: data})
            out.write({f"plates/{data.decode()}.jpg": data})
            out.clear(re.compile("plates/.+"), keep=[f"plates/{data.decode()}.jpg"])

    folder = open_folder(tmp_path)
    export(folder, b"first")
    with pytest.raises(PowerCut):
        export(WatchedFolder(folder.url, changes_left=[changes]), b"second")
    assert {file.name for file in folder.list()} <= exported_files(folder, "")
    export(folder, b"third")
    assert contents(folder) == dict.fromkeys(["a.csv", PICTURE, "plates/third.jpg"], b"third")


def test_a_damaged_ledger_costs_only_a_second_copy(tmp_path):
    folder = open_folder(tmp_path)
    folder.write({OUTPUT_MARK: b'{"abo', "joins.csv": b"whose?", PICTURE: b"whose?"})
    with export_to(folder) as out:
        out.clear(EVERYTHING)
        out.write({"joins.csv": b"ours"})
    assert contents(folder) == {"joins.csv": b"whose?", "joins.new.csv": b"ours", PICTURE: b"whose?"}


def test_files_that_belong_together_move_together(tmp_path):
    folder = open_folder(tmp_path)
    with export_to(folder) as out:
        out.write({"iiif/a1/manifest.json": b"ours", "iiif/a1/image/info.json": b"ours"})
    folder.write({"iiif/a1/.DS_Store": b"a file manager's"})
    assert OutputFolder(folder).folder_for("iiif/a1") == "iiif/a1"
    folder.write({"iiif/a1/manifest.json": b"annotated"})
    assert OutputFolder(folder).folder_for("iiif/a1") == "iiif/a1.new"


@pytest.mark.parametrize("has_ledger", [True, False])
def test_only_an_exports_own_files_are_kept_from_ingest(tmp_path, has_ledger):
    out = open_folder(tmp_path / "box/out")
    if has_ledger:
        with export_to(out) as writer:
            writer.write({PICTURE: b"ours", "index.html": b"ours"})
    else:
        out.write({OUTPUT_MARK: PLAIN_MARK, PICTURE: b"ours", "index.html": b"ours"})
    out.write({"0001.png": b"a scan", "plates/0002.jpg": b"a scan"})
    expected = {f"box/out/{name}" for name in (OUTPUT_MARK, PICTURE, "index.html")}
    assert exported_files(open_folder(tmp_path), "box/out/") == expected


def test_an_export_into_a_folder_of_the_users_takes_nothing_and_its_links_follow(restored, tmp_path):
    theirs = dict.fromkeys(["index.html", "pages.pdf", "assemblies.glb", "joins.csv", "pages/plates-1.html"], b"mine")
    folder = open_folder(tmp_path)
    folder.write(theirs)
    done = api.export(restored / "archive", tmp_path, pictures=False)
    assert theirs.items() <= contents(folder).items()
    assert done.displaced == [("joins.csv", "joins.new.csv"), ("index.html", "index.new.html")]
    assert done.gallery == str(tmp_path / "index.new.html")
    assert 'href="joins.new.csv"' in (tmp_path / "index.new.html").read_text()


def test_answers_and_a_retouched_picture_outlast_the_next_export(own_result):
    out = own_result / "out"
    answered = (out / "questions.csv").read_bytes().replace(b",,", b",right,", 1)
    (out / "questions.csv").write_bytes(answered)
    picture = min((out / "assemblies").iterdir())
    drawn = picture.read_bytes()
    picture.write_bytes(b"retouched")
    api.export(own_result / "archive", out)
    assert (out / "questions.csv").read_bytes() == answered
    assert {row["verdict"] for row in table(out / "questions.new.csv")} == {""}
    assert (picture.read_bytes(), picture.with_suffix(".new.png").read_bytes()) == (b"retouched", drawn)
    assert f"{picture.stem}.new.png" in (out / "index.html").read_text()


@pytest.mark.parametrize("answered", [True, False])
def test_a_folder_without_a_ledger_is_updated_and_keeps_what_was_typed(restored, tmp_path, answered):
    out = shutil.copytree(restored / "out", tmp_path / "out")
    questions = (out / "questions.csv").read_bytes().replace(b",,", b",right,", int(answered))
    record = "pdf/a0123456789abcdef.pdf"
    (out / "lineage.csv").unlink()  # version 0.2 wrote none
    folder = open_folder(out)
    folder.write({OUTPUT_MARK: PLAIN_MARK, "placements.csv": b"typed", "questions.csv": questions})
    folder.write({PICTURE: b"out of date", record: b"a record"})
    pictures = {path: path.stat().st_mtime_ns for path in (out / "thumbnails").iterdir()}
    done = api.export(restored / "archive", out)
    assert table(out / "placements.csv") == table(restored / "out/placements.csv")
    assert (out / "before-upgrade/placements.csv").read_bytes() == b"typed"
    assert "before-upgrade/placements.csv" in done.copies
    assert (out / "questions.csv").read_bytes() == questions
    assert done.displaced == [("questions.csv", "questions.new.csv")] * answered
    assert not (out / PICTURE).exists() and (out / record).exists()
    assert pictures == {path: path.stat().st_mtime_ns for path in (out / "thumbnails").iterdir()}
    assert api.export(restored / "archive", out).copies == []

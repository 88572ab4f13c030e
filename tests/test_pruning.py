"""`gc`'s pruning of old manifests, and commits on a large table."""

import shutil

import numpy as np
import pytest

from archive_restore import api
from archive_restore.archive import manifests
from archive_restore.archive.archive import Archive
from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.history import list_history, manifest_name
from archive_restore.archive.locations import open_folder
from archive_restore.archive.manifests import Entry, read_manifests
from archive_restore.archive.sealed_json import numbers_in
from archive_restore.errors import ArchiveError


@pytest.fixture(params=["disk", "s3"])
def url(request, tmp_path):
    return str(tmp_path / "archive") if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture(autouse=True)
def every_fourth_is_whole(monkeypatch):
    monkeypatch.setattr(manifests, "LEAST_WHOLE_EVERY", 4)


def commit_until(url, number):
    """Each commit adds the key of its own number."""
    archive = Archive(url, create=True)
    while archive.number < number:
        archive.commit({f"kept/{archive.number + 1}": Entry()})
    return archive


def numbers(url):
    return numbers_in(open_folder(url).list("manifests"), "manifests")


def test_gc_keeps_the_last_two_whole_manifests_and_all_that_follow(url):
    for latest, first in ((6, 0), (14, 8), (14, 8), (16, 12)):
        entries = commit_until(url, latest).entries
        api.gc(url)
        assert numbers(url) == list(range(first, latest + 1))
        assert Archive(url).entries == entries
    assert len(open_folder(url).list("manifests/first")) == 2


def test_stale_writers_never_win_a_pruned_number(url):
    stale = [commit_until(url, number) for number in (2, 3, 3, 7)]
    reader = Archive(url)
    commit_until(url, 14)
    api.gc(url)
    for writer, archive in enumerate(stale):
        assert archive.commit({f"late/{writer}": Entry(), "kept/9": Entry(metadata={"late": True})})
        assert archive.number == 15 + writer
    assert (len(Archive(url).under("late")), Archive(url).entries["kept/9"].metadata) == (4, {})
    api.gc(url)
    assert numbers(url) == list(range(12, 19))
    assert reader.is_behind()
    reader.refresh()
    assert reader.entries == Archive(url).entries and not reader.is_behind()


def test_a_writer_loses_though_gc_prunes_just_before_it_creates_its_number(tmp_path, monkeypatch):
    writer = commit_until(tmp_path, 2)
    create = DiskFolder.create

    def overtaken(self, name, data):
        monkeypatch.setattr(DiskFolder, "create", create)
        commit_until(tmp_path, 14)
        api.gc(tmp_path)
        return create(self, name, data)

    monkeypatch.setattr(DiskFolder, "create", overtaken)
    assert not writer.commit({"late/x": Entry()}, provided=lambda: "kept/3" not in writer.entries)
    assert not Archive(tmp_path).under("late")


def test_a_reader_that_gc_overtakes_sees_no_damage(tmp_path, monkeypatch):
    commit_until(tmp_path, 2)
    read = DiskFolder.read

    def overtaken(self, spans):
        monkeypatch.setattr(DiskFolder, "read", read)
        commit_until(tmp_path, 14)
        api.gc(tmp_path)
        return read(self, spans)

    monkeypatch.setattr(DiskFolder, "read", overtaken)
    assert len(Archive(tmp_path).entries) == 14


def test_a_running_job_holds_back_the_pruning_until_it_is_struck_off(url):
    with commit_until(url, 8).job() as first:
        segment = first.segments.write({"x": np.arange(3)})
        first.commit({"read/x": Entry(segment)})
    with commit_until(url, 12).job() as running:
        Archive(url).commit({}, drop=["read/x"])
        commit_until(url, 24)
        for _ in range(2):
            assert api.gc(url).segments == 0
            assert numbers(url) == list(range(8, 25))
        assert api.gc(url, idle_minutes=0).segments == 1
        assert numbers(url)[0] == 20
        with pytest.raises(ArchiveError, match="took this job for dead"):
            running.commit({"late/x": Entry(segment)})
    assert not Archive(url).under("late")


@pytest.mark.parametrize("how", ["cut", "delete"])
def test_damage_to_any_one_file_that_is_left_costs_at_most_its_own_change(tmp_path, how):
    pruned = tmp_path / "pruned"
    commit_until(pruned, 2)
    shutil.copytree(pruned, tmp_path / "early")
    keys = set(commit_until(pruned, 14).entries)
    api.gc(pruned)
    files = [file.name for file in open_folder(pruned).list()]
    assert len(files) == 7 + 2
    for case, name in enumerate(files):
        archive = shutil.copytree(tmp_path / "early", tmp_path / str(case))
        stale = Archive(archive, salvage=True)
        shutil.rmtree(archive)
        shutil.copytree(pruned, archive)
        (archive / name).unlink() if how == "delete" else (archive / name).write_text("{")
        stale.commit({"late/x": Entry()})
        api.gc(archive)
        own_change = {f"kept/{number}" for number in range(8, 15) if manifest_name(number) == name}
        assert set(Archive(archive).entries) | own_change == keys | {"late/x"}


def test_scans_outlive_the_last_whole_manifest_of_a_pruned_archive_and_verify_renews_the_mark(own_archive, restored):
    commit_until(own_archive, Archive(own_archive).number + 12)
    api.gc(own_archive)
    first, latest = list_history(open_folder(own_archive))
    assert first > max(entry.order for entry in Archive(own_archive).under("scans").values())
    spare = next((own_archive / "manifests/first/spare").iterdir())
    spare.unlink()
    (own_archive / manifest_name(latest - latest % 4)).write_text("{")
    done = api.verify(own_archive)
    assert (len(done.repaired), done.lost, spare.exists()) == (1, [], True)
    assert api.scans(own_archive) == api.scans(restored / "archive")


def test_a_commit_neither_copies_a_large_table_nor_writes_it_often_and_a_loser_reads_only_what_is_new(tmp_path):
    archive = Archive(tmp_path, create=True)
    archive.commit({f"many/{number}": Entry() for number in range(16 * manifests.KEYS_PER_MANIFEST)})
    table = archive.entries
    commit_until(tmp_path, 10)
    archive.commit({"late/x": Entry()})
    assert archive.entries is table and table == Archive(tmp_path).entries
    commit_until(tmp_path, 33)
    assert [manifest.number for manifest in read_manifests(archive.folder, 0, 33) if manifest.whole] == [0, 16, 32]


def test_a_reader_whose_last_manifest_was_lost_and_written_anew_starts_afresh(tmp_path):
    reader = commit_until(tmp_path, 2)
    (tmp_path / manifest_name(2)).unlink()
    Archive(tmp_path).commit({"other/x": Entry()})
    reader.refresh()
    assert set(reader.entries) == {"kept/1", "other/x"}

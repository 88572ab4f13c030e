"""One contract for every kind of folder, and the archive on top of each."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from archive_restore.archive import manifests
from archive_restore.archive.archive import Archive
from archive_restore.archive.folders import Span
from archive_restore.archive.garbage import strike_off_idle_jobs, sweep
from archive_restore.archive.history import manifest_name
from archive_restore.archive.inspection import Inspection
from archive_restore.archive.locations import open_folder
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segments
from archive_restore.archive.strays import list_segments
from archive_restore.archive.tables import PLACEMENT
from archive_restore.errors import ArchiveError, DamageError, StorageError


@pytest.fixture(params=["disk", "s3"])
def url(request, tmp_path):
    return str(tmp_path / "folder") if request.param == "disk" else request.getfixturevalue("bucket") + "/some prefix"


@pytest.fixture
def folder(url):
    return open_folder(url)


def test_files_are_written_listed_read_in_part_and_deleted_whatever_their_names(folder):
    files = {"a/b [1]*.bin": b"0123456789", "a/b 1.bin": b"other", "ab/é?#%41+.txt": b"", "c": b"x"}
    assert folder.list() == []
    folder.write(files)
    folder.upload("d", io.BytesIO(b"streamed"))
    assert [(file.name, file.size) for file in folder.list()] == [
        *sorted((n, len(d)) for n, d in files.items()),
        ("d", 8),
    ]
    assert [file.name for file in folder.list("a")] == ["a/b 1.bin", "a/b [1]*.bin"]
    assert folder.read([Span(name) for name in files]) == list(files.values())
    part, missing = folder.read([Span("a/b [1]*.bin", 2, 5), Span("nothing")])
    assert part == b"234"
    assert isinstance(missing, FileNotFoundError)
    folder.delete(["a/b [1]*.bin", "never there"])
    assert [file.name for file in folder.list("a")] == ["a/b 1.bin"]


def test_a_stamp_changes_with_the_file(folder):
    folder.write({"x": b"one"})
    before = folder.list()
    folder.write({"x": b"two"})
    assert folder.list() != before


def test_a_long_listing_is_whole(folder):
    folder.write({f"many/{number:04}": b"" for number in range(1100)}, durable=False)
    assert [file.name for file in folder.list("many")] == [f"many/{number:04}" for number in range(1100)]


def test_creating_a_file_has_exactly_one_winner(folder):
    for race in range(5):
        with ThreadPoolExecutor(6) as pool:
            won = list(pool.map(folder.create, [f"race/{race}"] * 6, [bytes([racer]) for racer in range(6)]))
        assert sum(won) == 1
        assert folder.read([Span(f"race/{race}")]) == [bytes([won.index(True)])]


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([0, 1, 7, 9000]), min_size=1, max_size=8), st.randoms())
def test_any_rows_of_a_segment_read_back_as_written(folder, lengths, random):
    store, rng = Segments(folder, "job"), np.random.default_rng(0)
    rows, records = [rng.integers(0, 99, (n, 3), np.int16) for n in lengths], np.zeros(len(lengths), PLACEMENT)
    records["free"], records["rotation"] = 7, 1j
    segment = store.write({"rows": rows, "records": records, "none": records[:0]})
    wanted = random.choices(range(len(rows)), k=5)
    for row, found in zip(wanted, store.read_rows([(segment, row) for row in wanted], "rows"), strict=True):
        assert np.array_equal(found, rows[row])
    assert np.array_equal(store.read([segment], "records")[0], records)
    assert store.read([segment], "none")[0].shape == (0,)


def test_zarr_itself_opens_a_segment(folder):
    values = np.arange(12.0).reshape(4, 3)
    segment = Segments(folder, "job").write({"values": [values[:1], values[1:]]})
    group = zarr.open_group(f"{folder.url}/segments/{segment.name}", mode="r")
    assert np.array_equal(group["values"][:], values)
    assert group.attrs["columns"]["values"]["offsets"] == [0, 1, 4]


def test_a_flipped_byte_is_never_handed_on(folder):
    store = Segments(folder, "job")
    segment = store.write({"rows": [np.zeros(4, np.uint8), np.ones(4, np.uint8)]})
    folder.write({f"segments/{segment.name}/rows/c/0": bytes([0, 0, 0, 0, 1, 9, 1, 1])})
    assert store.read_rows([(segment, 0)], "rows")[0].tolist() == [0] * 4
    for read in (
        lambda: store.read_rows([(segment, 1)], "rows"),
        lambda: store.read([segment], "rows"),
    ):
        with pytest.raises(DamageError, match=f"{segment.name}/rows/c/0 does not match"):
            read()
    assert Inspection(folder, segment, lasting=False).damaged == ["rows/c/0"]


def test_writers_at_once_all_land_and_the_first_value_of_a_key_stands(url, monkeypatch):
    monkeypatch.setattr(manifests, "LEAST_WHOLE_EVERY", 8)

    def write(writer):
        with Archive(url, create=True).job() as archive:
            for number in range(6):
                archive.commit({f"own/{writer}-{number}": Entry(), "shared/key": Entry(metadata={"by": writer})})
            return archive.entries["shared/key"].metadata["by"]

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(write, range(3)))) == 1
    assert len(Archive(url).under("own")) == 18
    assert not Archive(url).under("jobs")


def collect(url, idle_seconds):
    files, archive = list_segments(open_folder(url)), Archive(url)
    strike_off_idle_jobs(archive, idle_seconds)
    return sweep(archive, files)


def test_gc_spares_what_a_running_job_has_written_or_may_read(url):
    def names():
        return {file.name.split("/")[1] for file in open_folder(url).list("segments")}

    with Archive(url, create=True).job() as first:
        listed, orphan = (first.segments.write({"x": np.arange(3)}) for _ in range(2))
        first.commit({"kept/x": Entry(listed)})
    with Archive(url).job() as running:
        fresh = running.segments.write({"x": np.arange(3)})
        Archive(url).commit({}, drop=["kept/x"])
        assert collect(url, 3600)[0] == 1
        assert names() == {listed.name, fresh.name} != {orphan.name}
        running.commit({"kept/y": Entry(fresh)})
    collect(url, 3600)
    assert names() == {fresh.name}


def test_a_job_that_gc_took_for_dead_cannot_commit_what_was_deleted(url):
    with Archive(url, create=True).job() as sleeper:
        segment = sleeper.segments.write({"x": np.arange(3)})
        assert collect(url, 0)[0] == 1
        with pytest.raises(ArchiveError, match="took this job for dead"):
            sleeper.commit({"kept/x": Entry(segment)})
    assert not Archive(url).entries


def test_a_newer_format_is_refused(url):
    Archive(url, create=True).folder.write({manifest_name(1): json.dumps({"format": 99}).encode()})
    with pytest.raises(ArchiveError, match=r"format 99, which is newer.*upgrade"):
        Archive(url, salvage=True)


def test_a_missing_archive_is_named(url):
    with pytest.raises(ArchiveError, match="no archive here"):
        Archive(url)


def test_other_schemes_are_refused():
    with pytest.raises(StorageError, match="neither a path nor an s3"):
        open_folder("gs://bucket/scans")


def test_a_link_that_leads_back_up_does_not_loop(tmp_path):
    (tmp_path / "box").mkdir()
    (tmp_path / "box" / "up").symlink_to(tmp_path)
    (tmp_path / "box" / "a.png").write_bytes(b"")
    assert [file.name for file in open_folder(tmp_path).list()] == ["box/a.png"]


def test_folders_that_link_to_each_other_list_a_file_once_under_its_own_name(tmp_path):
    for box in range(8):
        (tmp_path / f"scans/{box}").mkdir(parents=True)
        for other in range(8):
            (tmp_path / f"scans/{box}/to {other}").symlink_to(tmp_path / f"scans/{other}")
    (tmp_path / "scans/0/above").symlink_to(tmp_path)
    (tmp_path / "private.png").touch()
    (tmp_path / "scans/7/a.png").touch()
    assert [file.name for file in open_folder(tmp_path / "scans").list()] == ["7/a.png"]


def test_folders_are_listed_to_any_depth(tmp_path):
    paths = [tmp_path.joinpath(*"d" * depth) for depth in range(1, 1201)]
    for path in paths:
        path.mkdir()
    (paths[-1] / "a.png").touch()
    try:
        assert [file.name for file in open_folder(tmp_path).list()] == ["d/" * 1200 + "a.png"]
    finally:  # Python's own way of deleting a tree is recursive
        (paths[-1] / "a.png").unlink()
        for path in reversed(paths):
            path.rmdir()

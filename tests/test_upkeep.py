"""`status`, `verify` and `gc`, on damage of each kind."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from flaky_s3 import FlakyS3
from support import command, pixels, restore, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.history import manifest_name
from archive_restore.archive.locations import open_folder
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.errors import ArchiveError, DamageError, StorageError
from archive_restore.results.choices import last_choices
from archive_restore.settings import Settings


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    return str(path)


def file_of(archive, kind, column, which=0):
    """A column's chunk, or without a column the header, in one of the segments of a kind."""
    entries = Archive(archive).under(kind)
    entry = entries["result/layout"] if kind == "result" else list(entries.values())[which]
    folder = archive / "segments" / entry.segment.name
    return (
        next(path for path in (folder / column / "c").rglob("*") if path.is_file()) if column else folder / "zarr.json"
    )


def all_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def states(archive):
    return sorted((scan.file, scan.state, scan.inventory) for scan in api.scans(archive))


def unpacked(number, folder):
    """Never remake these fixtures: they stand for the archives that users have."""
    with tarfile.open(Path(__file__).with_name(f"format-{number}.tar.gz")) as packed:
        packed.extractall(folder, filter="data")
    return folder / "archive"


@pytest.fixture
def six(heap, tmp_path):
    """Six scans in `scans`, ingested into `archive`."""
    (tmp_path / "scans").mkdir()
    for number, path in enumerate(sorted((heap / "scans").iterdir())[:6]):
        shutil.copy(path, tmp_path / f"scans/{number}.png")
    api.ingest(tmp_path / "scans", tmp_path / "archive")
    return tmp_path


def test_status_says_what_is_pending(own_heap):
    api.ingest(own_heap / "scans", own_heap / "archive")
    status = api.status(own_heap / "archive")
    assert (status.scans, status.fragments, status.assemblies, status.up_to_date) == (36, 36, 0, False)
    assert status.pending == {"describe": 36, "place": 36, "take_out": 0}
    with pytest.raises(ArchiveError, match="use `run` first"):
        api.export(own_heap / "archive", own_heap / "out")
    api.run(own_heap / "archive")
    status = api.status(own_heap / "archive")
    assert (status.assemblies, status.up_to_date, sum(status.pending.values())) == (3, True, 0)
    assert status.bytes == sum(path.stat().st_size for path in (own_heap / "archive").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("kind", "column"), [("nodes", "nodes"), ("index", "stretches"), ("result", "placements"), ("scans", "files")]
)
def test_verify_names_the_damage_and_makes_it_good(restored, own_archive, tmp_path, kind, column):
    path = flip(file_of(own_archive, kind, column))
    done = api.verify(own_archive)
    assert (done.repaired, done.lost) == ([f"{path} does not match its checksum"], [])
    assert api.verify(own_archive).repaired == []
    api.export(own_archive, tmp_path / "out")
    assert (tmp_path / "out/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()


@pytest.mark.parametrize("what", ["scans", "masks", "header", "manifest", "all manifests", "first manifest"])
def test_scans_whose_originals_are_gone_survive_damage_to_all_that_lists_them(six, what):
    archive, before = six / "archive", states(six / "archive")
    originals = {path.name: path.read_bytes() for path in (six / "scans").iterdir()}
    for number in range(5):
        (six / f"scans/{number}.png").unlink()
    if what == "manifest":
        flip(archive / manifest_name(next(iter(Archive(archive).under("scans").values())).order))
    elif what == "all manifests":
        shutil.rmtree(archive / "manifests")
    elif what == "first manifest":
        (archive / manifest_name(0)).unlink()
    else:
        flip(file_of(archive, "scans", "" if what == "header" else what))
    done = api.verify(archive)
    assert (len(done.repaired), done.lost) == (1, [])
    api.gc(archive, idle_minutes=0)
    assert states(archive) == before
    api.scans(archive, save=six / "saved")
    assert {path.name: data for path, data in all_files(six / "saved").items()} == originals
    (six / "scans/7.png").write_bytes(b"")
    assert api.ingest(six / "scans", archive).read == 1


def test_a_scan_whose_bytes_are_damaged_is_named_as_lost_until_its_file_turns_up_anywhere(six):
    restore(six)
    path = flip(file_of(six / "archive", "scans", "files"))
    (six / "scans").rename(six / "elsewhere")
    done = command("verify", "--archive", six / "archive")
    assert done.returncode == 1 and path in done.stdout and ".png (s" in done.stdout and "0 repaired" in done.stdout
    assert api.export(six / "archive", six / "out", pictures=False).fragments == 6
    with pytest.raises(DamageError, match=path):
        api.export(six / "archive", six / "out")
    api.gc(six / "archive", idle_minutes=0)
    api.ingest(six / "elsewhere", six / "archive")
    assert api.verify(six / "archive").repaired == [f"{path} does not match its checksum"]


def test_a_run_goes_on_without_a_damaged_scan_and_takes_it_in_once_it_is_repaired(six, caplog):
    archive = six / "archive"
    flip(file_of(archive, "scans", "files"))
    assert api.run(archive, workers=1)
    (missing,) = {f"{number}.png" for number in range(6)} - set(api.results(archive).fragments()["file"])
    assert f"damaged: {missing} (s" in caplog.text
    assert not api.run(archive) and caplog.text.count(missing) == 2

    assert len(api.verify(archive, workers=1).repaired) == 1
    assert api.run(archive, workers=1) and caplog.text.count(missing) == 2
    assert len(api.results(archive).fragments()) == 6


def test_a_repair_keeps_the_latest_catalogue_and_what_was_withdrawn(six):
    for number in ("old", "new"):
        (six / "list.csv").write_text(f"file,inventory\n0.png,{number}")
        api.ingest(six / "scans", six / "archive", catalogue=six / "list.csv")
    api.remove(["1.png"], six / "archive")
    before = states(six / "archive")
    assert before[:2] == [("0.png", "in use", "new"), ("1.png", "withdrawn", "")]
    for which, column in ((0, "files"), (1, "scans"), (-1, "scans")):
        flip(file_of(six / "archive", "scans", column, which))
        assert len(api.verify(six / "archive").repaired) == 1
        assert states(six / "archive") == before
    flip(six / "archive" / manifest_name(list(Archive(six / "archive").under("scans").values())[1].order))
    assert len(api.verify(six / "archive").repaired) == 1
    assert states(six / "archive") == before


@pytest.mark.parametrize("refusal", ["InvalidObjectState", "AccessDenied"])
def test_what_cannot_be_read_now_is_not_damaged(own_archive, minio, bucket, monkeypatch, refusal):
    folder = open_folder(bucket)
    folder.write({path.relative_to(own_archive).as_posix(): data for path, data in all_files(own_archive).items()})
    before = Archive(bucket).entries
    with FlakyS3(minio, lambda method, path: refusal if "/segments/" in path and method == "GET" else None) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        done = api.verify(bucket)
        assert (done.repaired, done.lost, len(done.unchecked)) == ([], [], done.segments)
        with pytest.raises(StorageError, match="cannot be read now"):
            api.gc(bucket)
        assert Archive(bucket).entries == before


def test_a_missing_key_that_s3_calls_denied_is_no_damaged_verdict(minio, bucket, monkeypatch):
    def script(method, path):
        key = path.split("/", 2)[-1]
        return "AccessDenied" if method == "GET" and key.endswith(".json") and key not in stored else None

    stored = {"verdicts/000000000000.json"}
    VerdictLog(open_folder(bucket)).append(lambda _: [Verdict(1, 2, "right", "Ana", "")])
    with FlakyS3(minio, script) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        log = VerdictLog(open_folder(bucket))
        log.refresh()
        assert [(verdict.a, verdict.b) for verdict in log.standing()] == [(1, 2)]


def test_a_read_only_archive_is_checked_and_left_alone(own_archive, monkeypatch):
    def refuse(self, *_):
        raise StorageError(f"{self.url}: Read-only file system")

    monkeypatch.setattr(DiskFolder, "create", refuse)
    done = api.verify(own_archive)
    assert done.segments > 0 and not (done.lost or done.repaired)
    path = flip(file_of(own_archive, "scans", "scans"))
    before = all_files(own_archive)
    done = api.verify(own_archive)
    assert (done.repaired, len(done.lost)) == ([], 1) and path in done.lost[0]
    assert all_files(own_archive) == before


def test_a_damaged_manifest_is_named_and_the_archive_salvaged(restored, own_archive, tmp_path):
    (own_archive / manifest_name(Archive(own_archive).entries["result/layout"].order)).write_text("{")
    with pytest.raises(DamageError, match="manifests/"):
        api.status(own_archive)
    assert len(api.verify(own_archive).repaired) == 1
    api.export(own_archive, tmp_path / "out", pictures=False)
    assert (tmp_path / "out/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()


def test_a_flipped_bit_in_the_format_number_is_damage_and_no_newer_format(six):
    path = six / "archive" / manifest_name(1)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 7}))
    assert len(api.verify(six / "archive").repaired) == 1


def test_scans_that_a_dead_job_wrote_and_never_listed_are_not_collected(six, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Archive, "commit_lasting", die)
        api.ingest(six / "scans", six / "other")
    api.gc(six / "other")
    assert states(six / "other") == states(six / "archive")


def test_an_archive_of_format_1_opens_whole(tmp_path):
    archive = unpacked(1, tmp_path)
    status = api.status(archive)
    assert (status.scans, status.fragments, status.rejected, status.withdrawn, status.assemblies) == (6, 3, 1, 1, 2)
    api.export(archive, tmp_path / "out")
    for expected in (tmp_path / "expected").iterdir():
        rows = table(expected)
        assert [{column: row[column] for column in rows[0]} for row in table(tmp_path / "out" / expected.name)] == rows
    assert all(pixels(path)[..., 3].any() for path in (tmp_path / "out/assemblies").iterdir())
    assert api.verify(archive).repaired == []
    api.remove(["spare.png"], archive, undo=True)
    assert api.run(archive)
    assert api.status(archive).assemblies == 2


def test_an_archive_of_format_2_opens_whole_with_its_verdicts_and_settings(tmp_path):
    archive = unpacked(2, tmp_path)
    api.export(archive, tmp_path / "out")
    for expected in (tmp_path / "expected").iterdir():
        rows = table(expected)
        assert [{column: row[column] for column in rows[0]} for row in table(tmp_path / "out" / expected.name)] == rows
    assert [state for _, state, _ in states(archive)].count("withdrawn") == 1
    verdicts = states(archive)
    settings, _ = last_choices(Archive(archive))
    assert settings != Settings()
    assert api.run(archive), "the shipped weights are newer than its own"
    assert last_choices(Archive(archive))[0] == settings
    assert states(archive) == verdicts
    assert api.verify(archive) == api.Verified(api.verify(archive).segments)
    before = states(archive)
    flip(file_of(archive, "scans", "scans"))
    assert api.verify(archive).lost == [], "the first verify gave it spares"
    assert states(archive) == before


@pytest.mark.parametrize("what", ["manifest", "hulls", "scans", "header"])
def test_scans_of_format_2_which_have_no_spare_are_rebuilt_from_their_own_bytes(tmp_path, what):
    archive = unpacked(2, tmp_path)
    before = states(archive)
    if what == "manifest":
        flip(archive / manifest_name(next(iter(Archive(archive).under("scans").values())).order))
    else:
        flip(file_of(archive, "scans", "" if what == "header" else what))
    done = api.verify(archive)
    api.gc(archive, idle_minutes=0)
    assert api.status(archive).fragments == 4
    if what == "scans":
        (message,) = done.lost
        assert "its list of scans is lost" in message and api.verify(archive).lost == [message]
    else:
        assert (len(done.repaired), done.lost, states(archive)) == (1, [], before)


def test_a_damaged_withdrawal_of_format_2_is_named_as_lost_and_blocks_nothing(tmp_path):
    archive = unpacked(2, tmp_path)
    flip(file_of(archive, "scans", "scans", -1))
    (message,) = api.verify(archive).lost
    assert "withdrawals again" in message
    assert api.remove(["4.png"], archive) == 1

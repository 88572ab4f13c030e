"""The driver keeps no object for each scan."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from archive_restore.archive.scan_records import Scan
from archive_restore.results import scan_shelf
from archive_restore.results.scan_register import ScanRegister
from archive_restore.results.scan_shelf import ScansByUrl, ScanShelf, grouped_by


@pytest.fixture(autouse=True)
def spills_at_once(monkeypatch):
    monkeypatch.setattr(scan_shelf, "BYTES_IN_MEMORY", 1)


def scan(number, box="box", **fields):
    file = f"{number}-\udce9.png"  # a name that is not UTF-8
    return Scan(f"/{box}/{file}", file, 1, "1", 2**64 - 1 - number, f"{number:064x}", change="read", **fields)


def test_a_shelf_is_a_list():
    scans = [scan(number, columns={"note": "é" * number}, inventory=f"P.{number % 2}") for number in range(5)]
    shelf = ScanShelf(scans[:4])
    assert shelf[1] == scans[1]
    shelf.append(scans[4])
    shelf[0] = scans[0] = replace(scans[0], withdrawn=True)
    assert list(shelf) == scans
    assert list(shelf[1:3]) == scans[1:3]
    assert list(shelf[np.array([4, 0])]) == [scans[4], scans[0]]

    groups = grouped_by(lambda scan: scan.inventory, shelf)
    assert groups["P.1"] == scans[1::2]
    assert groups["P.2"] == []
    assert dict(ScansByUrl(scans)) == {scan.url: scan for scan in scans}


def test_a_scan_that_is_read_again_keeps_what_was_said_of_it_and_a_rejected_file_takes_no_place():
    first = scan(1, inventory="P.1", withdrawn=True)
    copy = scan(1, box="other")
    over_it = replace(scan(2), url=first.url)
    spoilt = replace(over_it, content=0, reason="truncated")
    register = ScanRegister([("a", [first]), ("b", [copy, over_it]), ("c", [spoilt])])
    assert register.file_at(copy.url) == replace(copy, inventory="P.1", withdrawn=True)
    assert register.file_at(first.url) == spoilt
    assert register.scan_at(first.url) == over_it
    assert list(register.displaced) == [first]
    assert [register.last_key(url) for url in (first.url, copy.url, "/elsewhere")] == ["c", "b", ""]


def test_the_register_holds_a_few_bytes_for_each_scan():
    batches = ((str(first), list(map(scan, range(first, first + 100)))) for first in range(0, 3000, 100))
    tracemalloc.start()
    before = tracemalloc.get_traced_memory()[0]
    register = ScanRegister(batches)
    gc.collect()  # Python keeps freed tuples for reuse
    held = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert len(register.present) == 3000
    assert held < 3000 * 100

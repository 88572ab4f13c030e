"""Zarr and xarray read an archive with no code of ours, by the way in that docs/archive-format.md shows."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import xarray as xr
from support import table

from archive_restore import api
from archive_restore.archive.archive import Archive

WAY_IN = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/archive-format.md").read_text(), re.S)[1]
WITHOUT_OUR_CODE = "import sys; sys.modules['archive_restore'] = None\n"
REPORT = """
file_of_scan = {content: record["file"] for (_, content), record in scans.items()}
scan_of = dict(zip(fragments["id"].values.tolist(), fragments["content"].values.tolist()))
files = {fragment: file_of_scan[scan] for fragment, scan in scan_of.items()}
assemblies = [sorted(map(files.get, ids.tolist())) for _, ids in placements.to_dataframe().groupby("assembly")["id"]]
used = joins.isel(row=joins["used"])
pairs = [sorted([f"f{a:016x}", f"f{b:016x}"]) for a, b in zip(used["a"].values.tolist(), used["b"].values.tolist())]
print(json.dumps([sorted(assemblies), sorted(pairs)]))
"""


def exported(folder):
    api.export(folder / "archive", folder / "out", pictures=False)
    assemblies = {}
    for row in table(folder / "out/placements.csv"):
        assemblies.setdefault(row["assembly"], []).append(row["file"])
    pairs = [sorted([row["a"], row["b"]]) for row in table(folder / "out/joins.csv") if row["used"] == "1"]
    return [sorted(map(sorted, assemblies.values())), sorted(pairs)]


def test_the_documented_way_in_reaches_the_amended_result_and_its_scans(own_result):
    before = exported(own_result)
    first = before[1][0][0]
    cuts = [f"{a},{b},wrong" for a, b in before[1] if first in (a, b)]
    (own_result / "cuts.csv").write_text("\n".join(["a,b,verdict", *cuts]))
    api.verdicts(own_result / "cuts.csv", own_result / "archive")
    arguments = [sys.executable, "-W", "error::UserWarning", "-c", WITHOUT_OUR_CODE + WAY_IN + REPORT]
    done = subprocess.run(arguments, cwd=own_result, capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    assert Archive(own_result / "archive").entries["result/amendment"].segment
    assert json.loads(done.stdout) == exported(own_result) != before


def test_xarray_reads_every_column_of_every_segment_as_it_was_stored(restored):
    archive = Archive(restored / "archive")
    segments = [entry.segment for entry in archive.entries.values() if entry.segment]
    assert len(segments) > 5
    for segment, header in zip(segments, archive.segments.headers(segments), strict=True):
        theirs = xr.open_zarr(restored / "archive/segments" / segment.name, consolidated=False, chunks=None)
        assert set(theirs) == set(header.columns)
        for column in header.columns:
            (ours,) = archive.segments.read([segment], column)
            values = theirs[column].values
            assert (values.shape, values.itemsize) == (ours.shape, ours.itemsize)
            for field in ours.dtype.names or ():
                last = "_".join([field, *(str(side - 1) for side in ours.dtype[field].shape)])
                expected = ours[field][(slice(None), *(-1 for _ in ours.dtype[field].shape))]
                np.testing.assert_array_equal(values[last], expected, strict=True)
            if not ours.dtype.names:
                np.testing.assert_array_equal(values, ours, strict=True)

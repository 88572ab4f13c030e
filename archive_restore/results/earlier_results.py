"""Results that a run has replaced although no scan or setting had changed: it only searched further after verdicts.

They are kept so that the undo of such a verdict can return to the very result that it was given on.
"""

from __future__ import annotations

from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import Entry
from archive_restore.results.stored_result import LAST, LAYOUT, ResultKeys, stored_share_keys

EARLIER = "result/earlier"
MOST_KEPT = 4  # each takes as much room as the result


def _keys_of_run(run: int) -> ResultKeys:
    return ResultKeys._make(f"{EARLIER}/{run}/{part}" for part in ResultKeys._fields)


def stored_results(archive: Archive) -> list[ResultKeys]:
    """Oldest first, down to the last run's. One that `verify` has found damaged is left out."""
    runs = sorted({int(key.split("/")[2]) for key in archive.under(EARLIER)})
    results = [*map(_keys_of_run, runs), LAST]
    return [keys for keys in results if archive.entries.keys() >= {keys.layout, *stored_share_keys(archive, keys)}]


def results_to_keep(archive: Archive, inputs: str) -> dict[str, Entry]:
    """The entries that a run on these `inputs` commits beside its own result."""
    if LAYOUT not in archive.entries or archive.entries[LAYOUT].metadata["inputs"] != inputs:
        return {}
    kept = {}
    for keys in stored_results(archive)[-MOST_KEPT:]:
        new_keys = _keys_of_run(archive.entries[keys.layout].metadata["run"])
        shares = stored_share_keys(archive, keys)
        for key, new_key in zip([*keys, *shares], [*new_keys, *new_keys.share_keys(len(shares))], strict=True):
            if key in archive.entries:
                kept[new_key] = archive.entries[key]
    return kept

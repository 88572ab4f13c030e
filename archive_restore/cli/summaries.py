"""What the commands say when they are done."""

from __future__ import annotations

import time
from dataclasses import asdict

from archive_restore import api

NAMES_SHOWN = 3


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _say_of_files(files: list[str], what: str) -> None:
    if files:
        names = ", ".join(map(repr, files[:NAMES_SHOWN])) + (", ..." if len(files) > NAMES_SHOWN else "")
        print(f"{count(len(files), 'file')} {what}: {names}")


def say_ingested(done: api.Ingested) -> None:
    print(f"Read {count(done.read, 'scan')}; {done.unchanged:,} unchanged; {done.rejected:,} set aside as unreadable.")
    if done.moved:
        print(f"{count(done.moved, 'known scan')} found at a new path.")
    _say_of_files(
        done.rescans, "rescanned; each supersedes its earlier scan, which is kept, and takes over its verdicts"
    )
    _say_of_files(done.same_name, "at the path of an earlier scan of other pieces, which stays in use")
    _say_of_files(done.spoilt, "unreadable now, so the scan stored from there stays in use")
    _say_of_files(done.repeats, "with a piece that is in another scan too, and is matched once")
    _say_of_files(done.not_found, "in the catalogue not found; the rows wait for them")
    for notice in done.notices:
        print(notice)
    if done.catalogued_earlier:
        print(f"{count(done.catalogued_earlier, 'file')} took the rows of an earlier catalogue.")
    if done.withdrawn:
        print(f"Left out {count(done.withdrawn, 'withdrawn scan')}; `remove --undo` takes one back.")


def say_exported(done: api.Exported, changed: bool = True) -> None:
    news = f"{done.new:,} new" if changed else "nothing new"
    print(
        f"{count(done.fragments, 'fragment')}: {count(done.assemblies, 'assembly', 'assemblies')} ({news}) "
        f"with {count(done.joins, 'join')}, and {done.lone:,} with no match."
    )
    if done.joins and done.expected_false_share is not None:
        basis = count(done.decoys, "mirrored decoy") if done.decoys else "their probabilities"
        print(f"About {done.expected_false_share:.1%} of the joins are expected to be false, going by {basis}.")
    if done.tuned_on:
        print(f"The encoder has been tuned on {done.tuned_on:,} of the archive's own joins.")
    if done.rejected:
        print(f"{count(done.rejected, 'file')} rejected: rejected.csv gives the causes.")
    if done.set_aside or done.flagged:
        print(f"On the plates: {done.set_aside:,} set aside (set_aside.csv), {done.flagged:,} to check (flagged.csv).")
    if done.blank:
        print(f"{count(done.blank, 'blank fragment')} set aside (set_aside.csv).")
    if done.unmet:
        print(f"{count(done.unmet, 'verdict')} not met (verdicts.csv).")
    if done.disputed:
        print(f"{count(done.disputed, 'verdict')} disputed (verdicts.csv).")
    if done.unmatchable:
        print(f"{count(done.unmatchable, 'fragment')} too small, too narrow or too long in outline, to be matched.")
    if done.waiting:
        print(
            f"{count(done.waiting, 'fragment')} added or withdrawn since the last run: `run` takes them into account."
        )
    for taken, written in done.displaced:
        print(f"{taken} is not as we wrote it, so it stays as it is; ours is {written}.")
    _say_of_files(done.copies, "kept from an earlier release's export, in case you had changed them")
    for file, cause in done.failed:
        print(f"Not written: {file}: {cause}")
    print(f"Gallery: {done.gallery}")


def say_judged(done: api.Judged) -> None:
    print(f"Stored {count(done.stored, 'verdict')}; {done.repeated:,} in force already.")
    for a, b in done.unmet:
        if (a, b) in done.to_place:
            print(f"Needs placing: {a} and {b}. No seam of theirs is likely: give a pose, or place them in `review`.")
        else:
            print(f"Not met: {a} and {b}. They would overlap, or another verdict is in the way.")
    for a, b in done.disputed:
        print(f"Disputed: {a} and {b}. Reviewers disagree, so the pair is not locked until one of them gives `undo`.")
    for a, b in done.not_lifted:
        print(f"Not undone: {a} and {b}. An undo lifts only its author's own verdict; verdicts.csv says whose it is.")
    print("`export` writes the result." if done.applied else "`run` applies them.")


def say_verified(done: api.Verified) -> None:
    for heading, messages in (("Repaired", done.repaired), ("Damaged", done.lost), ("Not checked", done.unchecked)):
        for message in messages:
            print(f"{heading}: {message}")
    outcome = f"{len(done.repaired)} repaired, {len(done.lost)} still damaged"
    if done.unchecked:
        outcome += f", {len(done.unchecked)} not checked"
    print(f"Checked {count(done.segments, 'segment')}: {outcome}.")


def _in_words(name: str, value: object) -> object:
    if isinstance(value, dict):
        before = "to " if name == "pending" else ""
        parts = [f"{number:,} {before}{what.replace('_', ' ')}" for what, number in value.items() if number]
        return ", ".join(parts) or "nothing"
    if name.startswith("last_") and isinstance(value, int | float):
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(value)) if value else "not recorded"
    if name == "expected_false_share":
        return "not estimated" if value is None else f"{value:.1%}"
    return value


def say_status(status: api.Status) -> None:
    values = asdict(status)
    values["size"] = f"{values.pop('bytes') / 1e6:,.1f} MB"
    for name, value in values.items():
        print(f"{name.replace('_', ' '):<21}{_in_words(name, value)}")

"""What the commands say when they are done."""

from __future__ import annotations

from archive_restore import api


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def say_ingested(done: api.Ingested) -> None:
    print(f"Read {count(done.read, 'scan')}; {done.unchanged:,} unchanged; {done.rejected:,} set aside as unreadable.")
    if done.not_found:
        print(f"{count(len(done.not_found), 'file')} in the catalogue not found, such as {done.not_found[0]!r}.")
    if done.withdrawn:
        print(f"Left out {count(done.withdrawn, 'withdrawn scan')}; `remove --undo` takes one back.")


def say_exported(done: api.Exported, changed: bool = True) -> None:
    news = f"{done.new:,} new" if changed else "nothing new"
    print(
        f"{count(done.fragments, 'fragment')}: {count(done.assemblies, 'assembly', 'assemblies')} ({news}) "
        f"with {count(done.joins, 'join')}, and {done.lone:,} with no match."
    )
    if done.rejected:
        print(f"{count(done.rejected, 'file')} rejected: rejected.csv gives the causes.")
    if done.set_aside or done.flagged:
        print(f"On the plates: {done.set_aside:,} set aside (set_aside.csv), {done.flagged:,} to check (flagged.csv).")
    if done.blank:
        print(f"{count(done.blank, 'blank strip')} set aside (set_aside.csv).")
    if done.unmet:
        print(f"{count(done.unmet, 'verdict')} not met (verdicts.csv).")
    if done.unmatchable:
        print(f"{count(done.unmatchable, 'fragment')} too small, or too long in outline, to be matched.")
    if done.waiting:
        print(
            f"{count(done.waiting, 'fragment')} added or withdrawn since the last run: `run` takes them into account."
        )
    print(f"Gallery: {done.gallery}")


def say_judged(done: api.Judged) -> None:
    print(f"Stored {count(done.stored, 'verdict')}; {done.repeated:,} in force already.")
    for a, b in done.unmet:
        print(f"Not met: {a} and {b}. They share no seam, or another verdict is in the way.")
    print("`export` writes the result." if done.applied else "`run` applies them.")

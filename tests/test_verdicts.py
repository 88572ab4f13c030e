import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest
from support import assemblies, command, f1, restore, table, truth_of

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.locations import open_folder
from archive_restore.archive.tables import JOIN
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.errors import CatalogueError, DamageError, VerdictError
from archive_restore.pipeline import solution
from archive_restore.results.questions import rank_questions
from archive_restore.settings import AssemblySettings, Settings


def give(folder, *rows, **options):
    (folder / "verdicts.csv").write_text("\n".join(map(",".join, [("a", "b", "verdict"), *rows])))
    done = api.verdicts(folder / "verdicts.csv", folder / "archive", **options)
    api.export(folder / "archive", folder / "out", pictures=False)
    return done


def joined(folder):
    return {frozenset((row["a"], row["b"])) for row in table(folder / "out/joins.csv") if row["used"] == "1"}


def first_join(folder):
    return tuple(sorted(min(joined(folder), key=sorted)))


def test_a_wrong_verdict_parts_two_pieces_and_leaves_the_rest_and_undo_brings_them_back(own_result):
    before, pair = table(own_result / "out/placements.csv"), first_join(own_result)
    own = next(row["assembly"] for row in before if row["fragment"] == pair[0])
    done = give(own_result, (*pair, "wrong"), who="Ana")
    assert (done.stored, done.applied, done.unmet) == (1, True, []) and frozenset(pair) not in joined(own_result)
    after = table(own_result / "out/placements.csv")
    assert all(row in after for row in before if row["assembly"] != own)
    assert api.status(own_result / "archive").joins == len(joined(own_result))
    restore(own_result)
    assert frozenset(pair) not in joined(own_result) and api.status(own_result / "archive").up_to_date
    give(own_result, (*pair, "undo"), who="Ana")
    assert f1(own_result) == 1
    rows = table(own_result / "out/verdicts.csv")
    assert [(row["verdict"], row["who"]) for row in rows] == [("wrong", "Ana"), ("undo", "Ana")] and rows[0][
        "when"
    ] > "2025"


def test_a_right_verdict_makes_a_join_that_was_not_made_until_it_is_undone(own_heap):
    restore(own_heap, settings=(never := Settings(assembly=AssemblySettings(thresholds=(1.0,)))))
    assert not joined(own_heap)
    question = table(own_heap / "out/questions.csv")[0]
    assert question["used"] == "0" and float(question["probability"]) > 0.98
    give(own_heap, (question["a"], question["b"], "right"))
    assert joined(own_heap) == {frozenset((question["a"], question["b"]))}
    assert api.evaluate(own_heap, own_heap / "out")["precision"] == 1
    assert question not in table(own_heap / "out/questions.csv")
    restore(own_heap, settings=Settings(cluster_fragments=512, assembly=never.assembly))  # from scratch
    assert len(joined(own_heap)) == 1 and api.evaluate(own_heap, own_heap / "out")["precision"] == 1
    give(own_heap, (question["b"], question["a"], "undo"))
    assert not joined(own_heap)


def test_verdicts_outlast_new_scans_new_weights_and_gc(own_result, tmp_path):
    from archive_restore.materials.weights_folders import Models
    from archive_restore.models.weights import TREES

    give(own_result, (*(pair := first_join(own_result)), "wrong"))
    weights = shutil.copytree(Models()["torn"].folder, tmp_path / "weights")
    (weights / TREES).write_text((weights / TREES).read_text() + "\n")
    (own_result / "scans/new.png").write_bytes(b"")
    restore(own_result, weights=weights)
    api.gc(own_result / "archive", idle_minutes=0)
    assert not api.verify(own_result / "archive").lost
    assert frozenset(pair) not in joined(own_result) and len(joined(own_result)) > 50
    assert [row["state"] for row in table(own_result / "out/verdicts.csv")] == ["holds"]


def test_a_verdict_stored_before_a_crash_is_applied_by_the_next_run(own_result, monkeypatch):
    pair = first_join(own_result)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("archive_restore.pipeline.verdict_tables.apply_verdicts", lambda *_: 1 / 0)
        give(own_result, (*pair, "wrong"))
    assert not api.status(own_result / "archive").up_to_date
    assert restore(own_result).changed and frozenset(pair) not in joined(own_result)


def test_a_verdict_given_while_a_job_runs_is_not_lost(own_result, monkeypatch):
    pair, name_sources = first_join(own_result), solution.name_sources

    def meanwhile(*arguments):
        (own_result / "v.csv").write_text(f"a,b,verdict\n{pair[0]},{pair[1]},wrong")
        assert api.verdicts(own_result / "v.csv", own_result / "archive").stored == 1
        return name_sources(*arguments)

    monkeypatch.setattr(solution, "name_sources", meanwhile)
    restore(own_result, settings=Settings(cluster_fragments=512))
    assert frozenset(pair) not in joined(own_result) and len(joined(own_result)) > 50


@pytest.mark.parametrize("on_s3", [False, True])
def test_reviewers_at_once_lose_nothing(on_s3, tmp_path, request):
    folder = open_folder(request.getfixturevalue("bucket") if on_s3 else tmp_path)

    def review(who):
        log = VerdictLog(folder)
        for number in range(8):
            log.append(lambda _, n=number: [Verdict(who, 100 + n, "right", str(who), "")])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(review, range(4)))
    stored = {(verdict.a, verdict.b) for verdict in VerdictLog(folder).standing()}
    assert stored == {(who, 100 + n) for who in range(4) for n in range(8)}


@pytest.mark.parametrize("how", ["changed", "last deleted", "all deleted"])
def test_damaged_verdicts_are_read_from_their_spares_and_made_good(own_result, how):
    pairs = sorted(map(sorted, joined(own_result)))[:2]
    for pair in pairs:
        give(own_result, (*pair, "wrong"))
    paths = sorted((own_result / "archive/verdicts").iterdir())[0 if how == "all deleted" else 1 :]
    for path in paths:
        path.write_text(path.read_text().replace("wrong", "right")) if how == "changed" else path.unlink()
    assert api.status(own_result / "archive").verdicts == {"right": 0, "wrong": 2}
    done = api.verify(own_result / "archive")
    assert (len(done.repaired), done.lost) == (len(paths), []) and all("wrong" in path.read_text() for path in paths)


def test_verdicts_that_are_gone_with_their_spares_are_named_as_lost_and_the_next_is_applied(own_result):
    give(own_result, (*first_join(own_result), "wrong"))
    for folder in ("verdicts", "spares/verdicts"):
        shutil.rmtree(own_result / "archive" / folder)
    with pytest.raises(DamageError, match=r"000000000000\.json is missing"):
        give(own_result, (*(pair := first_join(own_result)), "wrong"))
    assert "its verdicts are lost" in api.verify(own_result / "archive").lost[0]
    assert give(own_result, (*pair, "wrong")).applied and frozenset(pair) not in joined(own_result)


def test_contradictions_and_unknown_fragments_are_named_and_nothing_is_stored(own_result):
    a, b = first_join(own_result)
    for rows, error, message in (
        ([(a, b, "right"), (b, a, "wrong")], VerdictError, r"row 3 .* wrong contradicts the right of .*row 2"),
        ([(a, b, "right"), (a, "P.999", "wrong")], VerdictError, r"row 3: 'P.999' is no fragment"),
        ([(a, a, "right")], VerdictError, "cannot join itself"),
        ([(a, b, "maybe")], CatalogueError, r"row 2: the verdict 'maybe'"),
    ):
        with pytest.raises(error, match=message):
            give(own_result, *rows)
    assert not VerdictLog(Archive(own_result / "archive").folder).batches
    give(own_result, (a, b, "right"), who="Ana")
    assert give(own_result, (b, a, "right"), who="Ana").repeated == 1
    with pytest.raises(VerdictError, match="contradicts the right of Ana"):
        give(own_result, (a, b, "wrong"), who="Ana")
    give(own_result, (a, b, "undo"), (a, b, "wrong"), who="Ana")
    assert api.status(own_result / "archive").verdicts == {"right": 0, "wrong": 1}


def test_a_table_is_read_as_people_save_it_and_takes_inventory_numbers(own_result):
    rows = {row["fragment"]: row["file"] for row in table(own_result / "out/placements.csv")}
    pairs = sorted(map(sorted, joined(own_result)))[:3]
    numbers = {fragment: f"P. {k}" for k, fragment in enumerate(rows)}
    (own_result / "list.csv").write_text("file,inventory\n" + "\n".join(f"{rows[f]},{numbers[f]}" for f in rows))
    restore(own_result, catalogue=own_result / "list.csv")
    text = "Checked on Monday\n\nA;B;Verdict;Reviewer\n"
    text += f"{numbers[pairs[0][0]].lower()};{numbers[pairs[0][1]]}; Right ;=Zoë\n;;\n"
    (own_result / "v.csv").write_bytes((text + f"{pairs[1][0]};{pairs[1][1]};\n").encode("utf-16"))
    done = command("verdicts", own_result / "v.csv", "--archive", own_result / "archive")
    assert "Stored 1 verdict" in done.stdout, done.stderr
    book = openpyxl.Workbook()
    for cells in (["verdict", "b", "a"], [True, rows[pairs[2][0]].removesuffix(".png"), pairs[2][1].upper()]):
        book.active.append(cells)
    book.save(own_result / "v.xlsx")
    assert api.verdicts(own_result / "v.xlsx", own_result / "archive").stored == 1
    api.export(own_result / "archive", own_result / "out", pictures=False)
    assert (
        sorted([r["a"], r["b"]] for r in table(own_result / "out/joins.csv") if r["verdict"] == "right") == pairs[::2]
    )
    assert table(own_result / "out/verdicts.csv")[0]["who"] == "'=Zoë"


def test_strips_obey_locked_and_forbidden_pairs(shredded, tmp_path):
    folder = shutil.copytree(shredded, tmp_path / "set")
    truth = truth_of(folder)
    files = [[truth["fragments"][end]["file"] for end in pair] for pair in truth["pairs"]]
    give(folder, (*files[5], "wrong"))
    assert sum(len(members) > 1 for members in assemblies(folder / "out").values()) == 3
    assert api.evaluate(folder, folder / "out")["precision"] == 1
    give(folder, (*files[5], "undo"))
    assert f1(folder) == 1
    stranger = files[-5][1]  # of the other page, so that no seam of the two is likely
    assert give(folder, (files[5][0], stranger, "right")).unmet
    assert not any({files[5][0], stranger} <= members for members in assemblies(folder / "out").values())
    give(folder, (files[5][0], stranger, "undo"))
    restore(folder)
    assert f1(folder) == 1


def test_each_recommender_puts_its_own_question_first():
    joins = np.zeros(7, JOIN)
    joins["probability"], joins["used"] = [0.999, 0.99, 0.99, 0.99, 0.8, 0.45, 0.4], [1] * 5 + [0] * 2
    joins["margins"][:5] = [(-1, 5), (4, -3), (9, 9), (9, 9), (9, 9)]
    joins["entropies"][:5] = [(0, 0), (0, 0), (0.9, 0), (0.8, 0.8), (0, 0)]
    a, b = np.array([0, 1, 2, 3, 4, 5, 0]), np.array([1, 2, 3, 4, 5, 6, 7])
    assembly_of, answers = np.array([0] * 6 + [1, 2]), np.zeros(7, int)
    firsts = [
        rank_questions(name, joins, a, b, assembly_of, answers)[0] for name in ("opt-r", "opt-rl", "unc-r", "unc-rl")
    ]
    assert firsts == [0, 1, 2, 3]
    assert rank_questions("default", joins, a, b, assembly_of, answers)[:3].tolist() == [5, 6, 4]
    assembly_of, answers[4] = np.array([0] * 6 + [1] + [2] * 6), 1  # more hangs on the last; one has been answered
    assert rank_questions("default", joins, a, b, assembly_of, answers)[:3].tolist() == [6, 5, 1]

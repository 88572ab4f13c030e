"""Amend: bring the result into line with new verdicts, by solving only the assemblies that they concern.

It needs no search and no Ray, since the result lists each assembly's candidates; the next run searches further.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array

from archive_restore.archive.manifests import Entry
from archive_restore.archive.tables import JOIN
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.inventory import FragmentReader, Inventory, find_ids
from archive_restore.results.joins import among, carried_joins, count_used, current_joins
from archive_restore.results.run_plan import PyramidLevel, RunPlan, last_choices, plan_run
from archive_restore.results.run_state import State, carry_over, loose_state, placements_of, still_hold
from archive_restore.results.stored_result import (
    AMENDMENT,
    LAYOUT,
    amended_placements,
    last_joins,
    last_metadata,
    last_placements,
    surest_first,
    touching,
)
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.runtime.workers import Workers
from archive_restore.stages.assemble import TaskContext, Unit
from archive_restore.stages.group_sources import frame, to_frame
from archive_restore.stages.pair_sides import find_reverse_sides
from archive_restore.stages.partition import plan_links
from archive_restore.verdicts.overturning import constraints_of, pieces_after

SAME_ROTATION, SAME_PLACE = (
    0.15,
    0.15,
)  # a used join is the one ruled right within these; the second is a share of a side
LEAST_CANDIDATE = 0.01  # a neighbour this likely is solved along with an assembly


class Amender:
    """Keeps what does not change from one verdict to the next."""

    def __init__(self, inventory: Inventory, recipe: RunPlan) -> None:
        self.inventory, self.archive, self.recipe = inventory, inventory.archive, recipe
        self.areas_px = inventory.stored["area_px"][inventory.live] * recipe.scales**2

    @property
    def ready(self) -> bool:
        """Whether every fragment has been described. Until then, verdicts wait for the run that does it."""
        return all(key in self.archive.entries for level in self.recipe.levels for key in level.keys)

    @cached_property
    def loose(self) -> State:
        with Workers() as workers:
            return loose_state(self.inventory, self.recipe.scales, *find_reverse_sides(self.inventory, workers)[1:])

    @cached_property
    def levels(self) -> list[tuple[PyramidLevel, FragmentReader, np.ndarray]]:
        """Each with its shelf, and the fragments that it describes."""
        readers = [self.inventory.reader(level.keys) for level in self.recipe.levels]
        return [(level, s, s.column("lengths") > 0) for level, s in zip(self.recipe.levels, readers, strict=True)]

    def amend(self, log: VerdictLog) -> bool:
        """Says whether it had anything to do: not if there is no result yet, or that reflects every verdict."""
        archive, amended = self.archive, False
        while (metadata := last_metadata(archive)) and metadata["verdicts"] < len(log.batches) and self.ready:
            basis = [archive.entries.get(key) for key in (LAYOUT, AMENDMENT)]
            old, new = log.standing(metadata["verdicts"]), log.standing()
            placed, joins = last_placements(archive), last_joins(archive).whole()
            if not self.recipe.continues(metadata, placed["material"]).all():
                break
            constraints, touched = constraints_of(new.values(), placed), np.zeros(len(placed), bool)
            given = constraints_of((verdict for pair, verdict in new.items() if old.get(pair) != verdict), placed)
            lifted = constraints_of((verdict for pair, verdict in old.items() if pair not in new), placed)
            for force in (False, True):  # a lock is first tried with everything else left standing
                used, a, b = among(
                    joins[joins["used"] & touching(joins, placed["id"][np.r_[given["a"], lifted["a"]]])],
                    placed["id"].copy(),
                )
                unmet = given[given["right"] != self._made(given, a, b, placed)]
                released = lifted[~lifted["right"] | self._made(lifted, a[used["locked"]], b[used["locked"]], placed)]
                if len(concerned := unmet[unmet["right"]] if force else np.concatenate([unmet, released])):
                    joins = self._solve(placed, joins, constraints, concerned, force, touched, metadata["run"])
            entry = Entry(
                metadata={name: metadata[name] for name in ("inputs", "used")} | {"verdicts": len(log.batches)}
            )
            if touched.any():
                entry.metadata.update(inputs="", used=count_used(joins, placed))
                touched[np.searchsorted(placed["id"], amended_placements(archive)["id"])] = True
                columns = {"placements": placed[touched], "joins": joins[touching(joins, placed["id"][touched])]}
                entry = replace(entry, segment=archive.segments.write(columns))
            elif basis[1]:
                entry = replace(entry, segment=basis[1].segment)
            amended |= archive.commit(
                {AMENDMENT: entry},
                [AMENDMENT],
                lambda: [archive.entries.get(key) for key in (LAYOUT, AMENDMENT)] == basis,  # noqa: B023 (called at once)
            )
        return amended

    def _made(self, constraints: np.ndarray, a: np.ndarray, b: np.ndarray, placed: np.ndarray) -> np.ndarray:
        """Whether the pair of each ruling is among the joined pairs `a`, `b`, in its pose if it has one."""
        made = np.isin(pair_keys(constraints["a"], constraints["b"]), pair_keys(a, b))
        one, other = placed[constraints["a"]], placed[constraints["b"]]
        numbers = find_ids(self.inventory.ids, other["id"])[0]
        stored = self.inventory.stored[self.inventory.live[numbers]]
        centres, rotations = (
            stored["centre"] - stored["origin"],
            other["rotation"] * other["scale"] / (one["rotation"] * one["scale"]),
        )
        translations = (other["translation"] - one["translation"]) / (one["rotation"] * one["scale"])
        miss = np.abs(
            (rotations - constraints["rotation"]) * centres + translations - constraints["translation"]
        ) / np.sqrt(stored["area_px"])
        return made & ~(
            constraints["right"]
            & ((np.abs(rotations - constraints["rotation"]) > SAME_ROTATION * np.abs(rotations)) | (miss > SAME_PLACE))
        )

    def _solve(
        self, placed: np.ndarray, joins: np.ndarray, constraints: np.ndarray, concerned: np.ndarray, force: bool,
        touched: np.ndarray, run: int,
    ) -> np.ndarray:  # fmt: skip
        """Changes `placed` and `touched` in place, and returns the new table of joins."""
        ids, ends = placed["id"].copy(), np.r_[concerned["a"], concerned["b"]]

        def whole(places: np.ndarray) -> np.ndarray:
            """The assemblies of these fragments, with their other sides."""
            members = np.flatnonzero(np.isin(placed["assembly"], placed["assembly"][places]))
            reverse_sides = find_ids(ids, placed["reverse_side"][members])[0]
            return np.flatnonzero(np.isin(placed["assembly"], placed["assembly"][np.r_[members, reverse_sides]]))

        near, a, b = among(joins[touching(joins, ids[whole(ends)])], ids)
        likely = near["probability"] >= LEAST_CANDIDATE
        members = whole(np.r_[ends, a[likely], b[likely]])
        held = still_hold(self.loose, placed[members])  # what has lost a scan since is left to the next run
        members = members[~np.isin(placed["assembly"][members], placed["assembly"][members][~held])]
        before, numbers, own = (
            placed[members],
            np.searchsorted(self.inventory.ids, ids[members]),
            touching(joins, ids[members]),
        )
        if not len(members):
            return joins

        def local(pairs: np.ndarray) -> np.ndarray:
            pairs, pairs_a, pairs_b = among(pairs, members)
            pairs["a"], pairs["b"] = pairs_a, pairs_b
            return pairs

        state, constraints, concerned = self.loose.part(numbers), local(constraints), local(concerned)
        used, a, b = among(joins[own & joins["used"]], before["id"].copy())
        freed = np.r_[concerned["a"], concerned["b"]] if force else np.empty(0, int)
        pieces, broken = pieces_after(used, a, b, before, constraints, freed)
        changed_in = carry_over(state, before, pieces, broken).astype(int)
        # A pair may touch by a mere corner, so each is tried against the other's neighbours too.
        beside = coo_array((np.ones(2 * len(a)), (np.r_[a, b], np.r_[b, a])), (len(before), len(before))).tocsr()
        row, neighbours = beside[np.r_[concerned["a"], concerned["b"]]].nonzero()
        tried = np.r_[concerned["a"], np.r_[concerned["b"], concerned["a"]][row]], np.r_[concerned["b"], neighbours]
        near, a, b = among(near, before["id"].copy())
        candidates = np.zeros(len(near) + len(tried[0]), CANDIDATE)
        candidates["a"], candidates["b"] = np.r_[a, tried[0]], np.r_[b, tried[1]]
        candidates["votes"][: len(near)] = near["votes"]
        rounds = [[carried_joins(joins[own], before["id"].copy(), pieces)]]
        for level, reader, described in self.levels:
            pairs, sizes = (
                candidates[described[numbers[candidates["a"]]] & described[numbers[candidates["b"]]]],
                state.sizes,
            )
            context = TaskContext(
                reader.part(numbers), state, level.scale, constraints, self.recipe.settings.assembly, False
            )
            rounds.append([np.empty(0, JOIN)])
            for unit in plan_links(state.sheets, pairs["a"], pairs["b"], 1):
                solved, found = Unit(context, unit).solve(pairs)
                state.take(unit, solved)
                rounds[-1].append(found)
            changed_in[state.sizes != sizes] = 1
        if len(moved := to_frame(state, changed_in > 0)):
            scans, areas_px = self.inventory.reader().part(numbers), self.areas_px[numbers][moved]
            state.placed[moved] = frame(scans, moved, state.assembly_of[moved], state.placed[moved], areas_px)
        after = placements_of(state, state.assembly_of, before, run)
        after["cluster"] = np.where(after["assembly"] == before["assembly"], before["cluster"], after["cluster"])
        placed[members], touched[members] = after, True
        inside = np.isin(joins["a"], after["id"]) & np.isin(joins["b"], after["id"])
        return surest_first(np.concatenate([joins[~inside], current_joins(rounds, after, changed_in)]))


def last_amender(inventory: Inventory) -> Amender:
    """With the settings and weights of the last run."""
    return Amender(inventory, plan_run(inventory, *last_choices(inventory.archive)))

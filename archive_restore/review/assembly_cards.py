"""The page's gallery: a card for each assembly, searched, sorted and cut into pages."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from archive_restore.results.output_ids import assembly_name, cluster_name
from archive_restore.results.placed_verdicts import UNMET
from archive_restore.review.view import Json, View

CARDS_PER_PAGE = 48
LISTED_ON_A_CARD = 4  # fragments

Order = Literal["size", "doubt", "new"]


def gallery_page(view: View, query: str, order: Order, page: int) -> Json:
    placements = view.fragments.placed[view.first_members]  # one for each assembly
    _, cluster_of, assemblies_in_cluster = np.unique(placements["cluster"], return_inverse=True, return_counts=True)
    shown = _are_found(view, placements, query) if query.strip() else ~placements["blank"] | (view.sizes > 1)
    ranked = _rank(view, placements, cluster_of, order)
    ranked = ranked[shown[ranked]]
    on_this_page = ranked[page * CARDS_PER_PAGE : (page + 1) * CARDS_PER_PAGE]
    return {
        "cards": [_card(view, number, int(assemblies_in_cluster[cluster_of[number]]) - 1) for number in on_this_page],
        "total": len(ranked),
        "pages": math.ceil(len(ranked) / CARDS_PER_PAGE),
        "fragments": len(view.fragments),
        "joined": int((view.sizes > 1).sum()),
        "verdicts": len(view.result.verdicts),
        "unsettled": len(view.result.verdicts.in_state("disputed", *UNMET)),
    }


def _are_found(view: View, placements: np.ndarray, query: str) -> np.ndarray:
    """For each assembly, whether the query finds one of its fragments, or is its name or its cluster's."""
    found = np.zeros(len(placements), bool)
    found[view.assembly_of[view.matching(query)]] = True
    wanted = query.strip().lower()
    for column, name_of in (("assembly", assembly_name), ("cluster", cluster_name)):
        if len(wanted) == len(name_of(0)):  # else no name need be spelt out
            found |= np.array([name_of(label) == wanted for label in placements[column].tolist()], bool)
    return found


def _rank(view: View, placements: np.ndarray, cluster_of: np.ndarray, order: Order) -> np.ndarray:
    """Ties go to the larger assembly."""
    keys: list[np.ndarray]  # the one that counts most comes last
    if order == "size":
        cluster_sizes = np.bincount(cluster_of, view.sizes)
        keys = [cluster_of, -cluster_sizes[cluster_of]]
    elif order == "doubt":
        keys = [view.weakest_joins]
    else:
        keys = [-placements["run"].astype(int)]
    return np.lexsort([-view.sizes, *keys])


def _card(view: View, number: int, companions: int) -> Json:
    """`companions` are the other assemblies of its cluster."""
    members = view.members_with(view.first_members[number])
    return view.describe_assembly(view.result.assemblies.made_of(members)) | {
        "companions": companions,
        "labels": [view.title(member) for member in members[:LISTED_ON_A_CARD]],
    }

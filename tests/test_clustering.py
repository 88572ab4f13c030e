import networkx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from archive_restore.archive.locations import open_folder
from archive_restore.archive.segments import Segments
from archive_restore.clustering.graph_parts import Edges, deal_edges, gather_part, relabelled
from archive_restore.clustering.propagation import best_moves, bounded_communities, propagate
from archive_restore.clustering.styles import as_codes
from archive_restore.materials.planning import PartitionBounds
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.runtime.executor import scatter
from archive_restore.stages import link_assemblies, partition, partitioned_graph

seeds = st.integers(0, 10_000)


class LocalGraph:
    def __init__(self, edge_sets, part_count=1):
        node_count = max(max(edges.a.max(initial=0), edges.b.max(initial=0)) for edges in edge_sets) + 1
        self.gather(edge_sets, part_count, node_count)

    def gather(self, edge_sets, part_count, node_count):
        dealt = zip(*(deal_edges(edges, part_count) for edges in edge_sets), strict=True)
        self.parts = [gather_part(number, part_count, node_count, *pieces) for number, pieces in enumerate(dealt)]

    def propose(self, standing):
        return [best_moves(part, standing) for part in self.parts]

    def contract(self, labels):
        self.gather([relabelled(part.edges(), labels) for part in self.parts], len(self.parts), labels.max() + 1)
        return self


def edges_of(network):
    return Edges(*np.array(list(network.edges(data="weight", default=1))).T)


def groups(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels)}


def weighted_grid(seed, side=18):
    network = networkx.convert_node_labels_to_integers(networkx.grid_2d_graph(side, side))
    rng = np.random.default_rng(seed)
    networkx.set_edge_attributes(network, {edge: int(rng.integers(1, 9)) for edge in network.edges}, "weight")
    return network


@given(seeds)
def test_it_finds_the_communities_that_networkx_finds(seed):
    network = networkx.planted_partition_graph(5, 9, 1.0, 0.02, seed=seed)
    for a, b in network.edges:
        network.edges[a, b]["weight"] = 5 if a // 9 == b // 9 else 1
    labels = propagate(LocalGraph([edges_of(network)]), np.ones(45, int), 45, sweeps=60)
    assert groups(labels) == set(map(frozenset, networkx.community.asyn_lpa_communities(network, "weight", seed)))


@given(seeds)
def test_it_settles_where_every_node_has_a_heaviest_label_of_its_neighbours(seed):
    network = weighted_grid(seed, 8)
    labels = propagate(LocalGraph([edges_of(network)]), np.ones(64, int), 64, sweeps=200)
    for node in network:
        pulls = np.bincount(labels[list(network[node])], [edge["weight"] for edge in network[node].values()], 64)
        assert pulls[labels[node]] == pulls.max()


@given(seeds, st.integers(2, 7), st.integers(4, 100))
def test_communities_are_bounded_and_the_same_however_the_graph_is_parted(seed, parts, bound):
    edges = edges_of(weighted_grid(seed))
    sizes = np.random.default_rng(seed).integers(1, 4, 324)
    halves = [edges.select(edges.b % 2 == half) for half in (0, 1)]
    communities = bounded_communities(LocalGraph([edges]), sizes, bound)
    assert np.array_equal(communities, bounded_communities(LocalGraph(halves, parts), sizes, bound))
    assert np.bincount(communities, sizes).max() <= bound


def test_planar_sources_come_out_whole_where_one_pass_shatters_them():
    edges = edges_of(networkx.disjoint_union_all([weighted_grid(seed, 6) for seed in range(4)]))
    sizes = np.ones(144, int)
    assert len(groups(propagate(LocalGraph([edges]), sizes, 50))) > 12
    assert groups(bounded_communities(LocalGraph([edges]), sizes, 50)) == groups(np.arange(144) // 36)


def test_workers_give_what_one_process_gives(workers):
    edges = edges_of(weighted_grid(1))
    sizes = np.ones(324, int)
    dealt = scatter(workers.executor, 4, deal_edges, edges, 4)
    parted = partitioned_graph.PartitionedGraph(workers.executor, [dealt], 324, len(edges.a))
    assert len(parted.parts) == 4
    assert np.array_equal(bounded_communities(parted, sizes, 40), bounded_communities(LocalGraph([edges]), sizes, 40))


def test_a_part_takes_room_for_its_own_nodes_and_edges_only():
    pieces = deal_edges(Edges(np.array([7]), np.array([10**8 - 1]), np.array([3])), 1000)
    part = gather_part(7, 1000, 10**8, pieces[7])
    assert [number for number, piece in enumerate(pieces) if len(piece.a)] == [7, 999]
    assert len(part.adjacency.indptr) == 10**5 + 1
    assert [column.tolist() for column in part.edges()] == [[7], [10**8 - 1], [3]]


def test_each_partition_gets_the_same_candidates_from_any_number_of_parts_and_piles(workers, tmp_path, monkeypatch):
    store = Segments(open_folder(tmp_path))
    candidates = np.array([(*edge, 0) for edge in weighted_grid(2).edges(data="weight")], CANDIDATE)
    batches = [store.write({"candidates": batch}) for batch in np.array_split(candidates, 2)]

    def dealt_out():
        bounds = PartitionBounds(partition_weight=40, assembly_weight=10)
        made = partition.partition_candidates(store, workers.executor, batches, np.arange(324), bounds)
        for number, members in enumerate(made.members):
            found = np.concatenate([workers.executor.result(batch).inside(number) for batch in made.pile_of(number)])
            inside = np.isin(candidates["a"], members) & np.isin(candidates["b"], members)
            assert np.array_equal(found, candidates[inside])
        return len(made.piles), [members.tolist() for members in made.members]

    _, partitions = dealt_out()
    monkeypatch.setattr(partition, "FRAGMENTS_PER_PILE", 150)
    monkeypatch.setattr(partitioned_graph, "EDGES_PER_PART", 500)
    assert dealt_out() == (3, partitions)


def test_assemblies_are_linked_alike_in_any_number_of_groups_and_shards(workers, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    assembly_of = rng.permutation(2400) // 2
    source_of = np.arange(1200) // 3
    styles = as_codes(rng.standard_normal((400, 64))[source_of[assembly_of]] + 0.1 * rng.standard_normal((2400, 64)))
    store = Segments(open_folder(tmp_path))
    segments = [store.write({"styles": batch}) for batch in np.split(styles, 4)]
    numbers = np.arange(2400)
    reader = FragmentReader(store, segments, numbers, numbers // 600, numbers % 600)

    def links():
        executor = workers.executor
        graph = link_assemblies.link_assemblies(executor, [reader], assembly_of, np.ones(1200), np.full(1200, np.inf))
        (part,) = graph.parts
        return list(zip(*executor.result(part).edges(), strict=True))

    in_one = links()
    assert len(in_one) == 1200 and all(source_of[a] == source_of[b] for a, b, _ in in_one)
    monkeypatch.setattr(link_assemblies, "FRAGMENTS_PER_TASK", 1000)
    monkeypatch.setattr(link_assemblies, "SHARD_BYTES", 2**16)
    assert links() == in_one

import networkx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array

from archive_restore.clustering.propagation import best_moves, bounded_communities, one_part, propagate, relabelled
from archive_restore.stages import partitioned_graph as graph

seeds = st.integers(0, 10_000)


class LocalGraph:
    def __init__(self, pieces, count=1):
        self.parts = [one_part(part, count, pieces) for part in range(count)]

    def propose(self, labels, sizes, bound):
        return [best_moves(part, labels, sizes, bound) for part in self.parts]

    def contract(self, labels):
        return LocalGraph([relabelled(part, labels) for part in self.parts], len(self.parts))


def matrix(network):
    a, b, weights = np.array([(*edge[:2], edge[2]) for edge in network.edges(data="weight", default=1)]).T
    return coo_array((weights, (a, b)), (len(network), len(network))).tocsr()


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
    labels = propagate(LocalGraph([matrix(network)]), np.ones(45, int), 45, sweeps=60)
    assert groups(labels) == set(map(frozenset, networkx.community.asyn_lpa_communities(network, "weight", seed)))


@given(seeds)
def test_it_settles_where_every_node_has_a_heaviest_label_of_its_neighbours(seed):
    network = weighted_grid(seed, 8)
    labels = propagate(LocalGraph([matrix(network)]), np.ones(64, int), 64, sweeps=200)
    for node in network:
        pulls = np.bincount(labels[list(network[node])], [edge["weight"] for edge in network[node].values()], 64)
        assert pulls[labels[node]] == pulls.max()


@given(seeds, st.integers(2, 7), st.integers(4, 100))
def test_communities_are_bounded_and_the_same_however_the_graph_is_parted(seed, parts, bound):
    edges = matrix(weighted_grid(seed))
    sizes = np.random.default_rng(seed).integers(1, 4, 324)
    halves = [edges.multiply(np.arange(324) % 2 == half).tocsr() for half in (0, 1)]
    communities = bounded_communities(LocalGraph([edges]), sizes, bound)
    assert np.array_equal(communities, bounded_communities(LocalGraph(halves, parts), sizes, bound))
    assert np.bincount(communities, sizes).max() <= bound


def test_planar_sources_come_out_whole_where_one_pass_shatters_them():
    edges = matrix(networkx.disjoint_union_all([weighted_grid(seed, 6) for seed in range(4)]))
    sizes = np.ones(144, int)
    assert len(groups(propagate(LocalGraph([edges]), sizes, 50))) > 12
    assert groups(bounded_communities(LocalGraph([edges]), sizes, 50)) == groups(np.arange(144) // 36)


def test_workers_give_what_one_process_gives(workers, monkeypatch):
    monkeypatch.setattr(graph, "NODES_PER_PART", 100)
    edges = matrix(weighted_grid(1))
    sizes = np.ones(324, int)
    parted = graph.PartitionedGraph(workers.executor, [workers.executor.share(edges)], 324)
    assert len(parted.parts) == 4
    assert np.array_equal(bounded_communities(parted, sizes, 40), bounded_communities(LocalGraph([edges]), sizes, 40))

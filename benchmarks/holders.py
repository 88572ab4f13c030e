"""Single stages on synthetic data, at sizes that a whole run could not reach here. They read nothing from DATA."""

import time
import tracemalloc

import numpy as np
import psutil
from common import SEED, Bench, main
from random_outlines import RandomOutlines
from timing import peak_resident_gb, report

from archive_restore.archive.archive import Archive
from archive_restore.archive.scan_records import Scan, pack_scans
from archive_restore.archive.tables import CONTENT, FRAGMENT
from archive_restore.clustering.graph_parts import Edges, deal_edges
from archive_restore.clustering.propagation import bounded_communities
from archive_restore.results.inventory import Inventory
from archive_restore.runtime.executor import scatter
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SearchSettings
from archive_restore.stages.ingest import SCANS_PER_BATCH
from archive_restore.stages.partitioned_graph import PartitionedGraph, count_parts
from archive_restore.stages.scan_changes import find_changes
from archive_restore.stages.scan_listing import IngestOptions, take_listing

SCANS_LISTED = 50_000
SHEET_COLUMNS = 6
SHEET_NODES = 30
NODES_PER_BATCH = 300_000  # whole sheets
EDGES_PER_NODE = 3  # to the next in its row, to the next in its column, and a false one to any node
SCRAMBLER = 7_654_321  # it shares no factor with the sizes below, so multiplying by it permutes the nodes
STRETCHES_OF_A_TORN_PIECE = 22  # a random outline has one, so shards are smaller by this, and as many as in a real run


def _scrambled(nodes: np.ndarray, node_count: int) -> np.ndarray:
    """Fragments are numbered by a hash, so neighbours lie in any parts."""
    return nodes * SCRAMBLER % node_count


def _sheet_edges(first: int, node_count: int, part_count: int) -> list[Edges]:
    """A task. One batch's edges, dealt: strong ones within sheets that are grids, and weak false ones."""
    rng = np.random.default_rng([SEED, first])
    nodes = np.arange(first, min(first + NODES_PER_BATCH, node_count))
    a = np.tile(nodes, EDGES_PER_NODE)
    b = np.concatenate([nodes + 1, nodes + SHEET_COLUMNS, rng.integers(node_count, size=len(nodes))])
    is_true = a // SHEET_NODES == b // SHEET_NODES
    weights = np.where(is_true, rng.integers(500, 5000, len(a)), rng.integers(30, 100, len(a)))
    edges = Edges(_scrambled(a, node_count), _scrambled(b, node_count), weights)
    return deal_edges(edges.select(edges.a != edges.b), part_count)


def _propagate(node_count: int) -> None:
    edge_count = EDGES_PER_NODE * node_count
    part_count = count_parts(edge_count)
    began = time.monotonic()
    with Workers() as workers:
        executor = workers.executor
        firsts = range(0, node_count, NODES_PER_BATCH)
        dealt = [scatter(executor, part_count, _sheet_edges, first, node_count, part_count) for first in firsts]
        graph = PartitionedGraph(executor, dealt, node_count, edge_count)
        del dealt
        communities = bounded_communities(graph, np.ones(node_count, int), bound=1024)
        seconds = time.monotonic() - began
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        driver_gb, *workers_gb = (peak_resident_gb(process.pid) or 0 for process in processes)
        cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in processes)
    sheets = communities[_scrambled(np.arange(node_count - node_count % SHEET_NODES), node_count)]
    sheets = sheets.reshape(-1, SHEET_NODES)
    report(
        f"propagation-{node_count}",
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        driver_gb=driver_gb,
        worker_gb=max(workers_gb),
        whole_sheets=(sheets == sheets[:, :1]).all(1).mean(),
    )


def propagation(bench: Bench) -> None:
    _propagate(300_000)


def propagation_ten_million(bench: Bench) -> None:
    _propagate(10_000_000)


def _search(bench: Bench, fragments: int) -> None:
    settings = SearchSettings(shard_megabytes=SearchSettings.shard_megabytes / STRETCHES_OF_A_TORN_PIECE)
    with Workers() as workers:
        outlines = RandomOutlines(bench.fresh("outlines"), workers, fragments, settings, fragments_per_batch=1000)
        bytes_each = outlines.search().bytes_read / fragments
    bench.fresh("outlines")
    report(f"search-{fragments}", shards=outlines.index.shards, bytes_read_each=bytes_each)


def search(bench: Bench) -> None:
    for fragments in (10_000, 300_000):
        _search(bench, fragments)


def search_million(bench: Bench) -> None:
    _search(bench, 1_000_000)


def _list_scans(archive: Archive, contents: np.ndarray) -> None:
    """Records of scans with one fragment each, and no pixels."""
    scans = []
    for content in contents.tolist():
        file = f"{content:016x}.png"
        scans.append(Scan(f"/museum/box/{file}", file, 30_000, f"{content}", content, f"{content:064x}", change="read"))
    tables = {"contents": np.zeros(len(contents), CONTENT), "fragments": np.zeros(len(contents), FRAGMENT)}
    tables["contents"]["content"] = contents
    tables["fragments"]["content"] = contents
    tables["fragments"]["id"] = contents
    archive.keep(f"scans/{contents[0]}", {"scans": pack_scans(scans), **tables})


def _report_memory(name: str, count: int) -> None:
    held_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    report(name, held_bytes_each=held_bytes / count, peak_bytes_each=peak_bytes / count)


def inventory(bench: Bench) -> None:
    """What the driver holds once it has taken stock for a run."""
    archive = Archive(bench.fresh("records"), create=True)
    contents = np.random.default_rng(SEED).integers(2**63, size=SCANS_LISTED, dtype=np.uint64)
    for batch in np.array_split(contents, SCANS_LISTED // SCANS_PER_BATCH):
        _list_scans(archive, batch)
    tracemalloc.start()
    taken = Inventory(archive)
    report("inventory", fragments=len(taken.dpi), side_pairs=len(taken.side_pairs), codes=len(taken.materials))
    _report_memory("inventory", SCANS_LISTED)
    bench.fresh("records")


def listing(bench: Bench) -> None:
    """What the driver holds of a folder of new scans when it starts to read them."""
    box = bench.fresh("box")
    box.mkdir(parents=True, exist_ok=True)
    for number in range(SCANS_LISTED):
        (box / f"{number:016x}.png").touch()
    empty = Inventory(Archive(bench.fresh("records"), create=True))
    tracemalloc.start()
    listed = take_listing(box, IngestOptions())
    changes = find_changes(empty, listed)
    report("listing", to_read=len(changes.to_read))
    _report_memory("listing", SCANS_LISTED)
    bench.fresh("box")
    bench.fresh("records")


if __name__ == "__main__":
    main(__doc__, propagation, propagation_ten_million, search, search_million, inventory, listing)

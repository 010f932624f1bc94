"""Computes the frozen features that a grid's trials read, before the first of them starts."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from dabench.errors import RunAborted
from dabench.methods.plugins.backbones import restore_backbone
from dabench.methods.plugins.source import Plugin
from dabench.orchestrator.execution import fitness, gpu
from dabench.orchestrator.execution.faults import Setback, UnfitWorker
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.grid.plan import Plan, PlannedTrial
from dabench.orchestrator.trial.frozen import Extractor, FeatureTable, tables_of
from dabench.orchestrator.trial.vector_files import Shelf, file_for, missing_rows, pack, unpack
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.retry import RETRIES

if TYPE_CHECKING:
    from dabench.orchestrator.execution.ray.cluster import Cluster

REPORT_SECONDS = 30


@dataclass(frozen=True)
class Shard:
    """The images of one file."""

    table: FeatureTable
    folder: str
    rows: list[int]
    digests: list[str]

    @cached_property
    def path(self) -> str:
        return file_for(self.folder, self.digests)


def missing_shards(trials: Iterable[PlannedTrial], data: DataFolder) -> list[Shard]:
    """An image that two domains hold is listed once. Damaged files count as missing."""
    by_extractor: dict[Extractor, list[Shard]] = defaultdict(list)  # so that each is loaded once
    known: dict[str, set[str]] = defaultdict(set)
    for table in dict.fromkeys(t for each in trials for t in tables_of(each.spec, each.channels)):
        store = table.store(data.local)
        data.pull_features(folder := table.extractor.folder(store.manifest.shape))
        known[folder].update(Shelf(data.local, folder).find(store.digests))
        for rows in missing_rows(store.digests, known[folder]):
            digests = [store.digests[row] for row in rows]
            by_extractor[table.extractor].append(Shard(table, folder, rows, digests))
        known[folder].update(store.digests)
    return [shard for shards in by_extractor.values() for shard in shards]


def compute_features(
    plan: Plan,
    trials: Iterable[PlannedTrial],
    data: DataFolder,
    on_gpus: bool,
    cluster: "Cluster | None",
    say: Callable[[str], None],
) -> None:
    """Without a cluster, in this process."""
    if not (shards := missing_shards(trials, data)):
        return
    images = sum(len(shard.rows) for shard in shards)
    say(f"Computing the frozen features of {images:,} images. Later runs reuse them.")
    libraries = fitness.libraries_for(shard.table.extractor.backbone for shard in shards)
    joined = bool(cluster and cluster.joined)
    work = Extraction(data.folder.uri, joined, int(on_gpus), plan.plugins, libraries)
    reported = time.monotonic()
    for _ in _on_ray(work, shards, cluster) if cluster else _here(work, shards):
        if time.monotonic() - reported >= REPORT_SECONDS:
            say(f"Frozen features: {_share_stored(shards, data):.0%} done.")
            reported = time.monotonic()


@dataclass(frozen=True)
class Extraction:
    """What a worker needs in order to compute shards."""

    data_dir: str
    copy_data: bool
    gpus: int
    plugins: tuple[Plugin, ...]
    libraries: tuple[tuple[str, str], ...]

    def steps(self, shards: Sequence[Shard]) -> Iterator[None]:
        """Computes and stores the shards, and yields after each."""
        fitness.check_libraries(self.libraries)
        if self.gpus:
            gpu.check_device()
        try:
            yield from self._computed(shards)
        except RuntimeError as error:
            gpu.raise_if_to_blame(error, self.gpus)
            raise

    def _computed(self, shards: Sequence[Shard]) -> Iterator[None]:
        data = DataFolder(self.data_dir, self.copy_data)
        for extractor, alike in groupby(shards, lambda shard: shard.table.extractor):
            restore_backbone(extractor.backbone, extractor.backbone_definition, self.plugins)
            extract = None
            for table, own in groupby(alike, lambda shard: shard.table):
                data.pull_inputs(table.suite, {table.domain: table.fingerprint}, extractor.weights)
                extract = extract or extractor.load(data.local, gpu.DEVICE if self.gpus else "cpu")
                store = table.store(data.local)
                for shard in own:
                    # An earlier try, or another grid, may have stored it in the meantime.
                    stored = unpack(shard.folder, data.folder.read(shard.path))
                    if list(stored) != shard.digests:
                        content = pack(shard.folder, shard.digests, extract(store, shard.rows))
                        data.folder.write(shard.path, content)
                    yield


def _here(work: Extraction, shards: Sequence[Shard]) -> Iterator[None]:
    try:
        yield from work.steps(shards)
    except Setback as setback:
        raise _aborted(str(setback)) from setback


def _on_ray(work: Extraction, shards: Sequence[Shard], cluster: "Cluster") -> Iterator[None]:
    """Each GPU, or else each CPU, takes an equal part of the shards. Yields while they work."""
    import ray

    from dabench.orchestrator.execution.ray.gpu_holds import Gpu
    from dabench.orchestrator.execution.ray.nodes import any_node_but

    share = Share(1, work.gpus)
    # `max_calls` ends the process afterwards, which frees the backbone's memory for the trials.
    options: Any = {"num_gpus": work.gpus, "max_calls": 1, "max_retries": RETRIES}
    task: Any = ray.remote(**options)(_run)

    def hand_out(left: Sequence[Shard]) -> dict[Any, Sequence[Shard]]:
        workers = min(max(cluster.room_for(share), 1), len(left))
        placed = task.options(label_selector=any_node_but(cluster.unfit))
        parts = (left[first::workers] for first in range(workers))
        return {placed.remote(work, part): part for part in parts}

    running = hand_out(shards)
    try:
        while running:
            for ended in ray.wait([*running], timeout=0.2)[0]:
                part, setback = running.pop(ended), ray.get(ended)
                if isinstance(setback, UnfitWorker):
                    cluster.leave_out(setback.node, str(setback), share)
                elif setback and work.gpus:
                    cluster.set_aside(Gpu(setback.node, setback.gpu), str(setback), share)
                elif setback:
                    raise _aborted(str(setback))
                running |= hand_out(part) if setback else {}
            cluster.tick()
            yield
    except ray.exceptions.RayError as error:
        raise _aborted(str(error).strip().splitlines()[-1]) from error
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)


def _run(work: Extraction, shards: Sequence[Shard]) -> Setback | None:
    from dabench.orchestrator.execution.ray.nodes import located

    try:
        for _ in work.steps(shards):
            pass
    except Setback as setback:
        return located(setback)
    return None


def _aborted(cause: str) -> RunAborted:
    return RunAborted(
        f"The frozen features could not be computed: {cause}\n"
        "Those that are finished are kept, so the same command goes on from there."
    )


def _share_stored(shards: Sequence[Shard], data: DataFolder) -> float:
    folders = {shard.folder for shard in shards}
    stored = {f"{folder}/{name}" for folder in folders for name in data.folder.names(folder)}
    return sum(shard.path in stored for shard in shards) / len(shards)

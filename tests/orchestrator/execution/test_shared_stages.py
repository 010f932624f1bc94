"""Identical training runs once, and no number depends on who ran it."""

import json
import random
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from dabench import __version__
from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.registry import find_suite
from dabench.methods import Method, SourceStage, Stage, list_methods
from dabench.methods.adaptation.dann import DANN
from dabench.methods.registry import settings_class
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.execution.job_queue import JobQueue
from dabench.orchestrator.execution.worker import run_job
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.keys import keys_of
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.trial.loop import Training
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from support import tiny_folders
from support.commands import wait_until
from support.local_methods import registered

SMALL = {"backbone": "resnet8", "image_size": 16, "steps": 8, "eval_every": 3, "batch_size": 4}
ADDA_VARIANTS = [
    "adda",
    "adda: {sharing: shared}",
    "adda: {mapping_loss: confusion, discriminator_width: 20}",
    "adda: {encoder_lr_ratio: 0.5, discriminator_warm_up: 0.5}",
]


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("office")
    tiny_folders.prepare_tiny("office31", scratch / "data", scratch)
    [webcam] = scratch.glob("published_office31/**/webcam")
    min(webcam.rglob("*.jpg")).unlink()  # so that the two targets of `amazon` differ in size
    prepare(find_suite("office31", scratch / "data"), "webcam", scratch / "data", webcam)
    return scratch / "data"


@pytest.fixture
def steps_taken(monkeypatch):
    """The number of each step that is really trained. Fill `kill_at` to die before some."""

    class Steps(list):
        kill_at = ()

    steps, take_step = Steps(), Training.take_step

    def counted(training):
        if len(steps) in steps.kill_at:
            steps.kill_at.remove(len(steps))
            raise Killed
        steps.append(training.step)
        take_step(training)

    monkeypatch.setattr(Training, "take_step", counted)
    return steps


def plan(data, methods, datasets=("quickstart",), seeds=1, **keys):
    grid = load_grid(None, methods, datasets, seeds, SMALL | keys)
    return plan_grid(grid, DataFolder(data), fetch=True).trials


def jobs_of(trials, folder, data, share=True, **options):
    Workspace(folder).create()
    return [
        Job(t.spec, str(folder), str(data), version=__version__, **options,
            shared=t.shared_stage if share else None)
        for t in trials
    ]  # fmt: skip


def run_all(jobs):
    """As a grid does on one worker. A killed job is started again."""
    workspace = Workspace(jobs[0].workspace)
    queue = JobQueue(jobs, workspace.folder)
    while job := queue.next_job():
        while not workspace.result(job.spec.id).final:
            try:
                run_job(job)
            except Killed:
                continue
            assert workspace.result(job.spec.id).status == "done"
        queue.ended(job.spec.id)
    return [workspace.result(job.spec.id) for job in jobs]


def numbers(results):
    """The files' names hold the hashes of the weights and predictions."""
    return [(r.files, [replace(e, time=0) for e in r.history]) for r in results]


def stored_stages(folder):
    return sorted(path.name for path in Path(folder).glob("stages/*"))


def test_source_only_trains_once_per_source_of_office_31(office, tmp_path, steps_taken):
    trials = plan(office, ["source_only"], ["office31"])
    shared = run_all(jobs_of(trials, tmp_path / "shared", office))
    assert len(trials) == 6 and len(steps_taken) == 3 * 8
    assert [result.reused_steps for result in shared] == [0, 8] * 3
    for trainer, other in zip(shared[::2], shared[1::2], strict=True):
        assert other.train_seconds == pytest.approx(trainer.train_seconds, abs=0.01)
    assert stored_stages(tmp_path / "shared") == []
    assert numbers(shared) == numbers(run_all(jobs_of(trials, tmp_path / "alone", office, False)))


@pytest.mark.parametrize("kill_at", [[], [2, 3, 4, 5, 9, 10, 14]])
@pytest.mark.slow
@pytest.mark.ci
def test_four_adda_variants_train_one_source_stage(quickstart_data, tmp_path, steps_taken, kill_at):
    trials = plan(quickstart_data, ADDA_VARIANTS)
    steps_taken.kill_at = list(kill_at)
    shared = run_all(jobs_of(trials, tmp_path / "shared", quickstart_data, checkpoint_every=1e-9))
    assert not steps_taken.kill_at
    assert steps_taken == [0, 1, 2, 3, *[4, 5, 6, 7] * 4]
    assert [result.reused_steps for result in shared] == [0, 4, 4, 4]
    alone = run_all(jobs_of(trials, tmp_path / "alone", quickstart_data, False))
    assert numbers(shared) == numbers(alone)


@pytest.mark.parametrize("optimizer", ["adam", "nesterov"])
@pytest.mark.slow
@pytest.mark.ci
def test_built_in_methods_share_a_source_stage_with_each_other(
    quickstart_data, tmp_path, optimizer
):
    """Every method that has such a stage, so that a new one is held to it too."""
    staged = [
        {name: {key: 0.5}}
        for name, kind in list_methods().items()
        for key in {"source_stage", "warm_up"} & keys_of(kind).keys()
        if kind.fewest_sources(settings_class(kind)()) == 1
    ]
    trials = plan(quickstart_data, staged, optimizer=optimizer, steps=4, eval_every=4)
    shared = run_all(jobs_of(trials, tmp_path / "shared", quickstart_data))
    assert sum(result.reused_steps > 0 for result in shared) >= len(trials) - 2 >= 5
    alone = run_all(jobs_of(trials, tmp_path / "alone", quickstart_data, False))
    assert numbers(shared) == numbers(alone)


@pytest.mark.parametrize(
    "keys",
    [
        {"lr": 0.01},
        {"source_stage": 0.25},
        {"batch_size": 2},
        {"augment": "shift"},
        {"bottleneck": 8},
        {"protocol": "tuning"},
        {"precision": "bfloat16"},
        {"seeds": [1]},
        {"datasets": ["quickstart/tilted:upright"]},
    ],
)
def test_what_moves_a_source_stage_gives_it_another_name(quickstart_data, keys):
    [usual], [other] = (plan(quickstart_data, ["adda"], **given) for given in ({}, keys))
    assert usual.shared_stage.name != other.shared_stage.name


def test_training_that_sees_the_target_is_never_shared(quickstart_data):
    class Extended(list_methods()["adda"]):
        name = "extended"

    with registered(Extended):
        methods = ["dann", "target_only", "source_only: {setting: semi}", "dan", "extended"]
        *listed, last = (trial for trial in plan(quickstart_data, methods) if not trial.entry.added)
        as_a_plugin = replace(last, spec=replace(last.spec, plugin_sha256="0" * 64))
        assert {trial.shared_stage for trial in (*listed, as_a_plugin)} == {None}


@pytest.mark.parametrize("suffix", ["3", "4", "done"])
@pytest.mark.parametrize("damage", ["changed", "missing"])
@pytest.mark.slow
@pytest.mark.ci
def test_a_damaged_stage_is_trained_again(quickstart_data, tmp_path, suffix, damage):
    first, second = plan(quickstart_data, ADDA_VARIANTS[:2])
    run_all(jobs_of([first], tmp_path / "runs", quickstart_data, keeps_shared=True))
    [file] = (tmp_path / "runs").glob(f"stages/*.{suffix}")
    content = file.read_bytes()
    file.unlink()
    if damage == "changed":
        file.write_bytes(content[:1] + b"9" + content[1:])
    [result] = run_all(jobs_of([second], tmp_path / "runs", quickstart_data))
    alone = run_all(jobs_of([second], tmp_path / "alone", quickstart_data, False))
    assert result.reused_steps == 0 and numbers([result]) == numbers(alone)


def test_a_later_grid_starts_from_a_kept_stage(quickstart_data, tmp_path):
    results = [
        run_all(jobs_of([trial], tmp_path, quickstart_data, keeps_shared=True))[0]
        for trial in plan(quickstart_data, ADDA_VARIANTS[:2])
    ]
    assert [result.reused_steps for result in results] == [0, 4]


class PredictsFromAnAttribute(Method):
    name, trained = "odd", False

    def losses(self, batch):
        self.trained = True
        return self.source_losses(batch)

    def predict(self, images, domain):
        plain = super().predict(images, domain)
        return plain if self.trained else plain._replace(logits=-plain.logits)


class AddsABuffer(Method):
    name = "odd"

    def losses(self, batch):
        self.register_buffer("mean", batch.source.images.mean())
        return self.source_losses(batch)


class StartsByTheTarget(DANN):
    """As a method does that draws a memory bank, and then builds a head."""

    name = "odd"

    def __init__(self, settings, problem):
        super().__init__(settings, problem)
        self.head.classifier[-1].bias.data += 1e-4 * problem.target_images

    @classmethod
    def plan_stages(cls, settings, steps):
        return [SourceStage(2), Stage()]


@pytest.mark.parametrize("kind", [PredictsFromAnAttribute, AddsABuffer, StartsByTheTarget])
def test_a_method_whose_stage_cannot_be_replayed_trains_alone(office, tmp_path, kind):
    with registered(kind):
        trials = plan(office, ["odd"], ["office31/amazon:dslr", "office31/amazon:webcam"])
        shared = run_all(jobs_of(trials, tmp_path / "shared", office))
        alone = run_all(jobs_of(trials, tmp_path / "alone", office, False))
    assert trials[0].shared_stage == trials[1].shared_stage is not None
    assert numbers(shared) == numbers(alone) and not shared[1].reused_steps


def test_a_plugins_source_stage_may_read_the_trials_length(quickstart_data):
    class ReadsProgress(DANN):
        name = "reads_progress"

        @classmethod
        def plan_stages(cls, settings, steps):
            return [SourceStage(2, losses=cls.source_losses), Stage(restarts_schedule=True)]

    with registered(ReadsProgress):
        [short], [long] = (plan(quickstart_data, ["reads_progress"], steps=n) for n in (8, 16))
        assert short.shared_stage != long.shared_stage


def test_jobs_wait_for_the_one_that_trains_their_stage_and_replace_it_if_it_fails(
    quickstart_data, tmp_path
):
    jobs = jobs_of(plan(quickstart_data, [*ADDA_VARIANTS[:3], "dann"]), tmp_path, quickstart_data)
    queue = JobQueue(jobs, Workspace(tmp_path).folder)
    ids = [job.spec.id for job in jobs]
    assert [queue.next_job().spec.id, queue.next_job().spec.id] == [ids[0], ids[3]]
    assert queue.next_job() is None
    queue.ended(ids[0])  # without storing the stage
    second = queue.next_job()
    assert second.spec.id == ids[1] and second.stores_shared and queue.next_job() is None


@pytest.mark.slow
@pytest.mark.ci
def test_a_grid_shares_its_stages_with_workers_killed_along_the_way(user, office, tmp_path):
    keys = SMALL | {"steps": 300, "eval_every": 60, "batch_size": 16}
    methods = ["source_only", *({"adda": {"encoder_lr_ratio": r}} for r in (0.1, 0.2, 0.3, 0.4))]
    user.data, tasks = office, ["office31/amazon:dslr", "office31/amazon:webcam"]
    methods[1:] = [{"adda": row["adda"] | {"datasets": tasks[:1]}} for row in methods[1:]]
    grid = user.write_grid(methods=methods, datasets=tasks, set=keys, resources={"cpus": 1})
    command = user.start("grid", "run", grid, "--checkpoint-every", 0.3)
    for pattern in "trials/*/checkpoint-*", "stages/*.60", "stages/*.done":
        wait_until(lambda p=pattern: list(user.workspace.glob(p)), pattern)
        random.Random(0).choice(wait_until(command.workers, "a worker")).send_signal(signal.SIGKILL)
    assert command.wait() == 0, command.log.read_text()

    table = user.table("trials")
    assert sorted(table.reused_steps) == [0, 0, 150, 150, 150, 300]
    starts = [json.loads(p.read_text())["starts"] for p in user.workspace.glob("trials/*/result.*")]
    assert max(map(len, starts)) > 1
    trials = plan_grid(load_grid(user.folder / grid), DataFolder(office)).trials
    alone = run_all(jobs_of(trials, tmp_path / "alone", office, False))
    assert list(table.weights_sha256) == [result.weights_sha256 for result in alone]

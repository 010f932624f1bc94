"""What follows a setback. The queue, the monitor and the workspace are real; no Ray is started."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from dabench.errors import InputError, RunAborted
from dabench.log import warnings_to
from dabench.orchestrator.execution import monitor as monitor_module
from dabench.orchestrator.execution.faults import (
    BrokenWorker,
    CrowdedGpu,
    LostWorker,
    ShareTooSmall,
    UnfitGpu,
    UnfitWorker,
)
from dabench.orchestrator.execution.job import Job, Share
from dabench.orchestrator.execution.job_queue import JobQueue
from dabench.orchestrator.execution.monitor import Monitor
from dabench.orchestrator.execution.node_checks import Check
from dabench.orchestrator.execution.ray import cluster as cluster_module
from dabench.orchestrator.execution.ray import nodes as nodes_module
from dabench.orchestrator.execution.ray.cluster import Cluster
from dabench.orchestrator.execution.ray.dispatcher import Dispatcher
from dabench.orchestrator.execution.ray.nodes import Node
from dabench.orchestrator.grid.definition import Resources
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.trial.sharing import SharedStage
from dabench.orchestrator.workspace.workspace import Workspace
from dabench.retry import RETRIES
from support.trials import plan_trial

STAGE = SharedStage("source", 2)


class Hold:
    """`test_setbacks.py` tries the real one."""

    def __init__(self, held, gpu, share, count):
        self.gpu, self.share, self.held = gpu, share, held
        held.append(gpu)

    def release(self):
        self.held.remove(self.gpu)


class Run:
    """Two jobs that share a stage, on the nodes `a` and `b`."""

    def __init__(self, folder, spec):
        self.workspace, self.said, self.waits, self.told = Workspace(folder), [], [], {}
        self.nodes = [Node(name, name, Share(4, 1)) for name in "ab"]
        self.problems = {}  # what the driver finds if it inspects a node
        self.held, self.asked = [], []
        jobs = [Job(replace(spec, seed=s), "", "", Share(1, 0.25), shared=STAGE) for s in (0, 1)]
        store = self.workspace.folder
        cluster = Cluster(True, store, store, [], self.said.append, self.waits.append)
        monitor = Monitor(self.workspace, self.told.update)
        self.dispatcher = Dispatcher(JobQueue(jobs, store), cluster, monitor, Path("grid.log"))

    def inspect(self, nodes, *_):
        return {node: self.problems.get(node.id, []) for node in nodes}

    def attempt(self, setback, node="a", gpu="0"):
        job, setback.node, setback.gpu = self.dispatcher.next_job(), node, gpu
        self.dispatcher.started(job)
        self.dispatcher.set_back(job, setback)
        return job


@pytest.fixture
def run(tmp_path, quickstart_data, monkeypatch):
    made = Run(tmp_path, plan_trial(quickstart_data, "source_only"))
    monkeypatch.setattr(nodes_module, "live_nodes", lambda: made.nodes)
    monkeypatch.setattr(cluster_module, "inspect_nodes", made.inspect)
    monkeypatch.setattr(nodes_module, "placement_group", lambda **asked: made.asked.append(asked))
    monkeypatch.setattr(nodes_module, "remove_placement_group", lambda _: None)
    monkeypatch.setattr(nodes_module, "WAIT_MINUTES", 0)
    monkeypatch.setattr(cluster_module, "Hold", partial(Hold, made.held))
    with warnings_to(made.said.append):
        yield made


def test_a_retried_job_still_stores_its_stage_and_the_other_still_waits_for_it(run):
    dispatcher, first = run.dispatcher, run.attempt(ShareTooSmall())
    again = dispatcher.next_job()
    assert again == replace(first, share=Share(1, 1)) and again.stores_shared
    assert dispatcher.next_job() is None

    run.workspace.folder.write("stages/source.done", b"[]")
    dispatcher.ended(again)
    last = run.attempt(LostWorker())
    assert not dispatcher.finished and run.workspace.folder.names("stages") == ["source.done"]
    assert dispatcher.next_job() == last
    dispatcher.ended(last)
    assert dispatcher.finished and not run.workspace.folder.names("stages")


def test_a_job_is_given_up_after_its_retries_and_the_next_one_trains_the_stage(run):
    [trial_id] = {run.attempt(LostWorker()).spec.id for _ in range(RETRIES + 1)}
    result = run.workspace.result(trial_id)
    assert result.status == "failed" and "died 6 times. If it crashed, grid.log" in result.error
    assert run.dispatcher.next_job().spec.seed == 1


def test_an_unfit_node_is_left_out_and_costs_no_retry(run):
    for _ in range(2 * RETRIES):
        run.attempt(UnfitWorker("it has no driver"))
    job = run.dispatcher.next_job()
    assert (job.spec.seed, job.avoids) == (0, {"a"})
    assert run.said == ["Node a cannot run trials: it has no driver. This run leaves it out."]
    with pytest.raises(RunAborted, match=r"Node b .* no driver either\. No other node"):
        run.dispatcher.cluster.leave_out("b", "no driver either", job.share)


def test_a_node_on_which_workers_cannot_start_is_found_by_the_driver(run):
    run.problems["b"] = [Check("worker", problem="No module named 'dabench'")]
    run.attempt(LostWorker(), node="")
    assert run.dispatcher.next_job().avoids == {"b"}


def test_a_full_gpu_costs_no_retry_and_the_run_ends_only_when_no_gpu_is_left(run):
    run.nodes[:] = [Node("a", "a", Share(4, 2))]
    for _ in range(2 * RETRIES):
        assert run.attempt(UnfitGpu("it is full")).spec.seed == 0
    assert run.held == [("a", "0")] * 4
    [warning] = run.said
    assert "GPU 0 of node a is set aside" in warning and "it is full" in warning
    for _ in range(3):
        run.attempt(UnfitGpu("it is dead"), gpu="1")
    with pytest.raises(RunAborted, match="no GPU is left, and on GPU 1, it is dead"):
        run.attempt(UnfitGpu("it is dead"), gpu="1")


def test_cuda_errors_on_one_gpu_cost_no_retry_while_there_is_another(run):
    for _ in range(2 * RETRIES):
        assert run.attempt(BrokenWorker()).spec.seed == 0
    assert set(run.held) == {("a", "0")}


@pytest.mark.parametrize(("kind", "attempts"), [(BrokenWorker, 3 + RETRIES), (CrowdedGpu, 3)])
def test_a_trial_that_goes_wrong_on_every_gpu_fails_and_frees_them(run, kind, attempts):
    run.nodes[:] = [Node("a", "a", Share(16, 8))]
    [trial_id] = {run.attempt(kind("no luck"), gpu=str(n)).spec.id for n in range(attempts)}
    assert run.workspace.result(trial_id).error == "no luck"
    assert not run.held


def test_no_more_trials_wait_in_tune_than_can_train_at_once(run):
    run.nodes[:] = [Node("a", "a", Share(200, 8)), Node("b", "b", Share(3, 1))]
    assert run.dispatcher.most_at_once == 8 * 4 + 3


def test_a_job_that_no_node_can_take_says_what_it_waits_for(run):
    run.nodes.clear()
    run.dispatcher.next_job()
    run.dispatcher.tick()
    assert run.waits == ["Waiting for a node with 1 CPU and 0.25 GPU free; see `ray status`."]


@pytest.mark.parametrize(
    ("resources", "up", "asked"),
    [({}, [], 0.25), ({"gpus": 0}, [], 0), ({"gpus": 1}, [Node("a", "a", Share(4))], 1)],
)
def test_a_node_that_is_asked_for_and_never_comes_is_an_error(run, resources, up, asked):
    run.nodes[:] = up
    with pytest.raises(InputError, match="no node can give that"):
        run.dispatcher.cluster.prepare(Resources(**resources), [True])
    assert [request["bundles"][0].get("GPU", 0) for request in run.asked] == [asked]
    assert "ray status" in run.waits[0] and ("gpus: 0" in run.waits[0]) == (not resources)


def test_a_cluster_of_cpus_is_used_at_once_and_other_libraries_only_get_a_warning(run):
    run.nodes[:] = [Node("a", "a", Share(4))]
    run.problems["a"] = [Check("libraries", problem="it has torch 2.6")]
    assert run.dispatcher.cluster.prepare(Resources(), [True]) == [Share(1, 0)]
    assert not run.asked and run.said[-1] == "Node a: it has torch 2.6"


def test_a_worker_whose_heartbeat_has_stopped_is_reported(run, monkeypatch):
    monkeypatch.setattr(monitor_module, "STALL_SECONDS", 0)
    run.dispatcher.started(job := run.dispatcher.next_job())
    run.workspace.save_attempt(job.spec.id, Result("running", updated=0.0))
    run.dispatcher.tick()
    told = run.told[job.spec.id]
    assert told.status == "running" and "its worker does not answer" in told.error

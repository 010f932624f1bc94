"""Workspaces of made-up trials, for tests of what is built on results. Nothing trains.

    grid = MadeUpGrid(tmp_path)
    grid.row("source_only", [60, 62, 61])           # the accuracy of each seed
    grid.row("dann", [[50, 80, 70], 75, "failed"])  # of each evaluation, or how it ended
    tables = grid.tables()

Accuracies come out of the stored predictions, so both tell the same story.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from dabench.datasets.suite import Protocol, Task
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.grid import Entry, GridRecord, with_row_keys
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.workspace.workspace import Workspace

SETTINGS = {"source_only": "dg", "dac_p": "dg", "dac_sc": "dg", "target_only": "supervised"}
TITLES = {"source_only": "Source only", "target_only": "Train on target"} | {
    name: name.upper() for name in ("dann", "adda", "dsn", "mcc")
}
HPARAMS = {
    "backbone": "lenet",
    "weights": "none",
    "steps": 100,
    "batch_size": 32,
    "image_size": 28,
    "augment": "none",
    "protocol": "default",
    "lr": 0.001,
    "target_labels": 10,
}
PROVENANCE = {"device": "cpu", "threads": "1"}


class MadeUpGrid:
    def __init__(self, folder, name="made-up", classes=("cat", "dog", "fox", "owl"), images=200):
        self.workspace = Workspace(folder)
        self.workspace.create()
        self.name, self.classes, self.entries = name, list(classes), []
        self.labels = np.arange(images) % len(classes)

    def row(self, method, outcomes, task="digits/mnist:usps", *, variant="", sample=0,
            data="official", version=1, metrics=("accuracy",), features=0, pictures=False,
            labels=None, peeked=0, provenance=(), scored="test", taken=None, warm_up=0, moved=False,
            **hparams):  # fmt: skip
        """`outcomes` is a list by seed, or a dict. `features` is their width; 0 stores none.

        `scored` is the protocol's field. `taken` is each seed's steps, if `patience` ended it.
        No rule may choose the first `warm_up` evaluations. `moved` is about batch norm.
        """
        suite, name = task.split("/")
        source, target = name.split(":")
        hparams = HPARAMS | {"setting": SETTINGS.get(method, "da")} | hparams
        labels = self.labels if labels is None else np.asarray(labels)
        for seed, outcome in (
            outcomes.items() if isinstance(outcomes, dict) else enumerate(outcomes)
        ):
            spec = TrialSpec(method, version, Task(suite, (source,), target, name),
                             Protocol(scored), {target: data}, hparams, seed)  # fmt: skip
            self.entries.append(
                Entry(trial_id=spec.id, suite=suite, task=name, method=method, variant=variant,
                      seed=seed, sample=sample, hparams=hparams, data=data,
                      data_fingerprint=f"{data}-{target}", metrics=metrics,
                      transductive=scored == "adapted" and spec.hparams.setting.adapts,
                      source_validates=True, work=1, title=TITLES.get(method, ""),
                      row_keys=with_row_keys({"variant": variant})["row_keys"])
            )  # fmt: skip
            if outcome == "pending":
                continue
            random = np.random.default_rng(list(spec.id.encode()))
            files = {}
            if isinstance(outcome, str):
                result = Result(outcome, error=f"it {outcome}")
            else:
                steps = taken[seed] if taken else hparams["steps"]
                trained = self._trained(spec, steps, outcome, labels, peeked, random)
                result, files["predictions"] = trained
                result = replace(result, provenance={**result.provenance, **dict(provenance)})
                history = [replace(e, competes=n >= warm_up) for n, e in enumerate(result.history)]
                result = replace(result, history=history, target_moved_statistics=moved)
                if features:
                    files["features"] = self._features(features, result, random)
                if pictures:
                    images = random.integers(256, size=(2, 8, 1, 16, 16), dtype=np.uint8)
                    files["pictures"] = {"0 input": images[0], "1 source: shared only": images[1]}
            self._store(spec, result, files)
        return self

    def save(self, selection="source_val"):
        self.workspace.save_grid(GridRecord(self.name, selection, self.entries))
        return self

    def tables(self):
        return Tables.load(self.save().workspace, self.name)

    def _trained(self, spec, last_step, outcome, labels, peeked, random):
        """Source validation prefers the first evaluation, and entropy the second."""
        accuracies = np.atleast_1d(outcome)
        steps = last_step * np.arange(1, len(accuracies) + 1) // len(accuracies)
        known = labels >= 0
        unpeeked = known & (np.arange(len(labels)) >= peeked)
        order = random.permutation(len(labels))
        wrong = (labels + random.integers(1, len(self.classes), len(labels))) % len(self.classes)
        predicted = np.where(
            order < np.round(accuracies / 100 * len(labels))[:, None], labels, wrong
        )
        history = [
            Evaluation(
                step=int(step),
                competes=True,
                source_val=99.0 - index,
                target=_scores(row[known], labels[known]),
                losses={"task": 1 / (1 + index)},
                time=0.0,
                label_free={"entropy": float(index != 1)},
                peeks={"few": 1.0} if peeked else {},
                target_unpeeked=_scores(row[unpeeked], labels[unpeeked]) if peeked else None,
            )
            for index, (step, row) in enumerate(zip(steps, predicted, strict=True))
        ]
        result = Result("done", int(steps[-1]), history, train_seconds=10.0, wall_seconds=12.0,
                        weights_sha256=hashlib.sha256(spec.id.encode()).hexdigest(),
                        classes=self.classes, provenance=PROVENANCE)  # fmt: skip
        return result, {
            "steps": steps,
            "target": predicted.astype(np.int32),
            "target_rows": np.arange(len(labels)),
            "target_labels": labels,
            "target_peeked": np.arange(len(labels)) < peeked,
        }

    def _features(self, width, result, random):
        """One cluster per class. The worse the trial, the farther the target is from the source."""
        labels = self.labels[:300]
        centres = random.normal(size=(len(self.classes), width))[labels]
        shift = 1 - result.history[-1].target.get("accuracy", 0) / 100
        source, target = centres + random.normal(size=(2, len(labels), width))
        target += shift * random.normal(size=width)
        return {"source": source.astype(np.float16), "target": target.astype(np.float16),
                "source_labels": labels, "target_labels": labels}  # fmt: skip

    def _store(self, spec, result, files):
        """As a worker does, without waiting for the disk."""
        folder = Path(self.workspace.folder.uri, "trials", spec.id)
        folder.mkdir(parents=True, exist_ok=True)
        names = {name: f"{name}.safetensors" for name in files}
        for name, tensors in files.items():
            (folder / names[name]).write_bytes(save(tensors))
        (folder / "spec.json").write_text(json.dumps(spec.to_dict()))
        record = "result.json" if result.final else "attempt.json"
        (folder / record).write_bytes(replace(result, files=names).to_json())


def _scores(predicted, truth):
    if not len(truth):
        return {}
    right = predicted == truth
    by_class = np.bincount(truth, right)[np.unique(truth)] / np.unique(truth, return_counts=True)[1]
    accuracy = 100 * float(right.mean())
    return {
        "accuracy": accuracy,
        "class_accuracy": 100 * float(by_class.mean()),
        "angle_error": 100 - accuracy,
    }

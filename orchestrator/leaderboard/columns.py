"""The columns of a grid's two tables. `docs/leaderboard.md` describes them."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from dabench.orchestrator.leaderboard.predictions import Predictions
from dabench.orchestrator.leaderboard.scores import picks
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records import recipes
from dabench.orchestrator.records.grid import Entry, GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import RULES

SCORE = (
    *("suite", "task", "method", "variant", "setting", "backbone", "data", "selection", "metric"),
    *("mean", "stderr", "seeds", "seeds_planned", "samples", "trial_ids"),
    *("steps", "protocol", "transductive", "note"),
)
PROVENANCE = (
    *("dabench_version", "engine_version", "method_version", "torch_version", "python_version"),
    *("device", "threads", "gpu_share", "gpu", "node", "source_digest", "source_commit"),
)


def leaderboard_table(standings: Sequence[Standing]) -> pd.DataFrame:
    counts = "worst_seed", "seeds_to_separate", "steps_taken_min", "steps_taken_max"
    kinds = dict.fromkeys(counts, "Int64")
    kinds |= dict.fromkeys(["negative_transfer", "batch_norm_sees_target"], "boolean")
    return pd.DataFrame(map(_leaderboard_row, standings)).astype(kinds)


def prediction_columns(standings: Sequence[Standing], predictions: Predictions) -> pd.DataFrame:
    rows = [
        (*predictions.gain_interval(s), json.dumps(predictions.class_accuracies(s)))
        for s in standings
    ]
    return pd.DataFrame(rows, columns=["gain_images_low", "gain_images_high", "by_class"])


def trials_table(grid: GridRecord, results: Mapping[str, Result]) -> pd.DataFrame:
    rows = [_trial_row(entry, results[trial_id]) for trial_id, entry in grid.trials.items()]
    kinds = {f"{rule}_score": "float64" for rule in RULES}
    return pd.DataFrame(rows).astype(kinds | {f"{rule}_step": "Int64" for rule in RULES})


def wide(table: pd.DataFrame) -> pd.DataFrame:
    """One row per method, with each task's mean, standard error and note side by side."""
    labels = ["suite", "method", "variant", "setting", "backbone", "selection", "metric"]
    labels += ["weights", "steps", "batch_size", "samples", "protocol"]
    beside = "stderr", "seeds", "data", "transductive", "note", "steps_taken_min"
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for cell in table.to_dict("records"):
        own = {name: cell[name] for name in labels}
        row = rows.setdefault(tuple(own.values()), own)
        row[cell["task"]] = cell["mean"]
        row |= {f"{cell['task']} {name}": cell[name] for name in beside}
    frame = pd.DataFrame(rows.values())
    counts = " seeds", " steps_taken_min"
    frame = frame.astype({name: "Int64" for name in frame if name.endswith(counts)})
    # The newest columns go last, so that the others keep their places.
    return frame[sorted(frame, key=lambda name: name.endswith(" steps_taken_min"))]


def _leaderboard_row(standing: Standing) -> dict[str, Any]:
    score, seed, task = standing.score, standing.worst_seed, standing.worst_task
    low, high = standing.gain.interval()
    return {name: getattr(score, name) for name in SCORE} | {
        "setting": str(score.setting),
        "trial_ids": " ".join(score.trial_ids),
        "weights": standing.hparams.loop.weights,
        "batch_size": standing.hparams.loop.batch_size,
        "by_seed": json.dumps(score.by_seed),
        "worst_seed": seed,
        "worst_seed_score": math.nan if seed is None else score.by_seed[seed],
        "worst_task": task.task if task else "",
        "worst_task_score": task.mean if task else math.nan,
        "oracle_gap": standing.oracle_gap.mean,
        "baseline": standing.baseline.name if standing.baseline else "",
        "gain": standing.gain.mean,
        "gain_seeds_low": low,
        "gain_seeds_high": high,
        "negative_transfer": standing.negative_transfer if standing.gain.count else None,
        "gap_covered": standing.gap_covered,
        "rank": standing.rank,
        "mark": standing.mark,
        "seeds_to_separate": standing.seeds_to_separate,
        "device_seconds": standing.device_seconds,
        "device": standing.device,
        "steps_taken_min": min(score.steps_taken, default=None),
        "steps_taken_max": max(score.steps_taken, default=None),
        "baseline_differences": "; ".join(standing.baseline_differences),
        "budget_differences": "; ".join(standing.budget_differences),
        "batch_norm_sees_target": standing.batch_norm_sees_target,
        "scored_on_a_part": standing.scored_on_a_part,
        "weights_name": standing.defaults[0].weights_name,
        "label": score.label,
        "frozen": standing.hparams.frozen,
        "gain_p_value": standing.gain.p_value,
        "recipe": recipes.in_words(entry.recipe for entry in standing.defaults),
        "tuned_on": "; ".join(sorted({seen for e in standing.defaults for seen in e.tuned_on})),
    }


def _trial_row(entry: Entry, result: Result) -> dict[str, Any]:
    row = {
        "trial_id": entry.trial_id,
        "suite": entry.suite,
        "task": entry.task,
        "method": entry.method,
        "variant": entry.variant,
        "setting": str(entry.hparams.setting),
        "backbone": entry.hparams.backbone,
        "seed": entry.seed,
        "sample": entry.sample,
        "hparams": json.dumps(entry.hparams, sort_keys=True),
        "status": "pending" if result.status == "running" else result.status,
        "error": result.error,
        "steps": result.steps,
        "train_seconds": result.train_seconds,
        "wall_seconds": result.wall_seconds,
        "weights_sha256": result.weights_sha256,
    }
    chosen = picks(entry, result)
    for rule in RULES:
        pick = chosen.get(rule)
        row[f"{rule}_score"] = pick.target.get(entry.metrics[0]) if pick else None
        row[f"{rule}_step"] = pick.step if pick else None
    row |= {"data": entry.data, "data_fingerprint": entry.data_fingerprint, "work": entry.work}
    row["stands_in_for"] = entry.stands_in_for or entry.fold_of
    row |= {"source_stage": result.source_stage, "reused_steps": result.reused_steps}
    row |= {name: result.provenance.get(name, "") for name in PROVENANCE}
    return row | {"weights_name": entry.weights_name}

"""How good the verdict of the grid `adapt` is, on targets as users have them.

    python -m benchmarks.rules pacs/photo:sketch chars/fonts:street --out rule-runs

Each task needs one prepared source, and gives the ten targets of `targets.py`.

The labels of these chose the grid's rows, the composites' constants and the verdict's thresholds:
Office-31 (A→W, A→D, W→A), and samples of MNIST→SVHN, MNIST→MNIST-M, SVHN→MNIST, Syn Signs→GTSRB
and LINEMOD. Those of four PACS tasks (photo→art, art→cartoon, photo→sketch, sketch→photo) chose
the weight of a zero-shot vote, and who votes in an open set. Two open-set failures on PACS
(photo→sketch, sketch→art) led to the fall-back on a threshold. Report on other suites.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import dabench
from benchmarks.targets import CASES, add_targets
from dabench.datasets.registry import find_tasks
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.verdict.panel import panels
from dabench.orchestrator.verdict.recommendation import verdict_of
from dabench.orchestrator.verdict.winners import find_winners
from dabench.orchestrator.workspace.workspace import Workspace

HOPELESS = "noise", "foreign"


def measure(tables: Tables) -> dict[str, object]:
    """Scores are in accuracy, or in HOS for an open set."""
    [panel] = panels(tables)
    verdict, scores = verdict_of(panel), {c.name: c.winner.accuracy for c in panel.candidates}
    by_neighbours = max(find_winners(tables, "neighbours"), key=lambda winner: winner.rule_score)
    truth = tables.predictions.tensors(verdict.trial_id, "predictions")["target_labels"]
    counts = np.bincount(truth[truth >= 0], minlength=len(classes := panel.chosen.classes))
    rare = [counts[classes.index(name)] < counts.mean() / 4 for name in verdict.rare_classes]
    return {
        "model": verdict.model,
        "reliable": verdict.reliable,
        "verdict": scores[verdict.model],
        "best": max(score or 0 for score in scores.values()),
        "source_only": scores["source_only"],
        "clip": scores.get("clip"),
        "neighbours": by_neighbours.accuracy,
        "called rare": len(rare),
        "are rare": sum(rare),
    }


def summarise(cases: pd.DataFrame) -> str:
    scored = cases[~cases.kind.isin(HOPELESS)]
    lines = [f"{len(scored)} targets: the verdict's model has {scored.verdict.mean():.1f}."]
    for other in "source_only", "clip", "neighbours", "best":
        gains = scored.verdict - scored[other]
        lines.append(f"Against {other}: {gains.mean():+.1f}, and {gains.min():+.1f} at worst.")
    groups = {kind: cases[cases.kind == kind] for kind in HOPELESS}
    groups |= {"under 50": scored[scored.verdict < 50], "over 80": scored[scored.verdict > 80]}
    for name, own in groups.items():
        lines.append(f"Not reliable, {name}: {(~own.reliable).sum()} of {len(own)}.")
    rare = f"{scored['are rare'].sum()} of {scored['called rare'].sum()}"
    return "\n".join([*lines, f"Classes called rare that have under 1/4 of an even share: {rare}."])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rules", description=__doc__)
    parser.add_argument("datasets", nargs="+", help="suites or tasks")
    parser.add_argument("--out", type=Path, required=True, help="the workspace")
    parser.add_argument("--precision", default="float32")
    default = os.environ.get("DABENCH_DATA", DEFAULT_DATA_DIR)
    parser.add_argument("--data-dir", type=Path, default=default)
    options = parser.parse_args()

    rows, places = [], {"workspace": options.out, "data_dir": options.data_dir}
    for task in (t for name in options.datasets for t in find_tasks(name, options.data_dir)[1]):
        suite = add_targets(task, options.data_dir)
        for kind, (own, protocol) in CASES.items():
            keys, name = {"protocol": protocol, "precision": options.precision}, f"{suite}_{kind}"
            dabench.run(
                "adapt", datasets=suite + own, set=keys, name=name, in_process=True, **places
            )
            found = measure(Tables.load(Workspace(options.out), name))
            rows.append({"task": str(task), "kind": kind} | found)
    cases = pd.DataFrame(rows).infer_objects()
    print(cases.round(1).to_string(index=False), summarise(cases), sep="\n\n")


if __name__ == "__main__":
    main()

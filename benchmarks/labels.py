"""What a few labels are worth, and whether what dabench then says is true.

    python -m benchmarks.labels chars/fonts:street --out label-runs

The task's target must have labels. Each draw plays a user who labels the list of `trial check`.
No constant was tuned for this. But after three draws on Chars74K, rows that train on labels were
freed from the test of neighbouring images.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import dabench
from dabench.datasets.store.store import Store
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.verdict.calibration import confidences
from dabench.orchestrator.verdict.candidates import baseline_of
from dabench.orchestrator.verdict.panel import Panel, panels
from dabench.orchestrator.verdict.recommendation import verdict_of
from dabench.orchestrator.verdict.sampling import Design
from dabench.orchestrator.workspace.workspace import Workspace

COUNTS, DRAWS, SIMULATED = (50, 200), 5, 1000


def reshuffled(design: Design, seed: int) -> Design:
    order = np.random.RandomState(seed).permutation(len(design.rows))
    return Design(design.rows[order], design.contested[order])


def simulate(panel: Panel, store: Store, count: int) -> dict[str, float]:
    """How often the intervals of `trial check` hold the truth, and how wide a gain's is."""
    models = panel.voted, baseline_of(panel.voted, panel.candidates) or panel.candidates[-1]
    whole, found = panel.design(panel.rows, len(store)), []

    def right(rows: np.ndarray) -> list[np.ndarray]:
        return [model.labels_of(rows) == store.labels[rows] for model in models]

    accuracy, theirs = (100 * own.mean() for own in right(whole.rows))
    for design in (reshuffled(whole, seed) for seed in range(SIMULATED)):
        differ = np.not_equal(*(model.labels_of(design.rows) for model in models))
        listed, random = design.sample(design.listed[:count]), design.sample(design.rows[:count])
        _, low, high = listed.accuracy(right(listed.rows)[0])
        (_, least, most), plain = (s.gain(*right(s.rows), differ) for s in (listed, random))
        covered = low <= accuracy <= high, least <= accuracy - theirs <= most
        found.append((*covered, differ.mean(), most - least, plain[2] - plain[1]))
    names = "accuracy covered", "gain covered", "differ on", "gain's width", "with random labels"
    return {"labels": count} | dict(zip(names, np.mean(found, 0), strict=True))


def measure(before: Panel, after: Panel, store: Store) -> dict[str, float]:
    """On the images that were not labelled."""
    verdict, rows = verdict_of(after), np.setdiff1d(after.rows, after.sample.rows)
    right = after.chosen.labels_of(rows) == store.labels[rows]
    sure = confidences(after.chosen.probabilities_of(rows), after.temperature(after.chosen))
    bins = np.minimum(10 * sure, 9).astype(int)
    accepted = right[sure > verdict.threshold] if verdict.threshold is not None else [np.nan]
    return {
        "labels": verdict.labels,
        "before": 100 * np.mean(before.voted.labels_of(rows) == store.labels[rows]),
        "after": 100 * right.mean(),
        "it says": verdict.accuracy,
        "calibration error": np.abs(np.bincount(bins, sure - right)).sum() / len(rows),
        "accepted and right": 100 * np.mean(accepted),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labels", description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--out", type=Path, required=True, help="the workspace")
    default = os.environ.get("DABENCH_DATA", DEFAULT_DATA_DIR)
    parser.add_argument("--data-dir", type=Path, default=default)
    options = parser.parse_args()
    workspace, places = Workspace(options.out), {"workspace": options.out, "in_process": True}

    def adapt(labels: Path | None = None) -> Panel:
        dabench.run(
            "adapt", datasets=options.task, labels=labels, data_dir=options.data_dir, **places
        )
        return panels(Tables.load(workspace))[0]

    before, draws = adapt(), []
    store = split(workspace.spec(before.voted.entry.trial_id), options.data_dir).scored.store
    design = before.design(before.rows, len(store))
    for count, seed in ((count, seed) for count in COUNTS for seed in range(DRAWS)):
        rows = reshuffled(design, seed).listed[:count]
        labels = np.array(store.manifest.classes)[store.labels[rows]]
        sheet = pd.DataFrame({"path": store.names[rows], "label": labels})
        sheet.to_csv(file := options.out / "labels.csv", index=False)
        draws.append(measure(before, adapt(file), store))
    simulated = pd.DataFrame(simulate(before, store, count) for count in COUNTS)
    tables = pd.DataFrame(draws), pd.DataFrame(draws).groupby("labels").mean(), simulated
    print(*(table.round(3).to_string() for table in tables), sep="\n\n")


if __name__ == "__main__":
    main()

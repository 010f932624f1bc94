"""Which of a task's trials may vote under the rule `agreement`, and may be recommended."""

from collections.abc import Mapping, Sequence
from functools import cache

from dabench.orchestrator.leaderboard.predictions import Predictions
from dabench.orchestrator.records.grid import Entry
from dabench.orchestrator.records.result import Result
from dabench.setting import SOURCE_ONLY

LEAST_SOURCE_SHARE = 0.5  # of the best trial's accuracy on held-out source images
LEAST_TIGHTENING = 0.02  # of the share of neighbouring target images that have one label


def objections(
    entries: Sequence[Entry], results: Mapping[str, Result], predictions: Predictions
) -> dict[str, str]:
    """Why each trial is not trusted, or "". The entries are of one task, with parents first."""
    on_sources = {e.trial_id: results[e.trial_id].history[-1].source_val for e in entries}
    least_on_sources = LEAST_SOURCE_SHARE * max(on_sources.values())
    baselines = {_network(e): e for e in entries if e.is_source_only}

    @cache
    def cohesion(trial_id: str) -> float | None:
        labels = predictions.tensors(trial_id, "probed").get("neighbourhoods")
        if labels is None or labels.shape[2] < 2:
            return None
        return float((labels[-1, :, :1] == labels[-1, :, 1:]).mean())

    def splits_groups(entry: Entry) -> bool:
        """Adapting helps by gathering groups. It does harm by spreading them over classes."""
        if entry.parents or not entry.hparams.setting.sees_unlabelled_target:
            return False
        judged_otherwise = entry.is_open_set or entry.hparams.target_labels
        if judged_otherwise or not (baseline := baselines.get(_network(entry))):
            return False
        ours, theirs = cohesion(entry.trial_id), cohesion(baseline.trial_id)
        return ours is not None and theirs is not None and ours < theirs + LEAST_TIGHTENING

    found: dict[str, str] = {}
    for entry in entries:
        inherited = next(filter(None, map(found.get, entry.parents)), "")
        causes = {
            "made for a closed set": _assumes_closed_set(entry),
            "poor even on the source": on_sources[entry.trial_id] < least_on_sources,
            "adapting did not bring similar images together": splits_groups(entry),
        }
        found[entry.trial_id] = next((c for c, holds in causes.items() if holds), inherited)
    return found


def _assumes_closed_set(entry: Entry) -> bool:
    """It adapts to unknown images as if they were known, and then rejects by a threshold."""
    adapts = entry.hparams.setting.sees_unlabelled_target and entry.method != SOURCE_ONLY
    return adapts and entry.hparams.loop.unknown_below > 0


def _network(entry: Entry) -> tuple[object, ...]:
    keys, loop = entry.hparams, entry.hparams.loop
    return keys.backbone, loop.weights, loop.image_size, keys.prompt, entry.seed

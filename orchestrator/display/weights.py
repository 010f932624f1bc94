"""Names the pretrained weights that a table's rows start from."""

from collections.abc import Iterator, Sequence

from dabench.grouping import grouped
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.grid import Entry


def on_weights(standings: Sequence[Standing], names: Names) -> Iterator[str]:
    entries = (entry for standing in standings for entry in standing.defaults)
    starts = grouped(entries, lambda entry: (entry.hparams.backbone, entry.hparams.loop.weights))
    pretrained = [
        f"{names.backbone(same[0].hparams.backbone)} from " * (len(starts) > 1) + _origin(same)
        for same in starts
        if same[0].hparams.loop.weights != "none"
    ]
    if pretrained:
        caution = " Pretraining may have seen images like the target's." * (names is TYPED)
        if any("clip" in same[0].hparams.backbone.lower() for same in starts):
            caution = " A model trained on the web may have seen the benchmark's own images."
        yield f"Pretrained weights: {'; '.join(pretrained)}.{caution}"


def _origin(entries: Sequence[Entry]) -> str:
    """Two files may have the same name, so the start of the fingerprint follows it."""
    name = max(entry.weights_name for entry in entries) or "an unrecorded source"
    return f"{name} ({entries[0].hparams.loop.weights[:8]})"

"""The standings of one suite, under one metric and rule, as methods by tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dabench.grouping import grouped
from dabench.metrics import METRICS
from dabench.orchestrator.display import notes
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.leaderboard.scores import Score
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.grid import with_keys
from dabench.orchestrator.records.recipes import in_words
from dabench.orchestrator.selection import RULES

LONGEST_REMARK = 16  # characters; a longer remark becomes a footnote
FOOTNOTE_SIGNS = "ᵃᵇᶜᵈᵉᶠᵍʰʲᵏᵐⁿᵖʳˢᵗᵘᵛʷˣʸᶻ"  # a number would read as a citation or a power


@dataclass(frozen=True)
class Board:
    standings: Sequence[Standing]
    names: Names
    footnotes: Mapping[str, str]  # the sign that replaces each long remark

    @cached_property
    def labels(self) -> list[str]:
        """The columns that tell rows apart. Most are shown only where the rows differ in them."""
        every = self._labelled

        def differs(label: str) -> bool:
            # Different backbones always have different weights, so that needs no column.
            groups = grouped(every, lambda row: label == "weights" and row["backbone"])
            return any(len({row[label] for row in group}) > 1 for group in groups)

        return [label for label in every[0] if label in self.names.always_shown or differs(label)]

    @cached_property
    def rows(self) -> dict[tuple[str, ...], dict[str, Standing]]:
        """The standings by their labels, then by task."""
        rows: dict[tuple[str, ...], dict[str, Standing]] = {}
        for standing, own in zip(self.standings, self._labelled, strict=True):
            labels = tuple(own[label] for label in self.labels)
            rows.setdefault(labels, {})[standing.score.task] = standing
        return rows

    @cached_property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(standing.score.task for standing in self.standings))

    def column(self, task: str) -> list[Standing]:
        return [row[task] for row in self.rows.values() if task in row]

    def network(self, standing: Standing) -> str:
        return "frozen " * standing.hparams.frozen + self._backbones[standing.score.backbone]

    @property
    def first(self) -> Score:
        return self.standings[0].score

    @property
    def key(self) -> str:
        return f"{self.first.suite} {self.first.metric}"

    @property
    def measure(self) -> str:
        metric = self.first.metric
        direction = ", lower is better" if METRICS[metric].lower_is_better else ""
        return f"{self.names.metric(metric)} ({METRICS[metric].unit}{direction})"

    @property
    def title(self) -> str:
        seeds = in_words(standing.score.seeds_planned for standing in self.standings)
        over = "one seed" if seeds == "1" else f"mean ± standard error over {seeds} seeds"
        backbone = "" if "backbone" in self.labels else f" with {self.network(self.standings[0])}"
        return f"{self.names.suite(self.first.suite)}{backbone}: {self.measure}, {over}"

    def notes(self, settings: bool = True) -> list[str]:
        standings, names, rule = self.standings, self.names, self.first.selection
        remarks = dict.fromkeys(s.score.note for s in standings if s.complete)
        for_paper = names is not TYPED
        return [
            f"Selection: {f'{rule}, ' * (not for_paper)}{RULES[rule].description}.",
            *(() if for_paper else self._on_labels()),
            *notes.on_marks(standings),
            *(f"{self.footnotes[text]} {text}." for text in remarks if text in self.footnotes),
            *notes.on_fairness(standings, names),
            *notes.on_protocol(standings, names),
            *(notes.on_settings(standings) if settings and not for_paper else ()),
        ]

    @cached_property
    def _labelled(self) -> list[dict[str, str]]:
        return [
            {
                "method": self.names.row(s.score),
                "setting": self.names.setting(s.score.setting),
                "backbone": self.network(s),
                "weights": str(s.hparams.loop.weights)[:8],
                "steps": str(s.score.steps),
                "batch_size": str(s.hparams.loop.batch_size),
                "samples": str(s.score.samples),
                "protocol": s.score.protocol,
            }
            for s in self.standings
        ]

    @cached_property
    def _backbones(self) -> dict[str, str]:
        """Each one's short name, unless two would share it."""
        alike = grouped({s.score.backbone for s in self.standings}, self.names.backbone)
        return {b: b if len(same) > 1 else self.names.backbone(b) for same in alike for b in same}

    def _on_labels(self) -> list[str]:
        meanings = dict.fromkeys(_meaning(s.score) for s in self.standings if s.score.label)
        return [f"Labels: {'; '.join(meanings)}."] if meanings else []


def boards(standings: Sequence[Standing], names: Names = TYPED) -> list[Board]:
    """A remark on missing seeds is never a footnote: it stays in its cell."""
    remarks = (s.score.note for s in standings if s.complete)
    long = dict.fromkeys(remark for remark in remarks if len(remark) > LONGEST_REMARK)
    footnotes = dict(zip(long, FOOTNOTE_SIGNS, strict=False))
    groups = grouped(standings, lambda s: (s.score.suite, s.score.metric))
    return [Board(group, names, footnotes) for group in groups]


def name_and_keys(score: Score) -> tuple[str, Mapping[str, str]]:
    """A row's name in two parts. After a label come only the keys that a sweep added to it."""
    if not score.label:
        return score.method, score.keys
    swept = {key: value for key, value in score.keys.items() if key in score.swept}
    return score.label.removesuffix(with_keys("", swept)), swept


def _meaning(score: Score) -> str:
    """What a label stands for. The rows of one sweep share this sentence."""
    label, swept = name_and_keys(score)
    rest = {key: value for key, value in score.keys.items() if key not in swept}
    return f"{label} is {with_keys(score.method, rest)}"

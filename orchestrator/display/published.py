"""Published figures beside ours, each with how its protocol differs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import pandas as pd

from dabench.grouping import grouped
from dabench.orchestrator.display.board import boards
from dabench.orchestrator.display.cells import cell
from dabench.orchestrator.display.names import TYPED, Names
from dabench.orchestrator.display.notes import on_fairness
from dabench.orchestrator.display.papers import PAPERS, Figure, figures
from dabench.orchestrator.display.view import TextTable
from dabench.orchestrator.leaderboard.scores import AVERAGE, Score, mean_of
from dabench.orchestrator.leaderboard.standings import Standing
from dabench.orchestrator.records.grid import spelled
from dabench.orchestrator.records.recipes import in_words

STANDS_IN_FOR = {
    "mnist_bsds": "mnist_m",
    "font_numbers": "syn_numbers",
    "template_signs": "syn_signs",
}
DATA = {"modified": "modified", "stand_in": "a stand-in", "user": "your own"}
FIVE_SUITES = "vlcs", "pacs", "office_home", "terra_incognita", "domainnet"
# These protocols change a task's classes, so their figures belong to no other protocol.
CLASS_SHIFTS = "partial", "open", "open_tllib"
IMAGENET_SIZES = {"alexnet": 227, "vgg16": 224, "resnet50": 224} | dict.fromkeys(
    ("timm:resnet101.tv_in1k", "timm:vit_base_patch16_224"), 224
)


def across_suites(standings: Sequence[Standing]) -> list[Standing]:
    """The mean over DomainBed's five photo suites, for each row that has all their tasks."""
    averages = [
        s for s in standings if s.score.suite in FIVE_SUITES and _is_average_of("domainbed", s)
    ]
    rows = grouped(
        averages,
        lambda s: (
            *(s.name, s.score.setting, s.score.metric, s.score.backbone, s.score.protocol),
            *(s.hparams.loop.weights, s.hparams.loop.image_size, s.score.samples),
            frozenset(s.score.by_seed),
        ),
    )
    means = []
    for row in rows:
        if len(row) == len(FIVE_SUITES):
            mean = mean_of([standing.score for standing in row], lambda score: score.suite)
            tasks = [task for standing in row for task in standing.parts]
            means.append(Standing(replace(mean, suite="five_suites"), (), tasks))
    return [mean for mean in means if matching(mean)]


def matching(standing: Standing) -> list[Figure]:
    """One figure from each paper that has this method on this task: the one most like ours."""
    score = standing.score
    wanted = score.suite, score.method, score.setting, score.metric
    tasks = _published_task(score), ":" + score.task.partition(":")[2]  # or with no source
    over_tasks = score.task == AVERAGE and score.suite != "five_suites"
    settings = {f"{key}={value}" for key, value in standing.hparams.items()} | {""}
    found = [
        figure
        for figure in figures()
        if (figure.suite, figure.method, figure.setting, figure.metric) == wanted
        and figure.task in tasks
        and (
            figure.protocol == score.protocol
            or {figure.protocol, score.protocol}.isdisjoint(CLASS_SHIFTS)
        )
        and (not over_tasks or _is_average_of(figure.paper, standing))
        and settings.issuperset(figure.variant.split(", "))
    ]

    def likeness(figure: Figure) -> tuple[int, bool, bool]:
        same_network = figure.backbone.partition(".")[0] == score.backbone.partition(".")[0]
        return figure.variant.count("="), same_network, figure.selection == score.selection

    return [max(paper, key=likeness) for paper in grouped(found, lambda figure: figure.paper)]


def differences(standing: Standing, figure: Figure) -> Iterator[str]:
    score, hparams = standing.score, standing.hparams
    if score.data != "official":
        yield f"our data is {DATA[score.data]}"
    if figure.selection == "oracle":
        yield "theirs is an oracle"
    if hparams.frozen:
        yield "our backbone is frozen"
    ours = {
        "backbone": score.backbone,
        "selection": score.selection,
        "protocol": score.protocol,
        "steps": in_words(score.steps_taken or [score.steps]),
    }
    for name, value in ours.items():
        if (theirs := getattr(figure, name)) and theirs != value:
            yield f"{name} {value} against {theirs}"
    if figure.samples not in ("", str(score.samples)):
        yield f"search samples {score.samples} against {figure.samples}"
    if PAPERS[figure.paper].searches_by_seed and any(map(_seeds_share_draws, standing.tasks)):
        yield "our seeds share one search, so our ± leaves out its variance"
    if size := IMAGENET_SIZES.get(figure.backbone):
        if hparams.loop.image_size != size:
            yield f"image size {hparams.loop.image_size} against {size}"
        if hparams.loop.weights == "none":
            yield "no pretraining against ImageNet"
    stated = {key.partition("=")[0] for key in figure.variant.split(", ")} | {*ours, "", "setting"}
    if own := {key: value for key, value in score.keys.items() if key not in stated}:
        yield f"ours has {spelled(own)}"
    if unknown := [name for name in ours if not getattr(figure, name)]:
        yield f"their {', '.join(unknown)} not known"
    yield from filter(None, [figure.remark, PAPERS[figure.paper].remarks.get(figure.method)])


def published_views(standings: Sequence[Standing], names: Names = TYPED) -> list[TextTable]:
    views = []
    for board in boards([*standings, *across_suites(standings)], names):
        pairs = [(s, figure) for s in board.standings if s.score.seeds for figure in matching(s)]
        rows = [
            [
                *(names.task(standing.score), names.row(standing.score), cell(standing)),
                figure.value + (f" ± {figure.spread}" if figure.spread else ""),
                figure.source,
                "; ".join(differences(standing, figure)) or "only as noted below",
            ]
            for standing, figure in pairs
        ]
        papers = dict.fromkeys(PAPERS[figure.paper] for _, figure in pairs)
        notes = [f"{paper.name} ({paper.source}): {paper.protocol}." for paper in papers]
        notes += on_fairness(list(dict.fromkeys(standing for standing, _ in pairs)), names)
        header = ["task", "method", "ours", "published", "source", "how ours differs"]
        title = f"{names.suite(board.first.suite)}: {board.measure} beside published figures"
        none = ["No published figure is for these methods on these tasks."]
        header, key = list(map(names.heading, header)), f"{board.key} published"
        views.append(TextTable(title, header, rows, notes or none, len(header), key))
    return views


def published_columns(standings: Sequence[Standing]) -> pd.DataFrame:
    """For each score, the first of its figures in published.csv."""
    rows = []
    for standing in standings:
        if figure := next(iter(matching(standing)), None):
            differing = [*differences(standing, figure), PAPERS[figure.paper].protocol]
            rows.append((float(figure.value), figure.source, "; ".join(differing)))
        else:
            rows.append((math.nan, "", ""))
    return pd.DataFrame(rows, columns=["published", "published_source", "published_differences"])


@cache
def _published_tasks(paper: str, suite: str) -> frozenset[str]:
    return frozenset(f.task for f in figures() if (f.paper, f.suite) == (paper, suite)) - {AVERAGE}


def _published_task(score: Score) -> str:
    """The task's name in published.csv, which has `rest:sketch` for `art+cartoon+photo:sketch`."""
    *sources, target = score.task.replace("+", ":").split(":")
    as_targets = {f"rest:{domain}" for domain in (*sources, target)}
    if as_targets == _published_tasks("domainbed", score.suite):
        return f"rest:{target}"
    return ":".join(STANDS_IN_FOR.get(domain, domain) for domain in score.task.split(":"))


def _is_average_of(paper: str, standing: Standing) -> bool:
    """Whether it averages the paper's tasks. A paper with only averages has DomainBed's tasks."""
    suite = standing.score.suite
    theirs = _published_tasks(paper, suite) or _published_tasks("domainbed", suite)
    tasks = [_published_task(part.score) for part in standing.parts]
    return bool(tasks) and sorted(tasks) == sorted(theirs)


def _seeds_share_draws(standing: Standing) -> bool:
    drawn = [entry.hparams for entry in standing.entries if entry.sample == 1]
    return len(drawn) > 1 and all(hparams == drawn[0] for hparams in drawn)

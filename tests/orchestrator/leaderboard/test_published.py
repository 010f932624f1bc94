import json

import pytest

from dabench.datasets.registry import built_in_suites, parse_task
from dabench.methods import list_methods
from dabench.methods.networks.backbones import find_backbone
from dabench.metrics import OPEN_SET_METRICS
from dabench.orchestrator.display.papers import PAPERS, figures
from dabench.orchestrator.display.published import FIVE_SUITES, published_views
from dabench.orchestrator.selection import RULES

PACS = ["art_painting", "cartoon", "photo", "sketch"]
DOMAINBED = {"backbone": "resnet50", "weights": "abc", "image_size": 224, "steps": 5001}


def beside(grid, selection=None, source=""):
    (view,) = published_views(grid.tables().standings(selection))
    rows = [dict(zip(view.header, row, strict=True)) for row in view.rows]
    return [row for row in rows if row["source"].startswith(source)]


def test_every_figure_is_in_our_names():
    suites = built_in_suites()
    for figure in figures():
        assert figure.paper in PAPERS
        assert figure.method in (*list_methods(), "gfk", "dlid")  # two that a plugin could add
        assert figure.selection in ("", *RULES)
        assert (
            figure.backbone in ("", "DTN") or find_backbone(figure.backbone).name == figure.backbone
        )
        if figure.suite != "five_suites":
            suite = suites[figure.suite]
            if figure.task.startswith(":"):  # zero-shot has no source
                assert suite.domain(figure.task[1:])
            elif figure.task != "average":
                assert parse_task(suite, figure.task).name == figure.task
            assert figure.protocol in ("", *suite.protocols)
            assert figure.metric in (*suite.metrics, *OPEN_SET_METRICS)


def test_a_figure_comes_with_its_source_and_how_the_protocols_differ(grid, command):
    grid.row("adda", [90, 91], data="modified").save()
    (row,) = beside(grid, source="ADDA")
    assert (row["published"], row["source"]) == ("89.4 ± 0.2", "ADDA")
    for words in "our data is modified", "protocol default against adda", "selection, steps not":
        assert words in row["how ours differs"]
    (record,) = json.loads(command("show", "--published", "--json"))
    assert record["published"] == 89.4
    assert record["published_differences"].startswith(row["how ours differs"])
    assert "Tzeng" in command("show", "--published")
    assert "89.4" not in command("show")


def test_a_variant_gets_its_own_figure_and_a_stand_in_is_called_one(grid):
    task, keys = "digits/mnist:mnist_bsds", {"data": "stand_in", "beta": 0.05}
    grid.row("dsn", [80], task, similarity="dann", **keys)
    grid.row("dsn", [80], task, variant="similarity=mmd", similarity="mmd", **keys)
    grid.row("dsn", [80], task, variant="beta=0.0, lr=1", similarity="dann", **keys | {"beta": 0.0})
    assert [row["published"] for row in beside(grid)] == ["83.2", "80.5", "80.26"]
    assert ["ours has" in row["how ours differs"] for row in beside(grid)] == [False, False, True]
    assert all("stand-in" in row["how ours differs"] for row in beside(grid))


def test_a_figure_for_another_setting_is_not_shown(grid):
    assert beside(grid.row("dann", [80], "pacs/rest:sketch", setting="da")) == []


@pytest.mark.parametrize("targets, shown", [(PACS, True), (PACS[:3], False)])
def test_a_published_average_is_shown_only_beside_one_over_the_same_tasks(grid, targets, shown):
    for target in targets:
        grid.row("source_only", [80], f"pacs/rest:{target}", **DOMAINBED)
    averages = [row for row in beside(grid, source="DomainBed") if row["task"] == "average"]
    expected = [("85.5 ± 0.2", "search samples 1 against 20")] if shown else []
    assert [(row["published"], row["how ours differs"]) for row in averages] == expected


def test_the_figure_under_our_rule_is_preferred(grid):
    grid.row("source_only", [80], "pacs/rest:sketch", **DOMAINBED)
    (own,), (other,) = beside(grid, "source_val"), beside(grid, "last")
    assert "selection" not in own["how ours differs"]
    assert "selection last against source_val" in other["how ours differs"]


def test_linear_coral_and_the_correlation_loss_get_the_dsn_papers_figures(grid):
    task = "digits/mnist:mnist_m"
    grid.row("coral", [60], task).row("coral_linear", [60], task)
    grid.row("dsn", [60], task, variant="alone", alpha=0.0, beta=0.0, similarity="correg")
    found = {row["method"]: row["published"] for row in beside(grid)}
    assert found == {"coral_linear": "57.7", "dsn (alone)": "62.06"}


def test_a_task_with_its_sources_spelled_out_gets_the_figure_of_rest(grid):
    grid.row("source_only", [80], "pacs/art_painting+cartoon+photo:sketch", **DOMAINBED)
    grid.row("source_only", [80], "pacs/art_painting+cartoon:sketch", **DOMAINBED)
    assert [row["task"] for row in beside(grid)] == ["art_painting+cartoon+photo:sketch"]


def test_dacs_mean_of_five_suites_weighs_suites_equally_and_needs_them_all(grid, command):
    suites, keys = built_in_suites(), DOMAINBED | {"protocol": "whole"}
    for index, suite in enumerate(FIVE_SUITES):
        assert "65.1" not in (command("show", "--published") if index else "")
        for task in suites[suite].tasks:
            steps = 150000 if suite == "domainnet" else 10000
            grid.row("dac_p", [80 - 10 * index], f"{suite}/{task}", **keys | {"steps": steps})
        grid.save()
    [row] = published_views(grid.tables().standings())[-1].rows
    assert row[2:] == ["60.0", "65.1", "DAC", "only as noted below"]
    last = json.loads(command("show", "--published", "--json"))[-1]
    assert (last["suite"], last["mean"], last["published"]) == ("five_suites", 60, 65.1)


def test_the_steps_taken_are_set_beside_the_papers(grid):
    grid.row("source_only", [80, 80], "pacs/rest:sketch", taken=[900, 1500], **DOMAINBED)
    assert "steps 900 to 1500 against 5001" in beside(grid)[0]["how ours differs"]


@pytest.mark.parametrize("rates, shared", [((0.1, 0.1), True), ((0.1, 0.2), False)])
def test_a_search_that_all_seeds_share_is_not_called_domainbeds(grid, rates, shared):
    grid.row("source_only", [80, 80], "pacs/rest:sketch", **DOMAINBED)
    for seed, lr in enumerate(rates):
        grid.row("source_only", {seed: 80}, "pacs/rest:sketch", sample=1, lr=lr, **DOMAINBED)
    assert ("share one search" in beside(grid)[0]["how ours differs"]) == shared


def test_a_figure_of_tllib_is_called_an_oracle_and_a_frozen_backbone_is_named(grid, command):
    grid.row("cdan", [90], "office31/amazon:webcam", frozen=True, **DOMAINBED)
    (row,) = beside(grid)
    assert (row["published"], row["source"]) == ("93.8", "TLlib")
    assert row["how ours differs"].startswith("theirs is an oracle; our backbone is frozen")
    assert "theirs is an oracle" in command("show", "--published", "--json")


@pytest.mark.parametrize(
    ("protocol", "published"), [("default", ["94.0"]), ("partial", ["87.8"]), ("open", [])]
)
def test_a_figure_stays_with_the_classes_of_its_protocol(grid, protocol, published):
    grid.row("afn", [90], "office31/amazon:webcam", protocol=protocol)
    assert [row["published"] for row in beside(grid)] == published


@pytest.mark.parametrize(
    ("backbone", "published"),
    [("resnet18", "56.2"), ("timm:vit_base_patch16_224.orig_in21k_ft_in1k", "64")],
)
def test_the_figure_on_our_network_is_preferred(grid, backbone, published):
    grid.row("mdd", [60], "office_home/art:clipart", backbone=backbone)
    assert [row["published"] for row in beside(grid)] == [published]


def test_each_paper_on_a_suite_averages_its_own_tasks(grid):
    for task in built_in_suites()["office_home"].tasks:
        grid.row("source_only", [60], f"office_home/{task}", **DOMAINBED)
    sources = {row["source"] for row in beside(grid) if row["task"] == "average"}
    assert {"DomainBed", "MIRO"} <= sources and not sources & {"TLlib", "SHOT"}


@pytest.mark.parametrize(("tasks", "published"), [(6, ["89.6"]), (5, [])])
def test_tllibs_average_needs_all_six_office_tasks(grid, tasks, published):
    for task in built_in_suites()["office31"].tasks[:tasks]:
        grid.row("mcc", [90], f"office31/{task}")
    assert [row["published"] for row in beside(grid) if row["task"] == "average"] == published

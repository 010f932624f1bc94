import pytest

from dabench.errors import InputError
from dabench.orchestrator.display.view import lay_out


def summary(grid, selection=None):
    return [line for view in lay_out(grid.tables(), selection) for line in view.summary]


@pytest.mark.parametrize(
    "dann, expected",
    [
        ([69, 71, 73], "dann leads with 71.0, 20.0 ahead of source_only; "
         "3 seeds show that the rest are worse. Adapting beat the baseline: "
         "dann is 20.0 better than source_only (+17.5 to +22.5 at 95%, on these images)."),
        ([50, 53, 56], "dann leads with 53.0, 2.0 ahead of source_only; "
         "3 seeds are too few to rule out source_only. Adapting may have beaten the baseline: "
         "dann is 2.0 better than source_only (-3.0 to +7.0 at 95%, on these images)."),
        ([50.5, 51.5, 52.5], "dann leads with 51.5, 0.5 ahead of source_only; "
         "source_only is as good, within a point. Adapting beat the baseline: "
         "dann is 0.5 better than source_only (+0.5 to +0.5 at 95%, on these images)."),
        ([40], "source_only leads with 51.0, 11.0 ahead of dann; "
         "one seed cannot tell a lead from chance. Adapting did not beat the baseline: "
         "dann is 10.0 worse than source_only (one seed)."),
        ([51, 51, 51], "source_only and dann tie at 51.0. Adapting did not beat the baseline: "
         "dann is 0.0 better than source_only (-2.5 to +2.5 at 95%, on these images)."),
    ],
)  # fmt: skip
def test_it_says_who_leads_whether_adapting_helped_and_how_sure_that_is(grid, dann, expected):
    grid.row("source_only", [50, 51, 52]).row("dann", dann).row("target_only", [99] * 3)
    assert summary(grid) == [f"On digits/mnist:usps, {expected}"]


def test_it_is_the_first_line_of_the_table_in_each_format(grid, command, tmp_path):
    grid.row("erm", [50, 51]).row("dann", [70, 72])
    [line] = summary(grid)
    assert line.endswith("There is no comparable baseline, so no gain is known.")
    assert command("show").splitlines()[0] == line == command("show", "--markdown").splitlines()[0]
    command("export", "-o", tmp_path / "out.tex")
    assert f"% {line}" in (tmp_path / "out.tex").read_text()


def test_a_lucky_row_does_not_hide_one_that_surely_beat_the_baseline(grid):
    grid.row("source_only", [50, 51, 52]).row("adda", [99, 20, 99])
    grid.row("dann", [60, 61.5, 62]).row("mcc", [55, 56, 57.5])
    [line] = summary(grid)
    assert "adda leads" in line and "too few to rule out dann. " in line
    assert "Adapting beat the baseline: dann is 10.2 better than" in line


def test_an_incomplete_row_that_may_be_better_is_named(grid):
    grid.row("dann", [69, 70]).row("adda", [60, 61]).row("dsn", [87, "diverged"])
    assert summary(grid)[1].endswith("scores are missing: dsn (87.0 from 1 of 2 seeds).")


def test_it_is_about_the_average_and_names_a_backbone_that_differs(grid):
    for task in "digits/mnist:usps", "digits/usps:mnist":
        grid.row("source_only", [50], task).row("dann", [60], task, lr=0.1)
        grid.row("dac_p", [70], task, backbone="resnet8")
    lead, missing = summary(grid.row("adda", [99]))
    assert lead.startswith("On average over digits, dac_p on resnet8 leads with 70.0")
    assert lead.endswith("(one seed), but the two are not trained alike.")
    assert missing.endswith("missing: adda.")


def test_target_labels_are_named_whether_a_row_or_the_rule_read_them(grid):
    grid.row("source_only", [50, 51]).row("dann", [90, 91], setting="semi")
    without, few = summary(grid)
    assert without == "On digits/mnist:usps, source_only scores 50.5."
    assert "with a few target labels, dann scores 90.5. Training with those labels beat" in few
    assert "as an upper bound" in summary(grid, "oracle")[0]


def test_adapting_gets_no_credit_for_what_a_few_labels_gain(grid, command):
    grid.row("source_only", [50, 51, 52]).row("dann", [88, 89, 90], setting="semi")
    grid.row("source_only", [90, 91, 92], variant="setting=semi", setting="semi").save()
    assert "Training with those labels beat the baseline: source_only (" in summary(grid)[1]
    shown = command("show", "--baseline", "source_only (setting=semi)")
    assert "No method beat the baseline: dann is 2.0 worse than source_only (" in shown


def test_a_smaller_angle_leads(grid):
    for method, accuracy in ("source_only", 50), ("dann", 60):
        grid.row(method, [accuracy], metrics=("angle_error",))
    assert "lower is better), dann leads with 40.0, 10.0 ahead of source_only" in summary(grid)[0]
    assert "dann is 10.0 better than source_only" in summary(grid)[0]


def test_a_named_baseline_may_have_any_setting_and_recipe(grid, command):
    grid.row("source_only", [50, 51, 52]).row("ours", [74, 76, 81], setting="dg")
    grid.row("dann", [70, 71, 75], variant="lr=0.1", lr=0.1, backbone="resnet8").save()
    named = "--baseline", "DANN (lr=0.1)"
    shown = command("show", *named)
    assert "A method beat the baseline: ours is 5.0 better than dann (lr=0.1)" in shown
    # As scipy.stats.ttest_rel has it.
    assert "+5.0 (+2.5 to +7.5, p = 0.013)" in command("show", "--markdown", *named)
    assert "backbone lenet against resnet8" in shown and "51.0 ± 0.6 ↓" in shown
    with pytest.raises(InputError, match=r"Choose from: dann \(lr=0.1\), ours, source_only"):
        command("show", "--baseline", "dann")

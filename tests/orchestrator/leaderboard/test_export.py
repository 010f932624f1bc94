import csv
import io
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from dabench.datasets.registry import built_in_suites
from dabench.errors import InputError
from dabench.methods import list_methods
from dabench.orchestrator.display import names
from dabench.orchestrator.display.board import boards
from dabench.orchestrator.report import figures
from dabench.orchestrator.report.export import Contents
from dabench.orchestrator.selection import RULES
from support.made_up import MadeUpGrid

CONTRACT = [
    "suite",
    "task",
    "method",
    "variant",
    "setting",
    "backbone",
    "data",
    "selection",
    "metric",
    "mean",
    "stderr",
    "seeds",
    "seeds_planned",
    "samples",
    "trial_ids",
]
NAMES = ["=1+1", "<b>", "a_b&c", "x|*y*", "[1]\\z{", "50% $#~^", "_under_", "café 猫", 'a"b`c']


@pytest.fixture
def two_tasks(grid):
    for method, score in {"source_only": 50, "dann": 70, "adda": 60}.items():
        grid.row(method, [[score, 90], [score + 2, 90]])
        grid.row(method, [[score - 10, 90], [score - 6, 90]], "digits/usps:mnist")
    return grid.save()


@pytest.fixture
def awkward(grid):
    grid.classes = NAMES[:4]
    for index, name in enumerate(NAMES):
        grid.row(name, [50 + index, 51 + index], "own/=cmd:<i>")
    return grid.save()


def test_saved_tables_begin_with_the_contracts_columns_and_hold_every_rule(two_tasks):
    two_tasks.tables().save(two_tasks.workspace)
    folder = Path(str(two_tasks.workspace), "grids", two_tasks.name)
    board, trials = (pd.read_parquet(folder / f"{n}.parquet") for n in ("leaderboard", "trials"))
    assert list(board)[: len(CONTRACT)] == CONTRACT
    assert set(board.selection) == set(RULES) - {"agreement"}  # unless the grid selects by it
    assert (len(trials), set(trials.last_score), set(trials.source_val_step)) == (12, {90}, {50})


def test_the_docs_describe_every_column(two_tasks, command, tmp_path):
    command("export", "-o", tmp_path / "all.csv", "--details", "--published")
    columns = {*pd.read_csv(tmp_path / "all.csv"), *two_tasks.tables().trials}
    columns -= {f"{rule}_{kind}" for rule in RULES for kind in ("score", "step")}
    page = (Path(__file__).parents[3] / "docs/leaderboard.md").read_text()
    assert [column for column in columns if f"`{column}`" not in page] == []


@pytest.mark.parametrize("suffix, read", [(".csv", pd.read_csv), (".PARQUET", pd.read_parquet)])
def test_an_export_holds_one_rule(two_tasks, command, tmp_path, suffix, read):
    command("export", "-o", tmp_path / f"out{suffix}", "--selection", "Last")
    table = read(tmp_path / f"out{suffix}")
    assert (len(table), set(table.selection), set(table["mean"])) == (9, {"last"}, {90})


def test_a_wide_export_has_one_row_per_method(two_tasks, command, tmp_path):
    command("export", "-o", tmp_path / "out.csv", "--wide")
    dann = pd.read_csv(tmp_path / "out.csv").set_index("method").loc["dann"]
    assert list(dann[["mnist:usps", "usps:mnist", "usps:mnist stderr", "average"]]) == [
        71,
        62,
        2,
        66.5,
    ]


def test_the_default_table_is_narrow_and_flags_add_to_it(two_tasks, command):
    assert max(map(len, command("show").splitlines()[1:])) <= 80
    assert "95% over images" in command("show", "--details")
    assert "owl" in command("show", "--classes")


@pytest.mark.parametrize(
    "arguments, message",
    [(["-o", "out.xlsx"], "ends in one of"), (["-o", "out.csv", "--wide", "--details"], "--wide"),
     (["-o", "out.tex", "--searches"], "needs a grid with a search"),
     (["-o", "out.pdf", "--selection", "target_val"], "nothing to draw"),
     (["made-up", "mad-up", "-o", "out.csv"], "Did you mean 'made-up'")],
)  # fmt: skip
def test_bad_usage_is_explained(two_tasks, command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        command("export", *arguments)
    assert not list(tmp_path.glob("out.*"))


def test_damaged_predictions_are_named_and_the_plain_table_does_not_need_them(two_tasks, command):
    for file in Path(str(two_tasks.workspace)).glob("trials/*/predictions*"):
        file.write_bytes(b"cut short")
    assert "71.0" in command("show")
    with pytest.raises(InputError, match=r"predictions\.safetensors is damaged"):
        command("show", "--details")


def test_a_spreadsheet_finds_no_formula_and_negative_figures_stay_figures(grid, command, tmp_path):
    grid.row("source_only", [60], "own/=a:b").row("=1+1", [50], "own/=a:b").save()
    for flags in ["--wide"], []:
        command("export", "-o", tmp_path / "out.csv", *flags)
        cells = {
            c for row in csv.reader(io.StringIO((tmp_path / "out.csv").read_text())) for c in row
        }
        assert {"'=1+1", "'=a:b"} <= cells
        assert not any(cell.startswith("=") for cell in cells)
    assert "-10.0" in cells


def test_names_stay_text_in_markdown(awkward, command):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(command("show", "--markdown"))
    cells = [token.children for token in tokens if token.type == "inline"]
    plain = {"".join(t.content for t in c) for c in cells if all(t.type == "text" for t in c)}
    assert {*NAMES, "=cmd:<i>"} <= plain


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_latex_compiles_within_the_page_whatever_the_names(awkward, command, tmp_path):
    wide = MadeUpGrid(str(awkward.workspace), "wide")
    for index in range(20):
        wide.row("source_only", [60, 61], f"digits/mnist:t{index}")
        wide.row("dann", [50, 51], f"digits/mnist:t{index}")
    for index in range(45):
        wide.row(f"method{index}", [50], "signs/a:b")
    wide.row("dann", [50, 51]).save()
    flags = "--details", "--classes", "--published"
    command("export", "made-up", "wide", "-o", tmp_path / "tables.tex", *flags)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{tables}\end{document}"
    )
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    run = subprocess.run(latex, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    assert r"Overfull \hbox" not in run.stdout
    assert "too large for page" not in run.stdout
    text = (tmp_path / "tables.tex").read_text()
    labels = re.findall(r"\\label\{(.*?)\}", text)
    assert r"a\_b\&c" in text and "(continued)" in text
    assert len(set(labels)) == text.count(r"\begin{table}")


def test_latex_has_the_papers_names_and_only_the_best_in_bold(grid, command, tmp_path):
    task, keys = "office31/amazon:webcam", {"backbone": "resnet50"}
    for method, seeds in {"source_only": [80, 82], "dann": [70, 79], "adda": [72, 74]}.items():
        grid.row(method, seeds, task, **keys)
    grid.row("target_only", [99, 99], task, **keys).save()
    command("export", "-o", tmp_path / "out.tex")
    text = (tmp_path / "out.tex").read_text()
    rows = [line.split(" & ") for line in text.splitlines() if " & " in line]
    assert rows[0] == ["Method", "Setting", r"A$\to$W \\"]
    assert {row[0]: "textbf" in row[2] for row in rows[1:]} == {
        "Source only": True, "DANN": False, "ADDA": False, "Train on target": False,
    }  # fmt: skip
    assert r"\caption{Office-31 with ResNet-50: accuracy (\%)" in text
    assert r"\label{tab:made-up-office31-accuracy}" in text


def test_the_notes_of_a_latex_table_are_short_and_cite_nothing(grid, command, tmp_path):
    keys = {"backbone": "resnet50", "weights": "5" * 16, "scored": "adapted"}
    for method, seeds in {"source_only": 70, "dann": 80, "adda": 79.5, "sa": 60}.items():
        grid.row(method, [[0, seeds + n] for n in range(3)], "office31/amazon:webcam", **keys)
    grid.save("entropy")
    command("export", "-o", tmp_path / "out.tex")
    text = (tmp_path / "out.tex").read_text()
    assert len(text.partition("footnotesize")[2].split()) < 80
    assert not re.search(r"\[}?\d]", text) and "$^a$ chosen with target images" in text


def test_a_note_is_said_once_and_a_long_backbone_stays_out_of_the_rows(grid, command):
    keys = {"backbone": "timm:vit_small_patch14_dinov2.lvd142m", "frozen": True}
    for method in "source_only", "dann":
        grid.row(method, [50, 51], metrics=("accuracy", "class_accuracy"), **keys).save()
    for shown in command("show"), command("show", "--markdown"):
        assert (shown.count("Selection:"), shown.count("dinov2")) == (1, 2)  # in the two titles


@pytest.fixture
def tuned(grid):
    """A sweep and a search. Source validation ties, so each seed chooses its first sample."""
    grid.row("source_only", [50, 52, 51])
    for value, score in (1.0, 60), (10.0, 70), (100.0, 55):
        grid.row(
            "mcc", [score, score + 1, score + 3], variant=f"temperature={value}", temperature=value
        )
    for sample, rate in enumerate([0.3, 0.1, 0.2]):
        grid.row(
            "$\\x$", [60 + sample, 61, "diverged" if rate == 0.3 else 62], sample=sample, lr=rate
        )
    return grid


def test_a_table_gives_each_search_space_and_each_seeds_choice(tuned, command, tmp_path):
    def search_table():
        return Contents(searches=True).views(tuned.tables())[-1].rows

    assert search_table() == [["$\\x$", "lr", "drawn: 0.1 to 0.2", "0.3", "0.3, 0.3, 0.1"]]
    tuned.entries = [replace(entry, space={"lr": "0.1 to 1, log scale"}) for entry in tuned.entries]
    assert search_table()[0][2] == "0.1 to 1, log scale"
    command("export", "-o", tmp_path / "out.tex", "--searches")
    assert "0.1 to 1, log scale & 0.3 & 0.3, 0.3, 0.1" in (tmp_path / "out.tex").read_text()


def test_figures_draw_the_gains_and_sweeps_with_their_baseline(tuned, command, tmp_path):
    tuned.save()
    command("export", "-o", tmp_path / "out.svg")
    texts = [text.strip() for text in ElementTree.parse(tmp_path / "out.svg").getroot().itertext()]
    assert {"0 is Source only, 51.0", "MCC (temperature=10.0)", "temperature", "lr"} <= {*texts}
    assert (texts.count("Source only"), texts.count("$\\x$")) == (2, 2)
    command("export", "-o", tmp_path / "out.pdf")
    content = (tmp_path / "out.pdf").read_bytes()
    assert content.count(b"/Type /Page ") == 3 and b"/Type3" not in content


def test_a_figures_dots_and_bars_are_the_gains_and_their_intervals(two_tasks):
    tables = two_tasks.tables()
    [drawing] = figures._drawings(boards(tables.standings(), names.PAPER)[0], tables)
    panel = figures._stacked([drawing]).axes[1]
    rows = tables.under().query("task == 'usps:mnist' and baseline != ''")
    assert [
        label.get_text() for label in figures._stacked([drawing]).axes[0].get_yticklabels()
    ] == ["DANN", "ADDA"]
    for (dot, _, [bar]), row in zip(panel.containers, rows.itertuples(), strict=True):
        drawn = [*dot.get_xdata(), *bar.get_segments()[0][:, 0]]
        assert drawn == pytest.approx([row.gain, row.gain_seeds_low, row.gain_seeds_high])


def test_every_built_in_method_and_suite_has_a_name_for_papers():
    assert all("title" in vars(method) for method in list_methods().values())
    assert set(built_in_suites()) <= set(names.SUITES)


def test_no_export_imports_torch_ray_or_mlflow(two_tasks, tmp_path):
    script = f"""
import sys
from dabench.orchestrator.cli.main import app
for name in "out.csv", "out.html":
    arguments = ["--workspace", {str(two_tasks.workspace)!r}, "--details", "--published"]
    app(["leaderboard", "export", "-o", {str(tmp_path)!r} + "/" + name, *arguments],
        standalone_mode=False)
print(sorted({{"torch", "ray", "mlflow"}} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.strip() == "[]", run.stderr

from dataclasses import replace

from dabench.orchestrator.display.latex import to_latex
from dabench.orchestrator.display.names import PAPER
from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.grid import with_row_keys
from dabench.orchestrator.report.page import render
from support.in_process import command
from support.made_up import MadeUpGrid


def labelled(folder, name, label, method="dsn", **keys):
    grid = MadeUpGrid(folder, name).row(method, [70, 72], variant="similarity=mmd", **keys)
    grid.entries = [replace(entry, row_label=label) for entry in grid.entries]
    return grid.row("source_only", [50, 51]).save()


def test_a_label_names_its_row_as_text_and_the_columns_keep_the_variant(tmp_path):
    tables = labelled(tmp_path, "a", "<b>Ours & 100%").tables()
    [view] = lay_out(tables)
    assert view.rows[0][0] == "<b>Ours & 100%"
    assert "Labels: <b>Ours & 100% is dsn (similarity=mmd)." in view.notes
    assert r"Ours \& 100\%" in to_latex(lay_out(tables, names=PAPER), "a")
    assert "<b>Ours" not in (page := render(tables)) and "&lt;b&gt;Ours &amp; 100% leads" in page
    assert tables.under().loc[0, ["variant", "label"]].tolist() == [
        "similarity=mmd",
        view.rows[0][0],
    ]


def test_combined_grids_never_show_two_rows_under_one_label(tmp_path):
    workspace = labelled(tmp_path, "a", "Ours").workspace
    labelled(tmp_path, "b", "Ours", "dann")
    labelled(tmp_path, "c", "")

    def names(*grids):
        return {row[0] for row in lay_out(Tables.load(workspace, *grids))[0].rows} - {"source_only"}

    assert names("a", "b") == {"dsn (similarity=mmd)", "dann (similarity=mmd)"}
    assert names("c", "a") == {"Ours"}


def test_a_long_variant_leaves_its_score_within_80_columns(tmp_path):
    variant = f"reconstruction=mse, similarity=mmd, decoder_width=32, weights={'w' * 90}"
    MadeUpGrid(tmp_path).row("dsn", [70, 72], variant=variant).save()
    lines = command("leaderboard", "show", "--workspace", tmp_path).stdout.splitlines()
    [line] = (line for line in lines if "71.0 ± 1.0" in line)
    assert line.startswith("dsn (reconstruction=mse") and len(line.rstrip()) <= 80


def test_an_older_record_gets_its_rows_keys_from_their_spelling():
    stored = {"variant": "lr=0.1, weights=a, b.pt", "row_label": "Ours (small) (lr=0.1)"}
    read = with_row_keys(stored)
    assert (read["row_keys"], read["swept"]) == ({"lr": "0.1", "weights": "a, b.pt"}, ["lr"])
    assert with_row_keys(stored | {"row_label": "Ours (lr=3)"})["swept"] == []

"""`dabench trial verdict`, with which `grid run adapt` also ends."""

import os
import shlex
import textwrap
from typing import TYPE_CHECKING

from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    NameArgument,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import out, print_json
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.verdict.recommendation import Recommendation

WIDEST = 100


def verdict(
    name: NameArgument = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
) -> None:
    """Say which model of a frozen grid to use, and whether it is reliable."""
    from dabench.orchestrator.leaderboard.tables import Tables
    from dabench.orchestrator.verdict.recommendation import recommend
    from dabench.orchestrator.workspace.workspace import Workspace

    tables = Tables.load(Workspace(workspace), name)
    if as_json:
        print_json(recommend(tables))
    else:
        _print_verdicts(tables, recommend(tables), workspace, data_dir)


def end_with_verdicts(tables: "Tables", workspace: str, data_dir: str) -> None:
    """A grid of several tasks gets one line for each."""
    from dabench.orchestrator.verdict.recommendation import has_verdict, recommend

    if not has_verdict(tables):
        return
    if len(found := recommend(tables)) == 1:
        _print_verdicts(tables, found, workspace, data_dir)
        return
    print("\nVerdicts. `dabench trial verdict` gives their reasons.\n")
    print(*(one.in_one_line for one in found), sep="\n")


def _print_verdicts(
    tables: "Tables", verdicts: "list[Recommendation]", workspace: str, data_dir: str
) -> None:
    from dabench.orchestrator.selection import AGREEMENT

    runs = _option("--workspace", workspace, "DABENCH_WORKSPACE", DEFAULT_WORKSPACE)
    data = _option("--data-dir", data_dir, "DABENCH_DATA", DEFAULT_DATA_DIR)
    for found in verdicts:
        print(f"\nVerdict for {found.task}\n")
        for line in found.headline, *found.reasons:
            _say(line)
        if found.risks:
            print("\nWhat could make this wrong:")
        for risk in found.risks:
            _say(f"- {risk}", indent="  ")

        # The trial may also belong to a grid with another rule, so `predict` always names it.
        predict = ["predict", found.trial_id, "IMAGES", "-o", "labels.csv", "--selection"]
        plugin = ["--plugin", "FILE"] if tables.grid.definition.get("plugins") else []
        print("\nTo label a folder of images:")
        print(f"  dabench trial {shlex.join([*predict, AGREEMENT, *plugin, *runs, *data])}")
        if not found.labels:
            check = ["check", tables.grid.name, "-d", found.task, "-o", "check.csv"]
            print("To measure the accuracy and improve it, label the 50 images that this lists:")
            print(f"  dabench trial {shlex.join([*check, *runs, *data])}")


def _option(flag: str, value: str, variable: str, default: str) -> list[str]:
    """The option, unless the next command would take that value anyway."""
    return [] if value == (os.environ.get(variable) or default) else [flag, value]


def _say(text: str, indent: str = "") -> None:
    """Only a terminal gets line breaks, so that a script finds each sentence on one line."""
    width = min(out.width, WIDEST)
    print(textwrap.fill(text, width, subsequent_indent=indent) if out.is_terminal else text)

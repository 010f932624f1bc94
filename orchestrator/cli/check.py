"""`dabench trial check`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dabench.errors import InputError
from dabench.log import log
from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    NameArgument,
    SelectionOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, print_json, print_table
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE, SHEET_LENGTH

if TYPE_CHECKING:
    from dabench.orchestrator.verdict.spot_check import Checked, SpotCheck


def check(
    name: NameArgument = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="List images to label in this CSV."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That CSV, with its labels filled in.")
    ] = None,
    count: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many images -o lists.")
    ] = SHEET_LENGTH,
    task: Annotated[
        str | None,
        typer.Option("--dataset", "-d", metavar="TASK", help="Needed if the grid has several."),
    ] = None,
    selection: SelectionOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
) -> None:
    """Pick target images for you to label, then score the winners on them. Trains nothing."""
    if bool(output) == bool(labels):
        raise InputError("Give either -o FILE, to pick images, or --labels FILE, to score them.")
    from dabench.orchestrator.verdict.spot_check import SpotCheck
    from dabench.orchestrator.workspace.data_folder import DataFolder
    from dabench.orchestrator.workspace.workspace import Workspace

    spot_check = SpotCheck(Workspace(workspace), DataFolder(data_dir), name, task, selection)
    if output:
        _pick(spot_check, count, output)
    elif labels:
        scores, warnings = spot_check.score(labels)
        for warning in warnings:
            log.warning(warning)
        if as_json:
            print_json(scores)
        else:
            _print_scores(spot_check.task, scores)


def _pick(spot_check: "SpotCheck", count: int, output: Path) -> None:
    from dabench.datasets.user.label_sheet import label_advice

    listed = len(spot_check.sheet(count, output))
    err.print(
        f"Wrote {output}: {listed} target images of {spot_check.task}.\n"
        f"Fill in its column `label` from the top, and skip none. "
        f"{label_advice(spot_check.classes)}\n"
        f"Then score the models with `dabench trial check --labels {output}`, or train better ones "
        f"by adding `--labels {output}` to your `grid run`."
    )


def _figures(s: "Checked") -> dict[str, str]:
    if s.hos is None:
        return {"accuracy": f"{s.accuracy:.1f} ({s.accuracy_low:.1f} to {s.accuracy_high:.1f})"}
    return {
        "known_accuracy": f"{s.known_accuracy:.1f}",
        "unknown_recall": f"{s.unknown_recall:.1f}",
        "hos": f"{s.hos:.1f} ({s.hos_low:.1f} to {s.hos_high:.1f})",
    }


def _print_scores(task: str, scores: Sequence["Checked"]) -> None:
    print(f"{task}, on {scores[0].images} labelled images\n")
    rows = [
        (
            *(s.trial_id, s.method, s.variant, s.seed, "yes" if s.recommended else "", s.right),
            *_figures(s).values(),
            "" if s.gain is None else f"{s.gain:+.1f} ({s.gain_low:+.1f} to {s.gain_high:+.1f})",
        )
        for s in scores
    ]
    header = "trial_id", "method", "variant", "seed", "recommended", "right"
    print_table((*header, *_figures(scores[0]), "gain over source_only"), rows)
    print(
        "\nIn percent, with 95% intervals. A gain whose interval holds 0 may be chance."
        "\nWhere the list favours images on which the models differ, each of those weighs less."
        "\nIf you choose the best row by these labels, its score here is too high."
    )

"""`dabench trial …`"""

from typing import Annotated

import typer

from dabench.orchestrator.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from dabench.orchestrator.cli.output import print_json, print_table

app = typer.Typer(help="Look into one trial.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="A trial's id, or its start.")]


@app.command()
def show(
    prefix: IdArgument,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Show a trial's settings, curve and error."""
    from dabench.orchestrator.workspace.workspace import Workspace

    store = Workspace(workspace)
    trial_id = store.find_trial(prefix)
    spec, result = store.spec(trial_id), store.result(trial_id)
    if as_json:
        print_json({"trial_id": trial_id, "spec": spec.to_dict(), **vars(result)})
        return
    print(f"{trial_id}: {spec.method} on {spec.task}, seed {spec.seed}")
    print(f"{result.status} at step {result.steps} of {spec.loop.steps}\n")
    print_table(("setting", "value"), [*spec.hparams.items(), *result.provenance.items()])
    curves = [
        {"source_val": e.source_val, **{f"target {m}": v for m, v in e.target.items()}, **e.losses}
        for e in result.history
    ]
    if names := list(dict.fromkeys(name for point in curves for name in point)):
        print()
        rows = [
            [e.step, *(f"{point[name]:.4g}" if name in point else "" for name in names)]
            for e, point in zip(result.history, curves, strict=True)
        ]
        print_table(["step", *names], rows)
    if result.error:
        print(f"\n{result.traceback}{result.error}")

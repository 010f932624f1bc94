"""`dabench doctor`"""

from typing import TYPE_CHECKING

import typer

from dabench.orchestrator.cli.grid import Address
from dabench.orchestrator.cli.options import (
    DataDirOption,
    JsonOption,
    TrackingOption,
    WorkspaceOption,
)
from dabench.orchestrator.cli.output import err, out, print_json
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR, DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from dabench.orchestrator.checks.devices import Machine


def doctor(
    address: Address = None,
    tracking_uri: TrackingOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
) -> None:
    """Check that this machine, or each node, can run trials."""
    from dabench.orchestrator.checks.doctor import examine
    from dabench.orchestrator.workspace.storage import Folder
    from dabench.orchestrator.workspace.workspace import Workspace

    terminal, said = err.file, {""}  # while Ray runs, `sys.stderr` is its log

    def say(message: str) -> None:
        if message not in said:  # a wait for a node is reported again and again
            said.add(message)
            print(message, file=terminal, flush=True)

    machines = examine(address, Workspace(workspace), Folder(data_dir), tracking_uri, say)
    fit = not any(machine.failures for machine in machines)
    if as_json:
        print_json({"fit": fit, "machines": machines})
    else:
        out.print(_report(machines), soft_wrap=True)
    raise typer.Exit(0 if fit else 1)


def _report(machines: list["Machine"]) -> str:
    lines = []
    for machine in machines:
        lines.append(machine.name)
        for check in machine.checks:
            verdict = "FAILED" if check.problem else "ok"
            lines.append(f"  {verdict:8}{check.name:13}{check.found}".rstrip())
    remedies = [f"- {m.name}: {c.name}: {c.problem}." for m in machines for c in m.failures]
    ending = ["What to do:", *remedies] if remedies else ["Every check passed."]
    return "\n".join([*lines, "", *ending])

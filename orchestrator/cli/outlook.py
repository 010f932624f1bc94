"""Prints what `grid plan` found."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.filesize import decimal

from dabench.grouping import grouped
from dabench.orchestrator.cli.output import print_table
from dabench.orchestrator.display.view import wrapped
from dabench.orchestrator.grid.estimate import duration
from dabench.orchestrator.grid.outlook import CellOutlook, Outlook
from dabench.orchestrator.wording import count_of_trials

SHOWN_KEYS = "backbone", "steps"


def print_outlook(outlook: Outlook) -> None:
    header = "tasks", "method", "variant", *SHOWN_KEYS, "trials", "to train"
    print_table(header, map(_line, grouped(outlook.cells, _labels)))
    print(f"\n{outlook.name}: {count_of_trials(outlook.trials)}, {outlook.to_train} to train.")
    if added := sum(cell.trials for cell in outlook.cells if cell.added):
        print(f"Matched baselines add {count_of_trials(added)}. --no-baselines leaves them out.")
    if outlook.to_train:
        print(*_time(outlook), *_space(outlook), *outlook.hints, sep="\n")
    for same in grouped(outlook.missing.items(), lambda missing: missing[1]):
        print(f"Missing: {', '.join(what for what, _ in same)}. Get it with: {same[0][1]}")


def _labels(cell: CellOutlook) -> tuple[str, ...]:
    return cell.method, cell.variant, *(str(cell.hparams[key]) for key in SHOWN_KEYS)


def _line(cells: Sequence[CellOutlook]) -> list[object]:
    """One line stands for all the tasks on which a row has the same backbone and steps."""
    tasks = [*dict.fromkeys(cell.task for cell in cells)]
    suites = Counter(task.partition("/")[0] for task in tasks)
    where = tasks[0] if len(tasks) == 1 else f"{len(tasks)} of {', '.join(suites)}"
    counts = sum(cell.trials for cell in cells), sum(cell.to_train for cell in cells)
    return [*map(wrapped, (where, *_labels(cells[0]))), *counts]


def _time(outlook: Outlook) -> Iterator[str]:
    if timing := outlook.timing:
        if timing.devices:
            yield (
                f"Time: about {duration(timing.seconds_here)} on this machine's "
                f"{' and '.join(timing.devices)}, or {duration(timing.seconds)} one after another."
            )
        yield from (f"Not timed: {failure}." for failure in timing.failures)
    elif outlook.estimated:
        yield (
            f"Time: by earlier trials in this workspace, {outlook.estimated} of them take about "
            f"{duration(outlook.seconds)}, one after another. --time measures a few steps here."
        )
    else:
        yield "Time: add --time, which measures a few steps of each method on this machine."


def _space(outlook: Outlook) -> Iterator[str]:
    size = outlook.footprint
    yield (
        f"Download: about {decimal(size.download_bytes)}."
        if size.download_bytes
        else "Download: nothing."
    )
    data = f", and {decimal(size.data_bytes)} in the data folder" if size.data_bytes else ""
    yield f"Disk: up to about {decimal(size.workspace_bytes)} in the workspace{data}."
    if size.not_counted:
        yield f"Of unknown size, and not counted: {', '.join(size.not_counted)}."

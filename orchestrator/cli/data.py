"""`dabench data …`"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dabench.errors import InputError
from dabench.log import log
from dabench.orchestrator.cli.options import DataDirOption, JsonOption, SkipOption
from dabench.orchestrator.cli.output import err, print_json, print_table
from dabench.orchestrator.defaults import DEFAULT_DATA_DIR

if TYPE_CHECKING:
    from dabench.datasets.store.manifest import Manifest
    from dabench.orchestrator.workspace.data_folder import DataFolder

app = typer.Typer(help="Prepare and inspect datasets.", no_args_is_help=True)

SuiteArgument = Annotated[str, typer.Argument(metavar="SUITE[/DOMAIN]")]


@app.command("list")
def list_(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE[/DOMAIN]]")] = None,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show each domain's state, counts, licence and citation."""
    from dabench.datasets.prepare.inventory import describe
    from dabench.datasets.registry import find_domains, suite_names
    from dabench.datasets.store.manifest import DamagedData

    data = _open(data_dir)
    states = []
    for typed in [suite] if suite else suite_names(data.local):
        try:
            found, names = find_domains(typed, data.local)
        except DamagedData as error:
            if suite:
                raise
            log.warning(str(error))
            continue
        states += [describe(found, found.domain(n), data.local, data.folder.remote) for n in names]
    for problem in filter(None, (state.problem for state in states)):
        log.warning(problem)
    if as_json:
        print_json([asdict(state) for state in states])
        return
    rows = []
    terms: dict[tuple[str, str, str], list[str]] = {}
    for state in states:
        counts = state.manifest.counts if state.manifest else state.published_counts
        rows.append((f"{state.suite}/{state.domain}", state.state, *_facts(counts, state.manifest)))
        if state.citation or state.licence:
            terms.setdefault((state.suite, state.citation, state.licence), []).append(state.domain)
    print_table(("domain", "state", *FACTS), rows)
    for (name, citation, licence), domains in terms.items():
        print(f"\n{name}: {', '.join(domains)}\n  Cite: {citation}\n  Licence: {licence}")


@app.command()
def prepare(
    name: SuiteArgument,
    source: Annotated[
        Path | None,
        typer.Option("--from", help="The publisher's archive, or a folder that holds the files."),
    ] = None,
    skip_unreadable: SkipOption = False,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Download a suite or a domain, or take the publisher's files from a path."""
    from dabench.datasets.files.search import NotAvailable
    from dabench.datasets.prepare.prepare import Options, prepare_each
    from dabench.datasets.registry import find_domains

    data = _open(data_dir)
    suite, domains = find_domains(name, data.local)
    for domain in domains:
        if not source:  # what the folder has is not downloaded again
            data.pull_domain(suite.name, domain)
        for needed in suite.domain(domain).needs:
            data.pull_domain(*needed.split("/"))
    options = Options(skip_unreadable, renew=True)
    with data.writing():
        outcomes = list(prepare_each(suite, domains, data.local, source, options))
    manifests = [outcome for outcome in outcomes if not isinstance(outcome, InputError)]
    _report(manifests)
    errors = [outcome for outcome in outcomes if isinstance(outcome, InputError)]
    message = "\n".join(dict.fromkeys(map(str, errors)))
    # Few people hold, or want, every domain of a suite such as digits.
    if manifests and errors and all(isinstance(error, NotAvailable) for error in errors):
        log.warning(f"{len(errors)} of {len(domains)} domains were not prepared.\n{message}")
    elif errors:
        raise InputError(message)


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="A folder of <domain>/<class>/<image>, or of list files; a CSV or Parquet file.",
        ),
    ],
    skip_unreadable: SkipOption = False,
    skip_conflicting: Annotated[
        bool,
        typer.Option(
            "--skip-conflicting", help="Leave out images whose lines give conflicting labels."
        ),
    ] = False,
    classes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One class per line, as `name` or `name: description`."),
    ] = None,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Make a suite of your own images, or take in their changes."""
    from dabench.datasets.registry import find_tasks
    from dabench.datasets.store.manifest import some_classes
    from dabench.datasets.user.add import add_suite

    data = _open(data_dir)
    with data.writing():
        manifests = add_suite(name, path, data.local, skip_unreadable, skip_conflicting, classes)
    _report(manifests)
    suite, tasks = find_tasks(name, data.local)
    task = min(tasks, key=lambda t: (suite.domain(t.target).labelled, len(suite.warnings_for(t))))
    err.print(f"Classes: {some_classes(suite.classes)}")
    err.print(f"Next: dabench grid run adapt -d {task}")
    for warning in suite.warnings_for(task):
        log.warning(warning)


@app.command()
def show(
    name: SuiteArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="An image file; SUITE.png by default.")
    ] = None,
    augmented: Annotated[bool, typer.Option("--augmented", help="As in training.")] = False,
    data_dir: DataDirOption = DEFAULT_DATA_DIR,
) -> None:
    """Write a contact sheet of the prepared domains, as the network will see them."""
    from dabench.datasets.registry import find_domains
    from dabench.datasets.sheet import write_sheet

    data = _open(data_dir)
    suite, domains = find_domains(name, data.local)
    for domain in domains:
        data.pull_domain(suite.name, domain)
    print(write_sheet(name, data.local, output, augmented))


def _open(data_dir: str | Path) -> "DataFolder":
    from dabench.orchestrator.workspace.data_folder import DataFolder

    data = DataFolder(data_dir)
    data.pull_manifests()
    return data


FACTS = ("train", "test", "classes", "stored", "mean", "range")


def _facts(counts: Mapping[str, int], manifest: "Manifest | None") -> list[str]:
    """The columns of FACTS. Pixel values are on a scale of 0 to 255."""
    facts = [f"{counts[split]:,}" if split in counts else "" for split in ("train", "test")]
    if manifest:
        facts += [
            str(len(manifest.classes)) if manifest.labelled else "no labels",
            "×".join(map(str, manifest.shape)),
            "" if manifest.pixel_mean is None else f"{manifest.pixel_mean:.0f}",
            "–".join(map(str, manifest.pixel_range)),
        ]
    return facts


def _report(manifests: Sequence["Manifest"]) -> None:
    from dabench.datasets.store.manifest import class_warnings

    if manifests:
        rows = [(f"{m.suite}/{m.domain}", m.origin, *_facts(m.counts, m)) for m in manifests]
        print_table(("domain", "state", *FACTS), rows)
    for manifest in manifests:
        if manifest.differences:
            why = "; ".join(manifest.differences)
            log.warning(f"{manifest.suite}/{manifest.domain} is marked as modified: {why}.")
    for warning in class_warnings(manifests):
        log.warning(warning)

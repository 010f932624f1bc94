"""The page that tells a bundle's reader what it holds and how to run it again."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from dabench import __version__
from dabench.orchestrator.display.formats import to_markdown
from dabench.orchestrator.display.view import TextTable
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec

VERSIONS = (
    *("dabench_version", "source_commit", "source_digest"),
    *("torch_version", "python_version", "device", "threads"),
)
PAGE = """\
# The grid {name}

dabench {version} exported these {trials} trials. `leaderboard.md` has their scores, and
`grids/{name}/grid.json` has every setting of every trial. There are no images and no weights.

## Read the results

This folder is a dabench workspace. These commands need no data, train nothing, and run no code
from this folder.

```sh
dabench leaderboard show --details --workspace .
dabench leaderboard export -o report.html --workspace .
```

## Run it again

{again}

{tables}"""
AGAIN = """\
Install the version of dabench that is listed below, and run this in this folder:

```sh
dabench grid plan {arguments} --workspace .
dabench grid run {arguments}
```

The first command trains nothing, and lists the data and weights that you lack. With the author's
data and weights, the trials get the same ids, so it finds the finished ones in this folder and does
not count them as "to train". The second command trains every trial anew, in `./dabench-runs`."""
NOT_RECORDED = "The dabench that ran this grid did not record its grid file. Ask the author for it."
PLUGINS = "Both commands run the author's code in `plugins/`. Read it first."
WEIGHTS = "The grid starts from weights in the author's own files. Ask for them, and save them as:"


def readme(
    grid: GridRecord,
    specs: Sequence[TrialSpec],
    results: Mapping[str, Result],
    flags: Sequence[str],
    weights_files: Sequence[str],
) -> str:
    again = [AGAIN.format(arguments=shlex.join(["grid.yaml", *flags]))]
    if grid.definition.get("plugins"):
        again.append(PLUGINS)
    if weights_files:
        again.append("\n".join([WEIGHTS, "", *(f"    {file}" for file in weights_files)]))
    return PAGE.format(
        name=grid.name,
        version=__version__,
        trials=len(grid.trials),
        again="\n\n".join(again) if grid.definition else NOT_RECORDED,
        tables=to_markdown([_versions(results), *_fingerprints(grid, specs)]),
    )


def _versions(results: Mapping[str, Result]) -> TextTable:
    found = defaultdict[str, set[str]](set)
    for result in results.values():
        for name in VERSIONS:
            found[name].update(filter(None, [result.provenance.get(name)]))
    rows = [[name, ", ".join(sorted(values))] for name, values in found.items() if values]
    return _table("What the trials ran on", ["name", "value"], rows)


def _fingerprints(grid: GridRecord, specs: Sequence[TrialSpec]) -> list[TextTable]:
    data = {
        (f"{spec.task.suite}/{domain}", fingerprint)
        for spec in specs
        for domain, fingerprint in spec.data.items()
    }
    weights = {(entry.hparams.backbone, entry.hparams.loop.weights) for entry in grid.entries}
    return [
        _table("Data", ["domain", "fingerprint"], sorted(data)),
        _table("Pretrained weights", ["backbone", "fingerprint"], sorted(weights)),
    ]


def _table(title: str, header: list[str], rows: Iterable[Sequence[str]]) -> TextTable:
    return TextTable(title, header, list(map(list, rows)), notes=[], labels=len(header), key="")

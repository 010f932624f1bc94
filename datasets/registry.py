"""Finds suites and tasks by name. Each module in `suites/` that defines `SUITE` is a suite.

The folder `datasets/` must never get an `__init__.py`. With one, `import datasets` in the
repository's root would find it in place of Hugging Face's package of that name.
"""

import importlib
import pkgutil
from pathlib import Path

from dabench.datasets.suite import Suite, Task
from dabench.datasets.user_suite import read_user_suite, user_suite_names
from dabench.errors import InputError
from dabench.names import choose, normalize

SUITES_PACKAGE = "dabench.datasets.suites"  # searched at run time, like a folder of plugins


def suite_names(data_dir: Path) -> list[str]:
    """The built-in suites, then those that the user added to this data folder."""
    return list(dict.fromkeys([*built_in_suites(), *user_suite_names(data_dir)]))


def built_in_suites() -> dict[str, Suite]:
    modules = (
        importlib.import_module(f"{SUITES_PACKAGE}.{module.name}")
        for module in pkgutil.iter_modules(importlib.import_module(SUITES_PACKAGE).__path__)
    )
    return {module.SUITE.name: module.SUITE for module in modules if hasattr(module, "SUITE")}


def find_suite(name: str, data_dir: Path) -> Suite:
    """Reads no other suite's files, so damage to one suite stops no other."""
    name = choose(name, suite_names(data_dir), "suite")
    if name in user_suite_names(data_dir):  # it may be older than a built-in suite of its name
        return read_user_suite(data_dir, name)
    return built_in_suites()[name]


def find_tasks(text: str, data_dir: Path) -> tuple[Suite, list[Task]]:
    """The task `suite/sources:target`, or all of a suite's tasks if only the suite is named."""
    suite_name, _, task_name = text.partition("/")
    suite = find_suite(suite_name, data_dir)
    return suite, [parse_task(suite, name) for name in ([task_name] if task_name else suite.tasks)]


def find_domains(text: str, data_dir: Path) -> tuple[Suite, list[str]]:
    """The domain `suite/domain`, or all of a suite's domains if only the suite is named."""
    suite_name, _, domain = text.partition("/")
    suite = find_suite(suite_name, data_dir)
    names = [domain.name for domain in suite.domains]
    return suite, [choose(domain, names, f"{suite.name} domain")] if domain else names


def parse_task(suite: Suite, text: str) -> Task:
    if text.count(":") != 1:
        raise InputError(
            f"'{suite.name}/{text}' is not a task. Write suite/sources:target, "
            f"such as {suite.name}/{suite.tasks[0]}."
        )
    domains = [domain.name for domain in suite.domains]
    kind = f"{suite.name} domain"
    typed_sources, typed_target = text.split(":")
    target = choose(typed_target, domains, kind)
    rest = sorted(d.name for d in suite.domains if d.labelled and d.name != target)
    if not (rest or typed_sources.strip()):  # only the classes' names are known
        return Task(suite.name, (), target, f":{target}")
    if normalize(typed_sources) == "rest":
        sources = rest
    else:
        sources = sorted({choose(name, domains, kind) for name in typed_sources.split("+")})
    if target in sources:
        raise InputError(f"In {suite.name}/{text}, the target '{target}' is also a source.")
    if not sources or not set(sources) <= set(rest):
        labelled = ", ".join(domain.name for domain in suite.domains if domain.labelled)
        raise InputError(
            f"In {suite.name}/{text}, a source has no labels. Domains with labels: {labelled}."
        )
    # A task has one name, however the user spelled it.
    name = f"{'+'.join(sources)}:{target}"
    if sources == rest and name not in suite.tasks and len(rest) > 1:
        name = f"rest:{target}"
    return Task(suite.name, tuple(sources), target, name)

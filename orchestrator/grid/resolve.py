"""A grid's cells: every hyperparameter of each row on each task.

Precedence: declared defaults < the task's recipe < the method's presets and needs < its own
search space < the grid's `set` < a suite's keys < a task's keys < the grid's search space < the
variant's own keys < flags.
"""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.datasets.loading.batches import CENTRE_CROPS
from dabench.datasets.recipe import FROZEN, Recipe
from dabench.datasets.registry import find_tasks
from dabench.datasets.suite import Protocol, Suite, Task
from dabench.errors import InputError
from dabench.fields import from_stored
from dabench.hparams import Role, Space
from dabench.methods.compatibility import refusal
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.registry import method_named, settings_class
from dabench.methods.stage import TASK_VIEW
from dabench.methods.timeline import timeline_of
from dabench.names import choose
from dabench.orchestrator.grid.definition import Grid
from dabench.orchestrator.grid.keys import (
    Known,
    by_method,
    checked_space,
    checked_value,
    keys_of,
)
from dabench.orchestrator.grid.rows import Row, list_rows
from dabench.orchestrator.grid.search import draw
from dabench.orchestrator.records.hparams import Hparams
from dabench.setting import Setting

EVALUATIONS = 10  # per trial, unless `eval_every` is given
UNKNOWN_BELOW = 0.8  # in an open-set task, unless it is given. This is TLlib's threshold


class Refused(InputError):
    """A row whose keys are all valid cannot run on a task."""


@dataclass(frozen=True, eq=False)
class Cell:
    """One row on one task: a trial for each sample and seed."""

    row: Row
    suite: Suite
    task: Task
    fixed: Mapping[str, Any]  # the keys that the user gave
    space: Mapping[str, Space]  # the grid's search; if a key is also `fixed`, that is sample 0
    draws: int
    by_seed: bool = False  # each seed draws its own samples
    seeds: Sequence[int] = (0,)  # the grid's, unless single seeds have keys of their own
    _drawn: dict[int | None, dict[int, Hparams]] = field(default_factory=dict, init=False)

    @cached_property
    def recipe(self) -> Recipe:
        recipe = self.suite.recipe_for(self.task)
        frozen = self.fixed.get("frozen")
        return recipe.on_frozen_features() if frozen else recipe

    @property
    def tuned_on(self) -> tuple[str, ...]:
        """The labels of this task's target that the row's defaults saw."""
        places = self.task.suite, f"{self.task.suite}/{self.task.target}"
        records = self.recipe.tuned_on, self.row.method.tuned_on
        return tuple(dict.fromkeys(seen[at] for seen in records for at in places if at in seen))

    @cached_property
    def hparams(self) -> Hparams:
        """The default configuration, which is sample 0."""
        method = self.row.method
        values = {name: key.default for name, key in keys_of(method).items()}
        scopes = self._scopes()
        presets = {key: v for scope in scopes for key, v in method.presets.get(scope, {}).items()}
        values = self._overlaid(values | self.recipe.stated, presets)
        needs = method.needs(from_stored(settings_class(method), values), scopes)
        values = self._overlaid(values, needs)
        asked = Hparams(values)
        loop = asked.loop
        values["protocol"] = self._protocol_named(loop.protocol)
        values["eval_every"] = min(loop.eval_every or -(-loop.steps // EVALUATIONS), loop.steps)
        following = {"centre_crop": CENTRE_CROPS.get(loop.augment, 1.0)}
        # A supervised method learns `unknown` from the target's labels, so it needs no threshold.
        learns_unknown = method.answers_unknown or asked.setting is Setting.SUPERVISED
        if self.suite.protocols[values["protocol"]].open_set and not learns_unknown:
            following["unknown_below"] = UNKNOWN_BELOW
        values |= {key: value for key, value in following.items() if key not in self.fixed}
        if not method.source_validates:  # its validation score stands still while it adapts
            values["patience"] = 0
        if loop.weights == "default" and not find_backbone(asked.backbone).default_weights:
            values["weights"] = "none"
        return self._accepted(Hparams(values))

    def _scopes(self) -> tuple[str, ...]:
        """The names by which a method's presets apply here. Each overrides those before it."""
        task, recipe = self.task, self.recipe
        # Presets for a suite are for fine-tuning, and a user's suite may be named `frozen`.
        scopes = [] if FROZEN.name in (recipe.name, task.suite) else [task.suite]
        scopes += [] if recipe.name == FROZEN.name else [str(task)]
        protocol = self._protocol_named(self.fixed.get("protocol", recipe.protocol))
        return recipe.name, *scopes, f"protocol {protocol}"

    def _overlaid(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The method's defaults override these values, and the user's keys override both."""
        method = self.row.method
        if unknown := defaults.keys() - keys_of(method).keys():
            raise InputError(f"{method.name} has a default for '{min(unknown)}', but no such key.")
        return {
            name: self.fixed[name] if name in self.fixed else checked_value(method, name, value)
            for name, value in {**values, **defaults}.items()
        }

    def _protocol_named(self, typed: str) -> str:
        return choose(typed, self.suite.protocols, f"{self.task.suite} protocol")

    @property
    def protocol(self) -> Protocol:
        return self.suite.protocols[self.hparams.loop.protocol]

    @cached_property
    def searched(self) -> dict[str, Space]:
        declared = {
            name: key.search
            for name, key in keys_of(self.row.method).items()
            if key.search and name not in self.fixed and Role.UNSEARCHED not in key.role
        }
        return declared | dict(self.space)

    def samples(self, seed: int) -> dict[int, Hparams]:
        """A seed's configurations, each once, under the first sample that draws it."""
        stream = seed if self.by_seed else None
        if stream not in self._drawn:
            self._drawn[stream] = self._draw(stream)
        return self._drawn[stream]

    def given(self, sample: Hparams) -> dict[str, Any]:
        """The keys that give this sample in a grid without a search."""
        drawn = [*self.searched] if self.draws > 1 else []
        drawn += ["centre_crop"] * ("augment" in drawn)  # a search keeps the crop of sample 0
        given = {**self.fixed, **{name: sample[name] for name in drawn}}
        if "backbone" in given:  # as a user types it: with its folder, and without its hash
            given["backbone"] = shlex.split(find_backbone(given["backbone"]).arguments)[0]
        return given

    def configurations(self) -> list[tuple[int, Hparams, Sequence[int]]]:
        """Each sample's number and configuration, with the seeds that run it."""
        groups = [[seed] for seed in self.seeds] if self.by_seed else [self.seeds]
        return [(*sample, group) for group in groups for sample in self.samples(group[0]).items()]

    def _draw(self, seed: int | None) -> dict[int, Hparams]:
        method, default = self.row.method, self.hparams
        samples, seen = {0: default}, {tuple(default[name] for name in self.searched)}
        for sample in range(1, self.draws):
            drawn = {
                name: checked_value(method, name, draw(space, name, sample, default[name], seed))
                for name, space in self.searched.items()
            }
            if (values := tuple(drawn.values())) not in seen:
                seen.add(values)
                samples[sample] = self._accepted(Hparams(default | drawn))
        return samples

    def _accepted(self, hparams: Hparams) -> Hparams:
        method = self.row.method
        if hparams.setting is Setting.SEMI and "target_labels" not in hparams:
            raise InputError(
                f"{method.name} has no key target_labels, which the setting semi needs. "
                "Its settings must extend dabench.methods.SemiSettings."
            )
        if reason := self.refusal(hparams, len(self.task.sources)):
            raise Refused(f"{method.name} cannot run on {self.task}: {reason}.")
        return hparams

    def refusal(self, hparams: Hparams, sources: int) -> str | None:
        """Why the method cannot run with these values on this many sources, if it cannot."""
        method, loop = self.row.method, hparams.loop
        settings = from_stored(settings_class(method), hparams)
        if reason := refusal(method, settings, sources, loop.image_size, loop.steps):
            return reason
        if hparams.frozen and loop.weights == "none":
            return "`frozen` needs a pretrained backbone. Set `backbone` to one, such as resnet50"
        if hparams.prompt and loop.weights == "none":
            return "a text tower with random weights says nothing, so `weights` cannot be none"
        if hparams.frozen and loop.augment != "none":
            return "`frozen` computes each image's features once, so `augment` must be none"
        closed = not self.suite.protocols[loop.protocol].open_set
        if closed and method.answers_unknown:
            names = [name for name, protocol in self.suite.protocols.items() if protocol.open_set]
            remedy = (
                f"Add --set protocol={names[0]}" if names else "This suite has no open protocol"
            )
            return f"it pushes images towards `unknown`, and this task has no such class. {remedy}"
        if closed and loop.unknown_below:
            return f"unknown_below needs an open-set protocol, and {loop.protocol} is not one"
        timeline = timeline_of(method, settings, loop.steps)
        if unknown := timeline.views - {*AUGMENTATIONS, TASK_VIEW}:
            known = ", ".join([TASK_VIEW, *AUGMENTATIONS])
            return f"it asks for the view '{min(unknown)}', and the augmentations are {known}"
        if unknown := timeline.source_stage_keys - keys_of(method).keys():
            return f"its source stage reads '{min(unknown)}', which is not one of its keys"
        return None


def resolve_cells(grid: Grid, known: Known, data_dir: Path) -> list[Cell]:
    """Each row on each of its tasks once, with every key and value that the user gave checked."""
    found = [find_tasks(text, data_dir) for text in grid.datasets]
    suites = {task: suite for suite, tasks in found for task in tasks}
    methods = [method_named(variant.method, known) for variant in grid.methods]
    spread = partial(by_method, methods=methods, known=known)
    shared, flags = spread(grid.set), spread(grid.flags)
    spaces = spread(grid.search.space, checker=checked_space)
    scoped = [(_scope(text, data_dir), spread(keys)) for text, keys in grid.dataset_keys]
    _refuse_repeats([scope for scope, _ in scoped])
    scoped.sort(key=lambda item: isinstance(item[0], Task))

    cells: dict[Task, dict[str, list[Cell]]] = {task: {} for task in suites}
    for row in list_rows(grid, known):
        method = row.method
        limits = {_scope(text, data_dir): keys for text, keys in row.datasets}
        _refuse_repeats([_scope(text, data_dir) for text, keys in row.datasets if keys])
        for task, suite in suites.items():
            if str(row) in cells[task] or (limits and not limits.keys() & {task, task.suite}):
                continue
            fixed = {**method.assumes, **shared[method]}
            for scope, keys in scoped:
                fixed |= keys[method] if scope in (task, task.suite) else {}
            there = {**limits.get(task.suite, {}), **limits.get(task, {})}
            for seeds, own in row.keys_by_seed(there, grid.seeds):
                over = {**row.keys, **own, **flags[method]}
                space = {name: found for name, found in spaces[method].items() if name not in over}
                draws = grid.search.samples, grid.search.by_seed
                cell = Cell(row, suite, task, fixed | over, space, *draws, seeds)
                cells[task].setdefault(str(row), []).append(cell)
    if not any(cells.values()):
        raise InputError("No method runs: each one's `datasets` leaves out every task.")
    by_task = ([cell for own in rows.values() for cell in own] for rows in cells.values())
    return [cell for own in by_task for cell in (_runnable(own) if grid.skip_refused else own)]


def _runnable(on_task: Sequence[Cell]) -> Sequence[Cell]:
    """Without those that a flag has made equal to an earlier one. If none can run, all stay."""
    distinct: dict[str, Cell] = {}
    for cell in on_task:
        with suppress(Refused):
            distinct.setdefault(f"{cell.row.method.name} {cell.hparams} {cell.seeds}", cell)
    return [*distinct.values()] or on_task


def _scope(text: str, data_dir: Path) -> Task | str:
    """One task, or a suite's name, which covers every task that its domains can make."""
    suite, tasks = find_tasks(text, data_dir)
    return tasks[0] if text.partition("/")[2] else suite.name


def _refuse_repeats(scopes: Sequence[Task | str]) -> None:
    for index, scope in enumerate(scopes):
        if scope in scopes[:index]:
            raise InputError(
                f"{scope} is given keys twice. To run it both ways, put the keys in variants."
            )

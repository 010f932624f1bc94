"""A method's stages, laid out over the steps of one trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dabench.common_keys import Settings
from dabench.methods.stage import SourceStage, Stage
from dabench.setting import Setting


@dataclass(frozen=True)
class Span:
    """A stage at its place in a trial: it takes the steps from `start` up to `stop`."""

    stage: Stage
    start: int
    stop: int


class Timeline:
    def __init__(self, stages: Sequence[Stage], steps: int) -> None:
        left = steps - sum(stage.steps or 0 for stage in stages)
        lengths = [left if stage.steps is None else stage.steps for stage in stages]
        if sum(lengths) != steps or min(lengths) < 0:
            asked = [stage.steps for stage in stages]
            raise ValueError(f"its stages of {asked} steps do not add up to the trial's {steps}")
        if any(isinstance(stage, SourceStage) for stage in stages[1:]):
            raise ValueError("only its first stage can be a SourceStage")
        self.steps, self.spans = steps, list[Span]()
        for stage, length in zip(stages, lengths, strict=True):
            start = self.spans[-1].stop if self.spans else 0
            self.spans.append(Span(stage, start, start + length))

    @property
    def views(self) -> set[str]:
        stages = (span.stage for span in self.spans)
        return {name for stage in stages for name in (*stage.source_views, *stage.target_views)}

    @property
    def source_stage_keys(self) -> set[str]:
        first = self.spans[0].stage
        return set(first.reads if isinstance(first, SourceStage) else ())

    def at(self, step: int) -> Span:
        return self.spans[self.index_at(step)]

    def index_at(self, step: int) -> int:
        return next((i for i, span in enumerate(self.spans) if step < span.stop), -1)

    def schedule_at(self, step: int) -> range:
        """The steps that the learning-rate schedule runs over, around this step."""
        restarts = [span.start for span in self.spans if span.stage.restarts_schedule]
        return range(
            max((start for start in restarts if start <= step), default=0),
            min((start for start in restarts if start > step), default=self.steps),
        )


def timeline_of(method: Any, settings: Settings, steps: int) -> Timeline:
    """The method's stages as the loop runs them. Raises ValueError if they cannot be run."""
    first, *later = method.plan_stages(settings, steps)
    if settings.setting == Setting.SOURCE_FREE:
        if first.sees != "source" or any(stage.sees == "source" for stage in later):
            raise ValueError("a source-free method has a SourceStage first, and no other one")
        later = [replace(stage, sees="target") for stage in later]
    return Timeline([first, *later], steps)


def is_built_in(class_or_function: Any) -> bool:
    return str(class_or_function.__module__).startswith("dabench.methods.")

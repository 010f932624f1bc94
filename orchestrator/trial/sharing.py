"""Names the training that several trials have in common, so that it runs once."""

from dataclasses import dataclass, fields

from dabench.fields import from_stored
from dabench.hparams import Role
from dabench.methods import Method, Settings, SourceStage
from dabench.methods.registry import settings_class
from dabench.methods.timeline import is_built_in, timeline_of
from dabench.orchestrator.records.hparams import LoopSettings, keys_with
from dabench.orchestrator.records.spec import TrialSpec, name_by_content
from dabench.setting import Setting

COMMON_KEYS = {field.name for kind in (Settings, LoopSettings) for field in fields(kind)}


@dataclass(frozen=True)
class SharedStage:
    """A trial's first steps, which see no target image. Trials that agree in them share a name."""

    name: str
    steps: int

    def on(self, hardware: str) -> "SharedStage":
        """The device and the number of threads change the last bits, so they are in the name."""
        return SharedStage(f"{self.name}-{hardware}", self.steps)


def shared_stage(method: type[Method], spec: TrialSpec, channels: int) -> SharedStage | None:
    """`channels` is that of the network's input, which the target's images help to decide."""
    unread = set(keys_with(Role.SCORING))
    hparams = {key: value for key, value in spec.hparams.items() if key not in unread}
    content = spec.to_dict() | {
        "hparams": hparams,
        "task": [spec.task.suite, spec.task.sources],
        "data": [spec.data[source] for source in spec.task.sources],
        "channels": channels,
    }
    content.pop("copies", None)  # they decide only what is scored
    if spec.hparams.setting is Setting.DG:
        return SharedStage(name_by_content(content), spec.loop.steps)

    settings = from_stored(settings_class(method), spec.hparams)
    timeline = timeline_of(method, settings, spec.loop.steps)
    stage, steps = timeline.spans[0].stage, timeline.spans[0].stop
    if not (isinstance(stage, SourceStage) and steps) or spec.hparams.setting is Setting.SUPERVISED:
        return None
    if spec.plugin_sha256 and is_built_in(method.plan_stages):  # it may have changed any of it
        return None
    keys = COMMON_KEYS.union(stage.reads)
    if steps < spec.loop.steps:  # only the last stage that takes steps is averaged
        keys -= set(keys_with(Role.AVERAGING))
    if stage == SourceStage(stage.steps) and not spec.plugin_sha256:  # the same in every built-in
        del content["method"], content["method_version"]
        keys -= set(keys_with(Role.BEYOND_SOURCE_STAGE))
    content["hparams"] = {key: value for key, value in hparams.items() if key in keys}
    content |= {"steps": steps, "schedule": len(timeline.schedule_at(0))}
    return SharedStage(name_by_content(content), steps)

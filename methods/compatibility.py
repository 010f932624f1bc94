"""Whether a method can run on a task. This is asked when a grid is planned."""

from dabench.methods.base import Method, Settings
from dabench.methods.networks.backbones import TwoTowers, find_backbone
from dabench.methods.networks.encoder import all_frozen
from dabench.methods.networks.lora import lora_objection
from dabench.methods.online import OnlineMethod
from dabench.methods.prompts import prompt_objection
from dabench.methods.timeline import Timeline, is_built_in, timeline_of
from dabench.setting import Setting


def refusal(
    method: type[Method], settings: Settings, sources: int, image_size: int, steps: int
) -> str | None:
    """Why the method cannot run, or None if it can."""
    if reason := find_backbone(settings.backbone).size_objection(image_size):
        return reason
    if settings.text_head and (reason := _text_objection(method, settings)):
        return reason
    if settings.lora_rank and settings.frozen:
        return "`lora_rank` trains the backbone, so it cannot be `frozen`"
    if settings.lora_rank and (reason := lora_objection(settings.backbone)):
        return reason
    if method.trains and not sources:
        return "it needs a source with labels. zero_shot and stata need only the classes' names"
    if sources < (fewest := method.fewest_sources(settings)):
        return f"its {settings.setting} form needs at least {fewest} source domains to compare"
    if (settings.setting == Setting.TEST_TIME) != issubclass(method, OnlineMethod):
        return "a method has the setting test_time if, and only if, it extends OnlineMethod"
    try:
        timeline = timeline_of(method, settings, steps)
    except ValueError as error:
        return str(error)
    if instead := _run_in_place_of_losses(method, timeline):
        return f"no stage would run its `losses`. Its stages run {instead}: override that instead"
    if settings.frozen and (method.needs_pixels or timeline.views):
        return "it needs the images themselves, and with `frozen` it gets only their features"
    if method.adapts_features and not has_layers_to_adapt(settings):
        return (
            "it adapts the features, and its whole backbone is frozen. "
            "Give it a `bottleneck` to train"
        )
    return method.objection(settings)


def _text_objection(method: type[Method], settings: Settings) -> str | None:
    if not isinstance(find_backbone(settings.backbone), TwoTowers):
        return (
            f"{settings.backbone} has no text tower. Set `backbone` to clip_b32, or to clip:NAME "
            "for another CLIP or a SigLIP"
        )
    if method.answers_unknown:
        return "it has an output for `unknown`, which no text describes"
    return prompt_objection(settings.prompt)


def _run_in_place_of_losses(method: type[Method], timeline: Timeline) -> str:
    """Empty unless a plugin wrote `losses`, and every stage names another function."""
    stages = [span.stage for span in timeline.spans]
    run = [stage.losses or stage.update or method.losses for stage in stages]
    may_call_it = any(stage.update and not is_built_in(stage.update) for stage in stages)
    if is_built_in(method.losses) or method.losses in run or may_call_it:
        return ""
    return " and ".join(dict.fromkeys(f"`{f.__name__.removeprefix('plain_')}`" for f in run))


def has_layers_to_adapt(settings: Settings) -> bool:
    """Whether any weights below the head train."""
    fixed = settings.frozen or all_frozen(settings.backbone, settings.frozen_stages)
    return bool(settings.bottleneck) or not fixed

"""A trial is named by its content."""

import json
import shutil
from dataclasses import dataclass, fields, replace

import pytest

from dabench.datasets.loading.augment import AUGMENTATION_VERSIONS
from dabench.datasets.suite import Protocol
from dabench.fields import added_field, from_stored
from dabench.hparams import hparam
from dabench.methods import Settings
from dabench.methods.adaptation._alignment import Alignment
from dabench.methods.adaptation.dan import DAN
from dabench.methods.adaptation.dann import DANN, DANNSettings
from dabench.methods.networks.backbones import BACKBONES
from dabench.orchestrator.grid.keys import keys_of
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.hparams import LoopSettings
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.records.spec import TrialSpec
from support.local_methods import registered

PLUGIN = "from dabench.methods.adaptation.dann import DANN\nclass Mine(DANN):\n    name = 'mine'\n"


def ids(plan):
    return {trial.spec.id for trial in plan.trials}


@pytest.mark.parametrize(
    "text",
    [
        "name: other\nset: {lr: 1}",
        "methods: [{DANN: {LR: 1.0}}]",
        "datasets: [{Quickstart/upright:tilted: {dann.lr: 1e0}}]",
        "set: {lr: 1, backbone: LeNet, weights: none}",
        "set: {lr: 1}\nselection: oracle\nkeep: [snd]\nresources: {cpus: 2}",
    ],
)
def test_how_a_grid_spells_a_trial_does_not_name_it(plan, text):
    assert ids(plan(text)) == ids(plan(assignments=["lr=1"]))


def test_where_the_data_lies_does_not_name_it(plan, quickstart_data, tmp_path):
    assert ids(plan(data=shutil.copytree(quickstart_data, tmp_path / "moved"))) == ids(plan())


def test_every_hyperparameter_and_every_other_part_of_the_spec_names_it(plan):
    spec = plan().trials[0].spec
    added = {f.name for f in (*fields(Settings), *fields(LoopSettings)) if "before" in f.metadata}
    assert spec.hparams.keys() == keys_of(DANN).keys() - added
    others = [replace(spec, hparams={**spec.hparams, key: "other"}) for key in keys_of(DANN)] + [
        replace(spec, seed=1),
        replace(spec, part_versions=("backbone lenet 2",)),
        replace(spec, method="adda"),
        replace(spec, method_version=spec.method_version + 1),
        replace(spec, engine_version=spec.engine_version + 1),
        replace(spec, data={**spec.data, "tilted": "changed"}),
        replace(spec, protocol=replace(spec.protocol, validation=0.3)),
        replace(spec, task=replace(spec.task, sources=("tilted",), target="upright")),
    ]
    assert len({spec.id, *(other.id for other in others)}) == len(others) + 1


def test_a_stored_spec_keeps_its_id(plan):
    spec = plan().trials[0].spec
    assert TrialSpec.from_dict(json.loads(json.dumps(spec.to_dict()))).id == spec.id


def test_a_larger_grid_holds_the_smaller_ones_trials(plan):
    assert ids(plan(seeds=2, samples=3)) < ids(plan(seeds=3, samples=5, methods=["adda", "dann"]))


def test_editing_a_plugin_renames_its_own_trials_alone(plan, tmp_path):
    found = []
    for source in PLUGIN, f"{PLUGIN}# edited\n":
        (tmp_path / "mine.py").write_text(source)
        found.append(ids(plan("methods: [dann, mine]\nplugins: [mine.py]")))
    assert found[0] & found[1] == ids(plan()) and len(found[0]) == 2


def dann_with_a_new_key(default):
    @dataclass(frozen=True)
    class Later(DANNSettings):
        ema: float = hparam(default, "a key of a later release", before=0.0)

    class LaterDANN(DANN):
        name, title = "dann", "DANN"
        settings: Later

    return LaterDANN, Later


def test_adding_a_setting_moves_no_id_until_it_is_used(plan):
    before = plan(samples=3)
    with registered(dann_with_a_new_key(0.0)[0]):
        assert plan(samples=3).record == before.record
        assert ids(plan(assignments=["ema=0"])) < ids(before)
        assert not ids(plan(assignments=["ema=0.9"])) & ids(before)


def test_a_new_default_moves_ids_and_an_old_spec_reads_as_before(plan):
    old = plan().trials[0].spec
    method, settings = dann_with_a_new_key(0.9)
    with registered(method):
        assert from_stored(settings, plan().trials[0].spec.hparams).ema == 0.9
        assert old.id not in ids(plan())
        assert ids(plan(assignments=["ema=0"])) == {old.id}
    assert from_stored(settings, old.hparams).ema == 0


def test_adding_a_field_to_the_protocol_moves_no_id_until_it_is_used(plan):
    @dataclass(frozen=True)
    class Later(Protocol):
        classes: int = added_field(before=0)

    spec = plan().trials[0].spec
    assert (
        replace(spec, protocol=Later()).id == spec.id != replace(spec, protocol=Later(classes=5)).id
    )


def test_records_of_a_later_release_open_without_their_new_fields(plan):
    @dataclass(frozen=True)
    class LaterEvaluation(Evaluation):
        new: int = 1

    @dataclass(frozen=True)
    class LaterResult(Result):
        new: int = 1

    @dataclass(frozen=True)
    class LaterGrid(GridRecord):
        new: int = 1

    planned, point = plan(), (1, True, 50.0, {}, {}, 0.0)
    result = Result.from_json(LaterResult("done", history=[LaterEvaluation(*point)]).to_json())
    assert result.history == [Evaluation(*point)]
    entry = vars(planned.record.entries[0]) | {"new": 1}
    grid = GridRecord.from_json(LaterGrid("a", "last", [entry]).to_json())
    assert grid.trials.keys() == ids(planned)
    content = planned.trials[0].spec.to_dict() | {"new": 1}
    content["task"]["new"] = content["protocol"]["new"] = 1
    assert TrialSpec.from_dict(content) == planned.trials[0].spec


@pytest.mark.parametrize(
    ("part", "retrained"),
    [("backbone", {"dac_p"}), ("augmentation", {"dann"}), ("base class", {"dan", "coral"})],
)
def test_a_parts_version_retrains_only_the_trials_that_use_it(plan, monkeypatch, part, retrained):
    text = "methods: [source_only, dac_p, {dann: {augment: shift}}, dan, coral]\nbaselines: false"
    monkeypatch.setattr(DAN, "version", 5, raising=False)  # it must not hide its base class's
    before = ids(plan(text))
    if part == "backbone":
        monkeypatch.setitem(BACKBONES, "resnet8", replace(BACKBONES["resnet8"], version=99))
    elif part == "augmentation":
        monkeypatch.setitem(AUGMENTATION_VERSIONS, "shift", 99)
    else:
        monkeypatch.setattr(Alignment, "version", 99, raising=False)
    assert {t.spec.method for t in plan(text).trials if t.spec.id not in before} == retrained


@pytest.mark.parametrize("transform", ["exact", "fft"])
@pytest.mark.parametrize("average", ["none", "sma"])
def test_only_averaged_fft_norms_have_a_second_version(plan, transform, average):
    text = f"methods: [{{dac_p: {{transform: {transform}, weight_average: {average}}}}}]"
    trial = plan(text).trials[-1]
    expected = (transform, average) == ("fft", "sma")
    assert ("averaged FFT norms 2" in trial.spec.part_versions) == expected

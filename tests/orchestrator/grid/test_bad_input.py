from pathlib import Path

import pytest

from dabench.errors import InputError
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.workspace.data_folder import DataFolder

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_method.py"
SEARCH = "search: {samples: 3, space: {%s}}"
BAD_FILES = {
    "methods: [dannn]": "Unknown method 'dannn'. Did you mean 'dann'",
    "datasets: [digts]": "Did you mean 'digits'",
    "datasets: [digits/mnist:ups]": "Did you mean 'usps'",
    "datasets: [digits/mnist]": "is not a task",
    "datasets: [digits/mnist+usps:usps]": "the target 'usps' is also a source",
    "datasets:\n  - digits/mnist: usps": "must be followed by keys",
    "datasets: [{pacs: {lr: 0.1}}, {PACS: {lr: 0.2}}]": "pacs is given keys twice",
    "datasets: [{quickstart: {stps: 1}}]": "Did you mean 'steps'",
    "seed: 3": "Unknown grid key 'seed'. Did you mean 'seeds'",
    "set: {stpes: 3}": "Did you mean 'steps'",
    "set: {dannn.lr: 3}": "Did you mean 'dann'",
    "methods: [{dann: {max_lamda: 1}}]": "Did you mean 'max_lambda'",
    "methods: [{dann: {}, adda: {}}]": "one method per item",
    "methods: [{dann: {datasets: [pacs]}}]": "No method runs",
    "methods: [{dann: {datasets: []}}]": "must name at least one",
    "methods: [{dac_p: {backbone: lenet}}]": "dac_p cannot run on .* not one",
    "methods: [{dann: {setting: dg}}]": "at least 2 source domains",
    "set: {setting: semi, target_labels: 9999}": "only .* labelled images to adapt on",
    "methods: []": "at least one method",
    "set: {steps: many}": "steps cannot be 'many'.*integer",
    "set: {steps: 2.5}": "steps cannot be 2.5",
    "set: {steps: true}": "should be a number",
    "set: {steps: 0}": "greater than or equal to 1",
    "set: {lr: -1}": "greater than 0",
    "set: {lr: .nan}": "lr cannot be nan",
    "set: {lr: [0.1, 0.2]}": "lr cannot be .*search",
    "set: {image_size: 8}": "lenet needs an image_size",
    "set: {protocol: adda}": "Unknown quickstart protocol",
    "set: {lr: 1, lr: 2}": 'duplicate key "lr"',
    "set: {batch-size: 8, batch_size: 9}": "'batch_size' twice",
    "seeds: 1\nseeds: 2": "line 2: .*duplicate",
    "set:\n\tlr: 1": "line 2: .*spaces, not tabs",
    "name:\xa0mine\nseeds: 2": "no-break spaces",
    "set:\n  lr: 0,001": "lr cannot be '0,001'",
    "seeds: 0": "seeds cannot be 0",
    "seeds: [1, 1]": "each only once",
    "seeds: 100001": "too many",
    "seeds: 1000\nsearch: {samples: 101}": "101,000 trials, and the limit is 100,000",
    "name: ../up": "cannot name a grid",
    "selection: orcale": "Did you mean 'oracle'",
    "selection: leave_one_domain_out": "needs two or more sources",
    "resources: {gpus: 2}": "resources.gpus cannot be 2",
    "plugins: [absent.py]": "no plugin file",
    "search: {samples: 0}": "samples cannot be 0",
    "search: {space: {lr: [1]}}": "needs `samples`",
    "search: {samples: 2, early_stopping: true}\nselection: target_val": "target labels would",
    "search: {samples: 2, early_stopping: true}\nselection: leave_one_domain_out": "other trials",
    SEARCH % "steps: [1, 2]": "steps cannot be searched",
    SEARCH % "dann.backbone: [lenet]": "cannot be searched",
    SEARCH % "lr: 0.1": "must be a list of values",
    SEARCH % "lr: [0.1, 0.2, 0.3, 0.4, -1]": "lr cannot be -1",
    SEARCH % "lr: {uniform: [0, 1]}": "lr cannot be 0",
    SEARCH % "lr: {loguniform: [1, 2]}": "Did you mean 'log_uniform'",
    SEARCH % "lr: {uniform: [2, 1]}": "must rise",
    SEARCH % "weight_decay: {log_uniform: [0, 1]}": "greater than 0",
    SEARCH % "optimizer: {uniform: [0, 1]}": "search it with a list",
}


@pytest.mark.parametrize("text", BAD_FILES)
def test_a_bad_grid_is_refused_with_its_cause(plan, text):
    with pytest.raises(InputError, match=BAD_FILES[text]):
        plan(text)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"source": "quikstart"}, "Did you mean 'quickstart'"),
        ({"source": "absent.yaml"}, "no grid file"),
        ({"source": "quickstart", "assignments": ["steps"]}, "takes KEY=VALUE"),
        ({"source": "quickstart", "assignments": ["lr=1", "LR=2"]}, "twice"),
        ({"methods": ["dann"]}, "one dataset"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(flags, message):
    with pytest.raises(InputError, match=message):
        load_grid(**flags)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@dataclass(frozen=True)", "", "MinEntropySettings needs @dataclass"),
        *(
            ("entropy_weight:", f"{key}:", f"declares the key {key}, .* Rename yours")
            for key in ("frozen", "lr_warm_up", "centre_crop")
        ),
        ('"da"', '"uda"', "Unknown setting 'uda'. Did you mean 'da'"),
        ('"da"', '"semi"', "must extend dabench.methods.SemiSettings"),
    ],
)
def test_a_slip_in_a_plugins_settings_is_named(plan, tmp_path, old, new, message):
    (tmp_path / "mine.py").write_text(EXAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        plan("methods: [min_entropy]\nplugins: [mine.py]")


def test_data_that_cannot_be_had_comes_with_the_command_that_takes_it_from_a_folder(tmp_path):
    grid = load_grid(None, ["dann"], ["linemod"])
    command = "dabench data prepare linemod/synthetic --from PATH"
    assert plan_grid(grid, DataFolder(tmp_path)).missing["linemod/synthetic"] == command
    with pytest.raises(InputError, match=command):
        plan_grid(grid, DataFolder(tmp_path), fetch=True)


@pytest.mark.slow
@pytest.mark.ci
def test_the_command_prints_one_message_and_exits_2_before_it_writes_anything(user):
    done = user.run("grid", "run", "-m", "dannn", "-d", "quickstart", exits=2)
    assert done.stderr.startswith("Error: Unknown method") and done.stderr.count("\n") == 1
    assert not user.workspace.exists()

import pytest

from dabench.datasets.registry import built_in_suites, find_domains, find_tasks
from dabench.errors import InputError


@pytest.mark.parametrize("name", built_in_suites())
def test_a_suites_tasks_have_their_own_names_and_a_protocol(name, tmp_path):
    suite, tasks = find_tasks(name, tmp_path)
    assert [task.name for task in tasks] == list(suite.tasks)
    assert all(suite.recipe_for(task).protocol in suite.protocols for task in tasks)


@pytest.mark.parametrize(
    ("typed", "name", "sources"),
    [
        ("Office-Home/Art:Real-World", "art:real_world", ("art",)),
        ("office31/dslr+amazon:webcam", "rest:webcam", ("amazon", "dslr")),
        ("pacs/REST:photo", "rest:photo", ("art_painting", "cartoon", "sketch")),
        ("pacs/sketch+cartoon:photo", "cartoon+sketch:photo", ("cartoon", "sketch")),
    ],
)
def test_a_task_has_one_name_however_it_is_typed(typed, name, sources, tmp_path):
    _, [task] = find_tasks(typed, tmp_path)
    assert (task.name, task.sources) == (name, sources)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("pac", "Did you mean 'pacs'"),
        ("pacs/photo", "Write suite/sources:target"),
        ("pacs/foto:sketch", "Did you mean 'photo'"),
        ("pacs/photo+sketch:sketch", "also a source"),
    ],
)
def test_a_mistyped_task_is_explained(typed, message, tmp_path):
    with pytest.raises(InputError, match=message):
        find_tasks(typed, tmp_path)


def test_a_bare_suite_means_all_its_domains(tmp_path):
    assert find_domains("office31", tmp_path)[1] == ["amazon", "dslr", "webcam"]
    assert find_domains("office31/DSLR", tmp_path)[1] == ["dslr"]

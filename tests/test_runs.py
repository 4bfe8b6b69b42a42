import pytest

from plantkeras.errors import InputError
from plantkeras.runs import FORMAT, Run
from plantkeras.utils.files import write_json
from tests.processes import snapshot_directory

PLAN = {"recipe": {"epochs": 3}, "data": "abc"}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "runs" / "one")


@pytest.fixture
def unfinished_run(run):
    with pytest.raises(KeyboardInterrupt), run.acquire_lock(resume=False):
        run.write_plan(PLAN)
        raise KeyboardInterrupt
    return run


@pytest.mark.parametrize("resume", [False, True])
def test_lock_excludes_second_holder_before_any_write(run, resume):
    with run.acquire_lock(resume=False):
        for _ in range(2):  # A rejected attempt must not release the lock.
            with pytest.raises(InputError, match="another process"), run.acquire_lock(resume=resume):
                pass


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    "names", [["notes.txt"], ["unfinished/thesis.txt"], ["unfinished/plan.json"], ["config.json", "model.tflite"]]
)
def test_lock_rejects_directory_with_unrelated_files(run, names, resume):
    for name in names:
        (run.path / name).parent.mkdir(parents=True, exist_ok=True)
        (run.path / name).write_text('{"mine": 1}')
    before = snapshot_directory(run.path)
    with pytest.raises(InputError, match="not an empty directory"), run.acquire_lock(resume=resume):
        pass
    with pytest.raises(InputError):
        Run.open(run)
    assert run.read_plan() is None
    assert snapshot_directory(run.path) == before


def test_error_before_saved_work_removes_run_directory(run, tmp_path):
    with pytest.raises(InputError, match="invalid input"), run.acquire_lock(resume=False):
        run.write_plan(PLAN)
        raise InputError("invalid input")
    assert list(tmp_path.iterdir()) == []


def test_unfinished_run_requires_resume(unfinished_run):
    with pytest.raises(InputError, match="Add --resume"), unfinished_run.acquire_lock(resume=False):
        pass
    with pytest.raises(InputError, match="has not finished"):
        Run.open(unfinished_run)


@pytest.mark.parametrize(
    ("change", "message"), [({"recipe": {"epochs": 4}}, "epochs=3"), ({"data": "xyz"}, "other images")]
)
def test_check_plan_rejects_changed_plan_without_writing(unfinished_run, change, message):
    before = snapshot_directory(unfinished_run.path)
    with pytest.raises(InputError, match=message), unfinished_run.acquire_lock(resume=True):
        unfinished_run.check_plan(PLAN | change)
    assert snapshot_directory(unfinished_run.path) == before


def test_finished_run_deletes_only_its_own_temporary_files(unfinished_run):
    run, user_file = unfinished_run, unfinished_run.unfinished / ".partial-notes.txt"
    for path in (user_file, run.checkpoint_file, run.path / ".partial-0123abcd-model.keras", run.litert_file):
        path.touch()
    with run.acquire_lock(resume=True):
        write_json(run.config_file, PLAN | {"format": FORMAT})
    assert set(run.path.rglob("*")) == {run.unfinished, user_file, run.litert_file, run.config_file}


def test_open_rejects_later_format(run):
    run.path.mkdir(parents=True)
    run.litert_file.touch()
    write_json(run.config_file, {"format": FORMAT + 1})
    with pytest.raises(InputError, match="later release"):
        Run.open(run)

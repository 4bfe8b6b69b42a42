import json
import shutil
import subprocess

import pytest

from plantkeras.errors import InputError
from plantkeras.sources import build_manifest
from plantkeras.sources.plantvillage import partial_clone
from plantkeras.sources.plantvillage import reader as plantvillage

LEAVES = {
    "Apple___Black_rot/u1___JR 1.JPG": "Apple_Frogeye Spot:::1.0",
    "Apple___healthy/u2___HL 1.JPG": "Apple___healthy:::2.0",
    "Apple___healthy/u3___HL 2 copy.jpg": "Apple___healthy:::2.0",
    "Apple___healthy/u4___JR 9.JPG": "jr:::shots 9-9",
    "Corn_(maize)___Common_rust_/HL 1.JPG": "Corn_(maize)___Common_rust_:::5.0",
}
LEAF_MAP = {
    "jr 1": ["Apple_Frogeye Spot:::1.0"],
    "hl 1": ["Corn_(maize)___Common_rust_:::5.0", "Apple___healthy:::2.0"],
    "hl 2": ["Apple___healthy:::2.0"],
    "jr 9": ["Grape___healthy:::1.0"],
}
MASKS = ["Apple___Black_rot/u1___JR 1_final_masked.jpg", "Corn_(maize)___Common_rust_/u5___HL 1_final_masked.jpg"]


def run_git(directory, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def checkout(write_images, tmp_path, monkeypatch):
    names = [*(f"raw/color/{name}" for name in LEAVES), *(f"raw/segmented/{name}" for name in MASKS)]
    directory = write_images(names)
    for name in names:
        (directory / name).write_text(name)
    (directory / "leaf-map.json").write_text(json.dumps(LEAF_MAP))
    monkeypatch.setenv("PLANTKERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv(plantvillage.LOCATION_VARIABLE, str(directory))
    return directory


@pytest.fixture
def repository(checkout, monkeypatch):
    for command in "init", "config uploadpack.allowFilter true", "add .", "commit -m images":
        run_git(checkout, *command.split())
    monkeypatch.setenv(plantvillage.LOCATION_VARIABLE, checkout.as_uri())
    return checkout


def get_groups(manifest):
    return {f"{sample.label}/{sample.path.name}": sample.group for sample in manifest.samples}


def test_leaf_groups_are_equal_for_every_source_form(checkout):
    (checkout / "list.csv").write_text("path,label\n" + "".join(f"{name},{name.split('/')[0]}\n" for name in LEAVES))
    for source in "plantvillage", checkout, checkout / "raw", checkout / "raw/color", checkout / "list.csv":
        assert get_groups(build_manifest(source)) == LEAVES


def test_missing_leaf_map_is_reported(checkout):
    (checkout / "leaf-map.json").unlink()
    assert "one leaf may span" in build_manifest("plantvillage").messages[0]


def test_segmented_images_are_attached_as_masks(checkout):
    found = [sample.mask_path for sample in build_manifest("plantvillage", segmented=True).samples]
    assert found == [checkout / "raw/segmented" / MASKS[0], None, None, None, checkout / "raw/segmented" / MASKS[1]]


def test_crop_names_select_classes(checkout):
    assert build_manifest("plantvillage:corn").classes == ["Corn_(maize)___Common_rust_"]
    assert len(build_manifest("plantvillage:Apple,Corn_(maize)").classes) == 3
    with pytest.raises(InputError, match='Did you mean "Apple"'):
        build_manifest("plantvillage:Aple")


def test_download_fetches_only_missing_requested_classes(repository, tmp_path):
    manifest = build_manifest("plantvillage:Apple")
    assert get_groups(manifest) == dict(list(LEAVES.items())[:4])
    assert "HEAD" in manifest.messages[0]
    root = manifest.samples[0].path.parents[3]
    assert set(root.glob("raw/*/*/*")) == {sample.path for sample in manifest.samples}
    assert run_git(root, "cat-file", "--batch-all-objects", "--batch-check").count("blob") == 1

    assert build_manifest("plantvillage:Apple", segmented=True).samples[0].mask_path.read_text().endswith(MASKS[0])
    repository.rename(tmp_path / "offline")
    assert build_manifest("plantvillage:Apple") == manifest
    with pytest.raises(InputError, match="cannot fetch PlantVillage"):
        build_manifest("plantvillage:Corn")


def test_fetch_files_requests_only_selected_blobs_in_one_batch(repository, tmp_path, monkeypatch):
    clone, trace = tmp_path / "clone", tmp_path / "trace.log"
    clone.mkdir()
    partial_clone.init_repository(clone, repository.as_uri())
    partial_clone.fetch_commit(clone, "HEAD")
    monkeypatch.setenv("GIT_TRACE", str(trace))
    partial_clone.fetch_files(clone, ["raw/color/Apple___healthy", "raw/color/Corn_(maize)___Common_rust_"])
    assert trace.read_text().count("built-in: git fetch") == 1
    assert len(list(clone.glob("raw/*/*/*"))) == 4
    assert run_git(clone, "cat-file", "--batch-all-objects", "--batch-check").count("blob") == 4


def test_download_extends_cache_without_sparse_checkout_state(repository):
    root = build_manifest("plantvillage:Corn").samples[0].path.parents[3]
    shutil.rmtree(root / ".git/info")  # Earlier versions wrote neither patterns nor an index.
    (root / ".git/index").unlink()
    assert get_groups(build_manifest("plantvillage")) == LEAVES


def test_download_prefers_pinned_commit(repository, monkeypatch):
    monkeypatch.setattr(plantvillage, "PINNED_COMMIT", run_git(repository, "rev-parse", "HEAD"))
    run_git(repository, "rm", "-r", "raw/color/Apple___healthy")
    run_git(repository, "commit", "-m", "later")
    manifest = build_manifest("plantvillage")
    assert get_groups(manifest) == LEAVES
    assert not any("HEAD" in message for message in manifest.messages)


def test_download_supports_server_without_filters(repository):
    run_git(repository, "config", "uploadpack.allowFilter", "false")
    assert get_groups(build_manifest("plantvillage")) == LEAVES


def test_interrupted_fetch_leaves_no_partial_class(repository, monkeypatch):
    build_manifest("plantvillage:Corn")
    fetch_files = partial_clone.fetch_files

    def interrupt_fetch(directory, paths):
        fetch_files(directory, paths)
        next(directory.glob("raw/color/Apple___healthy/*")).unlink()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(partial_clone, "fetch_files", interrupt_fetch)
        build_manifest("plantvillage")
    assert get_groups(build_manifest("plantvillage")) == LEAVES


@pytest.mark.parametrize(
    ("variables", "config"),
    [
        ({"GIT_DEFAULT_HASH": "sha256"}, "[init]\ndefaultObjectFormat = sha256"),
        ({"GIT_INDEX_FILE": "{user}/index"}, ""),
        ({"GIT_OBJECT_DIRECTORY": "{user}/objects"}, ""),
        ({"GIT_NO_LAZY_FETCH": "1", "GIT_NAMESPACE": "other"}, ""),
        ({}, "[protocol]\nversion = 0"),
        ({}, "[core]\nhooksPath = {user}"),
        ({}, '[core]\nattributesFile = {user}/attributes\n[filter "absent"]\nrequired = true'),
        ({}, "[core]\nsplitIndex = true\n[index]\nsparse = true\n[fetch]\nprune = true\n[submodule]\nrecurse = true"),
    ],
)
def test_download_is_independent_of_user_git_settings(repository, tmp_path, monkeypatch, variables, config):
    user_directory = tmp_path / "user"
    user_directory.mkdir()
    files = {"config": config, "attributes": "* filter=absent", "reference-transaction": "#!/bin/sh\nexit 1"}
    for name, text in files.items():
        (user_directory / name).write_text(text.format(user=user_directory.as_posix()))
    (user_directory / "reference-transaction").chmod(0o755)
    for name, value in (variables | {"GIT_CONFIG_GLOBAL": "{user}/config"}).items():
        monkeypatch.setenv(name, value.format(user=user_directory))
    assert get_groups(build_manifest("plantvillage")) == LEAVES
    assert {path.name for path in user_directory.iterdir()} == files.keys()


def test_download_requires_git(repository, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match=r"git is not installed.*PLANTKERAS_PLANTVILLAGE"):
        build_manifest("plantvillage")


def test_real_leaf_map_matches_apple_table(real_data):
    found = {sample.path: sample.group for sample in build_manifest(real_data / "plantvillage").samples}
    assert all(found[sample.path] == sample.group for sample in build_manifest(real_data / "apple.csv").samples)


def test_network_error_does_not_fall_back_to_head(repository, monkeypatch):
    fetch_commit = partial_clone.fetch_commit

    def fail_on_pinned_commit(directory, revision):
        if revision != "HEAD":
            raise partial_clone.GitError("fatal: early EOF")
        return fetch_commit(directory, revision)

    monkeypatch.setattr(partial_clone, "fetch_commit", fail_on_pinned_commit)
    with pytest.raises(InputError, match="early EOF"):
        build_manifest("plantvillage")


def test_unreachable_repository_is_not_a_missing_revision(tmp_path):
    partial_clone.init_repository(tmp_path, (tmp_path / "absent").as_uri())
    with pytest.raises(partial_clone.GitError) as error:
        partial_clone.fetch_commit(tmp_path, plantvillage.PINNED_COMMIT)
    assert not isinstance(error.value, partial_clone.MissingRevisionError)

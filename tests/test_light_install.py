"""The light install, and the wheel of the full one."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from configparser import ConfigParser
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from plantkeras.cli import FULL_INSTALL_MODULES

ROOT = Path(__file__).parents[1]
LIGHT = tomllib.loads((ROOT / "light" / "pyproject.toml").read_text(encoding="utf-8"))


def list_dependencies(name):
    requirements = map(Requirement, requires(name) or [])
    names = [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]
    return {canonicalize_name(name)}.union(*map(list_dependencies, names))


@pytest.fixture(scope="module")
def other_modules():
    """The installed modules that the light install lacks."""
    names = (Requirement(line).name for line in LIGHT["project"]["dependencies"])
    allowed = {"plantkeras"}.union(*map(list_dependencies, names))
    distributions = packages_distributions().items()
    modules = [module for module, names in distributions if allowed.isdisjoint(map(canonicalize_name, names))]
    assert {"tensorflow", "keras", "scipy"} <= set(modules)
    return modules


@pytest.fixture(scope="module")
def block_other_modules(other_modules):
    """Code that makes every module outside the light install unimportable."""
    return f"import sys; sys.modules.update(dict.fromkeys({other_modules!r}))"


@pytest.fixture
def advice_table(tmp_path):
    (tmp_path / "advice.csv").write_text("label,name,advice\nrust,Rust,Prune\n")
    return tmp_path / "advice.csv"


def assert_server_works(url, run, image):
    with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
        assert client.post("/predict", content=image.read_bytes()).json()["label"] == run.predict(image)[0].label
        assert "Leaf diagnosis" in client.get("/").text
        assert client.get("/app.json").json()["advice"][0]["name"] == "Rust"
        assert "Model card" in client.get("/model_card.html").text


def test_light_metadata_matches_setup_cfg():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert LIGHT["project"]["version"] == f"{setup['metadata']['version']}+light"
    assert LIGHT["project"]["requires-python"] == setup["options"]["python_requires"]
    assert set(LIGHT["project"]["dependencies"]) <= set(setup["options"]["install_requires"].splitlines())
    package_data = LIGHT["tool"]["setuptools"]["package-data"]["plantkeras"]
    assert package_data == setup["options.package_data"]["plantkeras"].split(", ")


def test_predict_needs_only_light_dependencies(start_command, block_other_modules, fast_run, leaves):
    image = leaves / "rust" / "rust-0.jpg"
    command = start_command("predict", fast_run.path, image, "--json", setup=block_other_modules)
    command.assert_exit(0, f'"label": "{fast_run.predict(image)[0].label}"')


def test_table_needs_only_light_dependencies(start_command, block_other_modules, fast_run, leaves, tmp_path):
    (tmp_path / "trial.csv").write_text("path,plot\nrust-0.jpg,1\n")
    arguments = fast_run.path, tmp_path / "trial.csv", "--photos", leaves, "--out", tmp_path / "results.xlsx"
    start_command("predict", *arguments, setup=block_other_modules).assert_exit(0, "Wrote")


def test_other_command_names_the_full_install(start_command, block_other_modules, leaves):
    start_command("audit", leaves, setup=block_other_modules).assert_exit(1, "run `pip install .`")


def test_cli_lists_every_imported_module_that_the_light_install_lacks(other_modules):
    code = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("plantkeras/**/*.py"))
    imported = set(re.findall(r"(?m)^ *(?:from|import) (\w+)", code))
    assert imported.intersection(FULL_INSTALL_MODULES.split()) == imported.intersection(other_modules)


def test_serve_needs_only_light_dependencies_and_drains_on_sigterm(
    start_command, block_other_modules, fast_run, leaves, advice_table
):
    image = leaves / "rust" / "rust-0.jpg"
    setup = f"{block_other_modules}\nfrom plantkeras.apps.server import server\nserver.SHUTDOWN_TIMEOUT_SECONDS = 2"
    command = start_command("serve", fast_run.path, "--port", 0, "--advice", advice_table, setup=setup)
    command.wait_for_output("Ctrl-C")
    address = "127.0.0.1", int(re.search(r"http://127\.0\.0\.1:(\d+)/", command.output)[1])
    header = f"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: {image.stat().st_size}\r\n\r\n".encode()

    def is_refusing_connections():
        with socket.socket() as probe:
            return probe.connect_ex(address) != 0

    with socket.create_connection(address) as completed, socket.create_connection(address) as stalled:
        completed.sendall(header)
        stalled.sendall(header)
        assert_server_works(f"http://127.0.0.1:{address[1]}", fast_run, image)
        command.terminate()
        command.wait_until(is_refusing_connections)
        completed.sendall(image.read_bytes())
        assert completed.recv(12) == b"HTTP/1.1 200"
        command.assert_exit(0)


@pytest.mark.slow
@pytest.mark.parametrize("project", [".", "light"])
def test_installed_wheel_works_outside_the_checkout(project, fast_run, leaves, advice_table, tmp_path):
    clone, environment = tmp_path / "clone", tmp_path / "environment"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "runs", "tfrecords"))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}, "text": True}
    subprocess.run([sys.executable, "-m", "venv", environment], check=True, **options)
    pip, program = environment / "bin" / "pip", environment / "bin" / "plantkeras"
    subprocess.run([pip, "install", "--no-compile", clone / project], check=True, **options)
    shutil.rmtree(clone)
    subprocess.run([pip, "check"], check=True, **options)
    assert bool(list(environment.glob("lib/*/site-packages/tensorflow"))) == (project == ".")

    image = leaves / "rust" / "rust-0.jpg"
    output = subprocess.check_output([program, "predict", fast_run, image, "--json"], **options)
    assert json.loads(output)["label"] == fast_run.predict(image)[0].label
    command = [program, "serve", fast_run, "--port", "0", "--advice", advice_table]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as server:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://\S+", line)))
            assert_server_works(url, fast_run, image)
        finally:
            server.terminate()
    if project == ".":
        subprocess.run([program, "export", fast_run, "--format", "web", "--out", "app"], check=True, **options)
        assert {"index.html", "service-worker.js", "icon.png"} <= {path.name for path in (tmp_path / "app").iterdir()}

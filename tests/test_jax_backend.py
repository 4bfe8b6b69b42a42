import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("package", ["layers", pytest.param("models", marks=pytest.mark.slow)])
def test_package_tests_pass_on_jax_backend(package):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", str(Path(__file__).parent / package)]
    result = subprocess.run(
        command, env=os.environ | {"KERAS_BACKEND": "jax"}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-3000:]

"""Load a run's model.keras, with an integrity check."""

import zipfile

import keras

import plantkeras.layers  # noqa: F401  (registers the custom layers)
from plantkeras.errors import InputError
from plantkeras.runs import Run
from plantkeras.utils.cuda import prepare_cuda


def load_keras_model(run: Run) -> keras.Model:
    """Load the model.keras of a run, after verifying its checksums.

    Args:
        run: A finished run.

    Returns:
        The uncompiled model, from images to `probabilities` and `status`.

    Raises:
        InputError: If the file is missing, truncated, corrupt, or not a model that Keras can load.
    """
    path = run.require_keras_file()
    with path.open("rb") as file:
        try:
            # Keras reports a truncated archive as "File not found", and does not always check the weights' CRC.
            with zipfile.ZipFile(file) as archive:
                is_intact = archive.testzip() is None
        except Exception:  # A corrupt header raises one of seven unrelated types.
            is_intact = False
    if not is_intact:
        raise InputError(f"{path} is truncated or corrupt. Restore it from a backup, or train again.")
    prepare_cuda()
    try:
        return keras.models.load_model(path, compile=False)
    except (KeyError, OSError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"Keras {keras.__version__} cannot load {path} ({type(error).__name__}: {cause}). "
            f"Restore it from a backup, or install the library versions listed in {run.config_file}."
        ) from error

"""Count a frozen recipe's errors under several settings, by grouped cross-validation. The test split is not used."""

import argparse
import tempfile
from pathlib import Path

from against_peers import DATASETS
from generated_datasets import generate_wide_scenes

from plantkeras.recipes import load_recipe, parse_setting
from plantkeras.runs import Run
from plantkeras.sources import SourceOptions
from plantkeras.training.aspect_ratio import resolve_aspect_ratio
from plantkeras.training.dataset import read_dataset
from plantkeras.training.fitting import train_model
from plantkeras.utils.console import suppress_native_logs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with apple.csv and the other tables")
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", help="each is evaluated separately")
    parser.add_argument("--recipe", default="accurate")
    parser.add_argument("--sets", nargs="*", choices=(*DATASETS, "scenes"), default=(*DATASETS, "scenes"))
    arguments = parser.parse_args()
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as directory, suppress_native_logs():
            table = arguments.data / f"{name}.csv"
            if name == "scenes":
                table = generate_wide_scenes(arguments.data, Path(directory))
            for setting in arguments.settings:
                key, _, value = setting.partition("=")
                recipe = load_recipe(arguments.recipe, {key: parse_setting(value)})
                dataset = read_dataset(table, SourceOptions(), recipe)
                run = Run(Path(tempfile.mkdtemp(dir=directory)))
                model = train_model(run, resolve_aspect_ratio(recipe, dataset, run), dataset)
                is_correct = model.calibration.predictions.is_correct
                print(f"{name}, {setting}: {(~is_correct).sum()} errors on {len(is_correct):,} images", flush=True)


if __name__ == "__main__":
    main()

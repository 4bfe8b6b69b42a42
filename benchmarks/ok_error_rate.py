"""Measure the error rate of `ok` predictions on the test split of each table, and pooled over all tables."""

import argparse
from pathlib import Path

from scipy.stats import binomtest

import plantkeras

TABLES = (
    *("apple.csv", "crops28.csv", "wheat.csv", "beans.csv", "coffee.csv", "coffee_multilabel.csv", "plantdoc.csv"),
    *("orchard/train.csv", "orchard2021.csv", "orchard2021_multilabel.csv"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with the tables")
    parser.add_argument("--out", type=Path, default=Path("runs/ok-error-rate"), help="finished runs in it are reused")
    parser.add_argument("--recipes", nargs="+", default=["fast", "accurate"])
    parser.add_argument("--tables", nargs="+", default=TABLES)
    arguments = parser.parse_args()
    for recipe in arguments.recipes:
        total_ok = total_errors = 0
        for table in arguments.tables:
            output_directory = arguments.out / recipe / table.removesuffix(".csv").replace("/", "-")
            run = plantkeras.train(arguments.data / table, recipe, out=output_directory, resume=True)
            assert run  # Only workers other than the chief get None.
            test = run.metrics["test"]
            ok_count = round(test["statuses"]["ok"] * test["count"])
            error_count = round(test["wrong_and_ok"] * test["count"])
            p_value = binomtest(error_count, ok_count, run.recipe.max_error, "greater").pvalue if ok_count else 1
            print(
                f"{recipe} {table}: {test['errors']} errors on {test['count']}; {ok_count} ok, "
                f"{error_count} of them incorrect (p = {p_value:.2f} against max_error)",
                flush=True,
            )
            total_ok, total_errors = total_ok + ok_count, total_errors + error_count
        print(f"{recipe} pooled: {total_errors} of {total_ok} ok predictions are incorrect", flush=True)


if __name__ == "__main__":
    main()

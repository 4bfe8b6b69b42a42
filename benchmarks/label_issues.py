"""Change some labels of a table, and count the changes near the top of label_issues.csv and of cleanlab's rankings.

It needs `pip install cleanlab`.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import plantkeras
from plantkeras.heads.labels import classifier
from plantkeras.utils.csv_io import read_csv, write_csv

CHANGED_FRACTION, REVIEWED_FRACTION = 0.05, 0.075


def write_changed_table(table: Path, path: Path, seed: int) -> set[str]:
    """Write `table` to `path` with random labels changed to other classes, and return the changed images' paths."""
    rows, rng = read_csv(table), np.random.default_rng(seed)
    classes = {row["label"] for row in rows}
    changed = [rows[index] for index in rng.permutation(len(rows))[: round(CHANGED_FRACTION * len(rows))]]
    for row in changed:
        row["label"] = rng.choice(sorted(classes - {row["label"]}))
    for row in rows:
        row["path"] = str((table.parent / row["path"]).resolve())
    write_csv(path, list(rows[0]), (list(row.values()) for row in rows))
    return {row["path"] for row in changed}


def measure_recalls(table: Path, recipe: str, seed: int) -> dict[str, float]:
    """Return the fraction of the changed labels that each ranking has in its top `REVIEWED_FRACTION`."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(classifier, "write_label_issues", wraps=classifier.write_label_issues) as writer,
    ):
        changed = write_changed_table(table, Path(directory, "changed.csv"), seed)
        run = plantkeras.train(Path(directory, "changed.csv"), recipe, out=Path(directory, "run"))
        assert run
        rankings = {"label_issues.csv": [row["path"] for row in read_csv(run.label_issues_file)]}
    predictions = writer.call_args.args[1]
    paths = np.array([str(sample.path) for sample in predictions.samples])
    arguments = predictions.labels, np.array([list(each.probabilities.values()) for each in predictions.predictions])
    for method in "self_confidence", "normalized_margin":
        rankings[f"cleanlab {method}"] = paths[np.argsort(get_label_quality_scores(*arguments, method=method))].tolist()
    flagged = find_label_issues(*arguments, return_indices_ranked_by="self_confidence", n_jobs=1)
    rankings["cleanlab find_label_issues"] = paths[flagged].tolist()
    count = round(REVIEWED_FRACTION * len(paths))
    return {name: len(changed.intersection(ranking[:count])) / len(changed) for name, ranking in rankings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="each with the columns path and label")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--seeds", type=int, default=5, help="the number of repetitions")
    arguments = parser.parse_args()
    for table in arguments.tables:
        results = [measure_recalls(table, arguments.recipe, seed) for seed in range(arguments.seeds)]
        for name in results[0]:
            recalls = [result[name] for result in results]
            print(
                f"{table.name}, {name}: {np.mean(recalls):.1%} ({min(recalls):.0%} to {max(recalls):.0%})", flush=True
            )


if __name__ == "__main__":
    main()

"""The command-line parser. It imports nothing slow, so that `--help` is instant."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any

from plantkeras.cli import commands

SOURCE_HELP = (
    "a directory of class directories or a zip of one, a table of images and labels, an export of boxes, "
    "prepared records, plantvillage, plantvillage:CROP, tfds:NAME, sample or sample:trial"
)
MODEL_HELP = "a run directory, or a .onnx or .tflite file"
RUN_HELP = "a run directory that train wrote"
IMAGES_HELP = "image files, or directories of them"
ADVICE_HELP = "a table with the columns label, name, advice and optionally language"


class _CommandParser(argparse.ArgumentParser):
    """Reports unrecognized arguments with the command's usage. By default the root parser does, with its own."""

    def parse_known_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> tuple[Any, list[str]]:  # type: ignore[override]
        options, unrecognized = super().parse_known_args(args, namespace)
        if unrecognized:
            hint = ". Give each recipe key with its own --set KEY=VALUE." if "set" in options else ""
            self.error(f"unrecognized arguments: {' '.join(unrecognized)}{hint}")
        return options, unrecognized


class _UpdateMapping(argparse.Action):
    """Collects the key and value of each occurrence of an option in a dict."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest) | dict([values]))


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. The options of each command include its `handler`."""
    description = "Leaf images in, a plant-disease classifier out."
    root = argparse.ArgumentParser(prog="plantkeras", description=description, suggest_on_error=True)
    subparsers = root.add_subparsers(required=True, metavar="COMMAND", parser_class=_CommandParser)

    def add_command(name: str, handler: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary, suggest_on_error=True)
        command.set_defaults(handler=handler)
        return command

    train = add_command("train", commands.run_train, "train a classifier, test it and export it")
    _add_source(train, "+")
    _add_masks(train, "learn leaf and lesion from these masks")
    _add_recipe(train)
    train.add_argument("--out", metavar="RUN", help="a new directory (default: runs/RECIPE-DATE-TIME)")
    train.add_argument("--folds", type=int, metavar="K", help="also cross-validate in K folds of whole groups")
    train.add_argument("--resume", action="store_true", help="resume the run in --out")

    evaluate = add_command("evaluate", commands.run_evaluate, "score a model on its test images, or on a source")
    evaluate.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_source(evaluate, "?")
    _add_masks(evaluate, "score percent diseased against these masks")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate.add_argument(
        "--out", metavar="DIRECTORY", help="a new directory, for a report, the metrics and the predictions"
    )

    predict = add_command("predict", commands.run_predict, "classify images")
    predict.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    predict.add_argument(
        "source", nargs="+", metavar="IMAGE|DIRECTORY|TABLE", help=f"{IMAGES_HELP}, or a table of their paths"
    )
    _add_line_options(predict)
    predict.add_argument("--out", metavar="FILE", help="a new .csv or .xlsx file, for the results")
    _add_survey_options(predict)

    measure = add_command("measure", commands.run_measure, "measure the diseased percentage of leaves")
    measure.add_argument(
        "source",
        nargs="+",
        metavar="IMAGE|DIRECTORY|TABLE",
        help="as for predict; without --model, leaves on a plain background",
    )
    measure.add_argument("--model", metavar="RUN", help="a model trained with --masks (default: measure by color)")
    _add_line_options(measure)
    measure.add_argument(
        "--out",
        metavar="DIRECTORY|FILE",
        help="a new directory, for a mask and an overlay of each image, or a new .csv or .xlsx file, for the results",
    )
    _add_survey_options(measure)

    explain = add_command("explain", commands.run_explain, "draw saliency maps for predictions")
    explain.add_argument("run", metavar="RUN", help=RUN_HELP)
    explain.add_argument("photos", nargs="+", metavar="IMAGE|DIRECTORY", help=IMAGES_HELP)
    explain.add_argument(
        "--method", choices=("gradcam", "guided", "deconv"), default="gradcam", help="default: %(default)s"
    )
    explain.add_argument("--out", metavar="DIRECTORY", required=True, help="a new directory, for the maps and a page")

    export = add_command("export", commands.run_export, "write and check a model for a server, a phone or a web page")
    export.add_argument("run", metavar="RUN", help=RUN_HELP)
    export.add_argument(
        "--format",
        choices=("savedmodel", "litert", "onnx", "web"),
        required=True,
        help="litert is a .tflite file, and web an offline phone app",
    )
    export.add_argument("--int8", action="store_true", help="store the weights in 8 bits")
    export.add_argument(
        "--out", metavar="PATH", required=True, help="a new file; for savedmodel and web, a new directory"
    )
    export.add_argument("--advice", metavar="TABLE", help=f"for web, {ADVICE_HELP}")

    serve = add_command("serve", commands.run_serve, "serve a diagnosis page and a JSON API over HTTP")
    serve.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s, for this machine only")
    serve.add_argument("--port", type=int, default=8000, metavar="N", help="default: %(default)s; 0 selects a free one")
    serve.add_argument("--advice", metavar="TABLE", help=ADVICE_HELP)

    suggest = add_command("suggest", commands.run_suggest, "list the images that are most worth labeling")
    suggest.add_argument("photos", nargs="+", metavar="IMAGE|DIRECTORY", help=IMAGES_HELP)
    suggest.add_argument("--count", type=int, metavar="N", required=True, help="how many images to list")
    suggest.add_argument(
        "--model",
        metavar="RUN",
        help="favor images that this run is uncertain of, and skip those that it has labels for",
    )
    suggest.add_argument("--recipe", metavar="NAME|FILE", help="without --model, the backbone (default: accurate)")
    suggest.add_argument("--out", metavar="TABLE", required=True, help="a new .csv or .xlsx file")

    review = add_command("review", commands.run_review, "label images, or correct labels, in a local page")
    review.add_argument("source", metavar="RUN|TABLE", help="a run, a table from suggest, or any table of labels")
    review.add_argument(
        "--port", type=int, default=8001, metavar="N", help="default: %(default)s; 0 selects a free one"
    )
    review.add_argument(
        "--out", metavar="TABLE", help="where changes are saved (default: RUN/reviewed.csv, or NAME-reviewed.csv)"
    )
    _add_label_options(review.add_argument_group("with a TABLE"))

    audit = add_command("audit", commands.run_audit, "look for unreadable files, duplicates, leaks and shortcuts")
    _add_source(audit, "+")
    _add_masks(audit, "check these masks too")
    audit.add_argument("--json", action="store_true", help="print one JSON object")
    audit.add_argument(
        "--out", metavar="DIRECTORY", help="a new directory, for audit.html and audit.json (default: the cache)"
    )

    prepare = add_command("prepare", commands.run_prepare, "write images as TFRecords")
    _add_source(prepare, "+")
    prepare.add_argument("--out", metavar="DIRECTORY", help="a new directory, usable as SOURCE (default: the cache)")

    compare = add_command("compare", commands.run_compare, "compare runs, with significance tests")
    compare.add_argument("runs", nargs="+", metavar="RUN", help="two or more run directories")
    compare.add_argument("--out", metavar="DIRECTORY", help="a new directory, for a page, a table and a chart")

    search = add_command("search", commands.run_search, "try a grid of settings, ranked on validation images")
    _add_source(search, "+")
    _add_recipe(search)
    _add_pairs(search, "--grid", "KEY=V1,V2", "values to try for a recipe key", nargs="+", required=True)
    search.add_argument(
        "--out", metavar="DIRECTORY", required=True, help="a new directory, or that of a search to resume"
    )

    recipes = add_command("recipes", commands.run_recipes, "list the recipes, or print one")
    recipes.add_argument("name", nargs="?", metavar="NAME", help="the recipe to print, as TOML")
    return root


def _add_source(command: argparse.ArgumentParser, nargs: str) -> None:
    command.add_argument("source", nargs=nargs, metavar="SOURCE", help=SOURCE_HELP)
    group = command.add_argument_group("with any SOURCE")
    _add_pairs(group, "--rename", "OLD=NEW", "rename a label, or merge it into another", is_mapping=True)
    group.add_argument("--drop", action="append", default=[], metavar="LABEL", help="exclude a label")
    group.add_argument("--label-depth", type=int, metavar="N", help="levels of directories that make a label")
    _add_label_options(group)
    group.add_argument("--group-column", metavar="NAME", help="the table's column of group ids, or none for no groups")
    group.add_argument("--keep-class-ids", action="store_true", help="ignore a class-name map beside numeric labels")


def _add_label_options(group: Any) -> None:
    group.add_argument(
        "--task", choices=("multiclass", "multilabel"), help="one label for each image, or several (default: inferred)"
    )
    group.add_argument("--label-separator", metavar="TEXT", help="the text between the labels of one image")
    group.add_argument(
        "--boxes", choices=("crop", "ignore"), help="take each box as a sample (the default), or each whole image"
    )
    _add_table_options(group)
    group.add_argument("--label-column", metavar="NAME", help="the table's column of labels, or one-hot columns as A,B")
    group.add_argument("--severity-column", metavar="NAME", help="the table's column of severity grades")
    _add_pairs(group, "--rename-grade", "OLD=NEW", "read a grade as another, or as NA for none", is_mapping=True)
    group.add_argument(
        "--keep-healthy", action="store_true", help="with several labels, keep healthy as one (default: it means none)"
    )


def _add_masks(command: argparse.ArgumentParser, summary: str) -> None:
    command.add_argument("--masks", metavar="DIRECTORY", help=f"{summary}, which have the file stems of their images")


def _add_table_options(group: Any) -> None:
    group.add_argument("--photos", metavar="DIRECTORY", help="where a table's images are")
    group.add_argument("--sheet", metavar="NAME", help="the workbook's sheet")
    group.add_argument("--path-column", metavar="NAME", help="the table's column of paths, or several as A,B")


def _add_survey_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("with a TABLE")
    group.add_argument("--group-by", metavar="COLUMN,...", help="estimate incidence and mean severity for each group")
    group.add_argument(
        "--cluster-by", metavar="COLUMN,...", help="the sampling unit within a group (default: an image)"
    )
    group.add_argument("--boxes", choices=("crop", "ignore"), help="take each row's box (the default), or its image")
    _add_table_options(group)


def _add_line_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--per-leaf", action="store_true", help="give a line for each leaf on a scan or sheet of paper"
    )
    formats = command.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a line of JSON for each image")
    formats.add_argument("--csv", action="store_true", help="print a table")


def _add_recipe(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--recipe",
        default="accurate",
        metavar="NAME|FILE",
        help="a name that `plantkeras recipes` lists, or a TOML file (default: %(default)s)",
    )
    _add_pairs(command, "--set", "KEY=VALUE", "change a recipe key, such as max_error=0.05")


def _add_pairs(
    command: Any, flag: str, metavar: str, summary: str, *, is_mapping: bool = False, **keywords: Any
) -> None:
    def parse_pair(text: str) -> tuple[str, str]:
        key, *value = re.split(r"(?<![<>])=", text, maxsplit=1)  # A key may be a grade such as <=5.
        if not value or not key.strip():
            raise argparse.ArgumentTypeError(f'expected {metavar}, not "{text}"')
        return key.strip(), value[0].strip()

    action = _UpdateMapping if is_mapping else "extend" if "nargs" in keywords else "append"
    keywords["default"] = {} if is_mapping else []
    command.add_argument(flag, action=action, type=parse_pair, metavar=metavar, help=summary, **keywords)

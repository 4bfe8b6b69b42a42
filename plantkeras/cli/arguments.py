"""The command-line parser. It imports nothing slow, so that `--help` is instant.

Each argument has the name of a parameter of the command's Python function, which supplies its default.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from typing import Any

SOURCE_HELP = (
    "a directory of class directories or a zip of one, a table of images and labels, an export of boxes, "
    "prepared records, plantvillage, plantvillage:CROP, tfds:NAME, sample or sample:trial"
)
MODEL_HELP = "a run directory, or a .onnx or .tflite file"
RUN_HELP = "a run directory that train wrote"
IMAGES_HELP = "image files, or directories of them"
ADVICE_HELP = "a table with the columns label, name, advice and optionally language"
RECIPE_HELP = "a name that `plantkeras recipes` lists, or a TOML file (default: %(default)s)"


def parse_arguments(arguments: list[str]) -> dict[str, Any]:
    """Return the `command` and the given options by name, with repeated KEY=VALUE options as dicts."""
    namespace, unrecognized = build_parser().parse_known_args(arguments)
    options = vars(namespace)
    command_parser = options.pop("parser")
    if unrecognized:  # `parse_args` would show the usage of the root parser.
        hint = ". Give each recipe key with its own --set KEY=VALUE." if "set" in options else ""
        command_parser.error(f"unrecognized arguments: {' '.join(unrecognized)}{hint}")
    return options | {name: dict(options[name]) for name in options.keys() & {"set", "grid", "rename", "rename_grade"}}


def build_parser() -> ArgumentParser:
    """Return the root parser. The options of each command include its `command` name and its own `parser`."""
    description = "Leaf images in, a plant-disease classifier out."
    root = ArgumentParser(prog="plantkeras", description=description, suggest_on_error=True)
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, argument_default=SUPPRESS, suggest_on_error=True)
        command.description = summary
        command.set_defaults(command=name, parser=command)
        return command

    train = add_command("train", "train a classifier, test it and export it")
    _add_source(train, masks_purpose="learn leaf and lesion from these masks")
    _add_recipe(train)
    train.add_argument("--out", metavar="RUN", help="a new directory (default: runs/RECIPE-DATE-TIME)")
    train.add_argument("--folds", type=int, metavar="K", help="also cross-validate in K folds of whole groups")
    train.add_argument("--resume", action="store_true", help="resume the run in --out")

    evaluate = add_command("evaluate", "score a model on its test images, or on a source")
    evaluate.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_source(evaluate, "?", masks_purpose="score percent diseased against these masks")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    _add_output_directory(evaluate, "for a report, the metrics and the predictions")

    predict = add_command("predict", "classify images")
    predict.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_survey(predict, f"{IMAGES_HELP}, or a table of their paths")
    predict.add_argument("--out", metavar="FILE", help="a new .csv or .xlsx file, for the results")

    measure = add_command("measure", "measure the diseased percentage of leaves")
    measure.add_argument("--model", metavar="RUN", help="a model trained with --masks (default: measure by color)")
    _add_survey(measure, "as for predict; without --model, leaves on a plain background")
    _add_output_directory(measure, "for masks and overlays, or a new .csv or .xlsx file", metavar="DIRECTORY|FILE")

    explain = add_command("explain", "draw saliency maps for predictions")
    explain.add_argument("run", metavar="RUN", help=RUN_HELP)
    explain.add_argument("photos", nargs="+", metavar="IMAGE|DIRECTORY", help=IMAGES_HELP)
    explain.add_argument("--method", choices=("gradcam", "guided", "deconv"), help="default: gradcam")
    _add_output_directory(explain, "for the maps and a page", required=True)

    export = add_command("export", "write and check a model for a server, a phone or a web page")
    export.add_argument("run", metavar="RUN", help=RUN_HELP)
    formats = "savedmodel", "litert", "onnx", "web"
    export.add_argument("--format", choices=formats, required=True, help="litert is .tflite; web, an offline phone app")
    export.add_argument("--int8", action="store_true", help="store the weights in 8 bits")
    export.add_argument("--out", metavar="PATH", required=True, help="a new file, or directory for savedmodel and web")
    export.add_argument("--advice", metavar="TABLE", help=f"for web, {ADVICE_HELP}")

    serve = add_command("serve", "serve a diagnosis page and a JSON API over HTTP")
    serve.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    serve.add_argument("--host", help="default: 127.0.0.1, for this machine only")
    serve.add_argument("--port", type=int, metavar="N", help="default: 8000; 0 selects a free one")
    serve.add_argument("--advice", metavar="TABLE", help=ADVICE_HELP)

    suggest = add_command("suggest", "list the images that are most worth labeling")
    suggest.add_argument("photos", nargs="+", metavar="IMAGE|DIRECTORY", help=IMAGES_HELP)
    suggest.add_argument("--count", type=int, metavar="N", required=True, help="how many images to list")
    suggest.add_argument("--model", metavar="RUN", help="a run: favor its uncertain images, skip its labeled ones")
    suggest.add_argument("--recipe", metavar="NAME|FILE", help="without --model, the backbone (default: accurate)")
    suggest.add_argument("--out", metavar="TABLE", required=True, help="a new .csv or .xlsx file")

    review = add_command("review", "label images, or correct labels, in a local page")
    review.add_argument("source", metavar="RUN|TABLE", help="a run, a table from suggest, or any table of labels")
    review.add_argument("--port", type=int, metavar="N", help="default: 8001; 0 selects a free one")
    review.add_argument("--out", metavar="TABLE", help="the saved table (default: RUN/reviewed.csv, NAME-reviewed.csv)")
    _add_label_options(review.add_argument_group("with a TABLE"))

    audit = add_command("audit", "look for unreadable files, duplicates, leaks and shortcuts")
    _add_source(audit, masks_purpose="check these masks too")
    audit.add_argument("--json", action="store_true", help="print one JSON object")
    _add_output_directory(audit, "for audit.html and audit.json (default: the cache)")

    prepare = add_command("prepare", "write images as TFRecords")
    _add_source(prepare)
    _add_output_directory(prepare, "usable as SOURCE (default: the cache)")

    compare = add_command("compare", "compare runs, with significance tests")
    compare.add_argument("runs", nargs="+", metavar="RUN", help="two or more run directories")
    _add_output_directory(compare, "for a page, a table and a chart")

    search = add_command("search", "try a grid of settings, ranked on validation images")
    _add_source(search)
    _add_recipe(search)
    _add_pairs(search, "--grid", "KEY=V1,V2", "values to try for a key", action="extend", nargs="+", required=True)
    _add_output_directory(search, "or that of a search to resume", required=True)

    recipes = add_command("recipes", "list the recipes, or print one")
    recipes.add_argument("name", nargs="?", metavar="NAME", help="the recipe to print, as TOML")
    return root


def _add_output_directory(command: ArgumentParser, purpose: str, metavar: str = "DIRECTORY", **keywords: Any) -> None:
    command.add_argument("--out", metavar=metavar, help=f"a new directory, {purpose}", **keywords)


def _add_source(command: ArgumentParser, nargs: str = "+", masks_purpose: str = "") -> None:
    command.add_argument("source", nargs=nargs, metavar="SOURCE", help=SOURCE_HELP)
    if masks_purpose:
        command.add_argument("--masks", metavar="DIRECTORY", help=f"{masks_purpose}, which have their images' stems")
    group = command.add_argument_group("with any SOURCE")
    _add_pairs(group, "--rename", "OLD=NEW", "rename a label, or merge it into another")
    group.add_argument("--drop", action="append", metavar="LABEL", help="exclude a label")
    group.add_argument("--label-depth", type=int, metavar="N", help="levels of directories that make a label")
    _add_label_options(group)
    group.add_argument("--group-column", metavar="NAME", help="the table's column of group ids, or none for no groups")
    group.add_argument("--keep-class-ids", action="store_true", help="ignore a class-name map beside numeric labels")


def _add_label_options(group: Any) -> None:
    group.add_argument("--task", choices=("multiclass", "multilabel"), help="one label or several (default: inferred)")
    group.add_argument("--label-separator", metavar="TEXT", help="the text between the labels of one image")
    _add_table_options(group)
    group.add_argument("--label-column", metavar="NAME", help="the table's column of labels, or one-hot columns as A,B")
    group.add_argument("--severity-column", metavar="NAME", help="the table's column of severity grades")
    _add_pairs(group, "--rename-grade", "OLD=NEW", "read a grade as another, or as NA for none")
    group.add_argument("--keep-healthy", action="store_true", help="with several labels, keep healthy as one of them")


def _add_table_options(group: Any) -> None:
    group.add_argument("--boxes", choices=("crop", "ignore"), help="take each box (the default), or each whole image")
    group.add_argument("--photos", metavar="DIRECTORY", help="where a table's images are")
    group.add_argument("--sheet", metavar="NAME", help="the workbook's sheet")
    group.add_argument("--path-column", metavar="NAME", help="the table's column of paths, or several as A,B")


def _add_survey(command: ArgumentParser, source_help: str) -> None:
    command.add_argument("source", nargs="+", metavar="IMAGE|DIRECTORY|TABLE", help=source_help)
    command.add_argument("--per-leaf", action="store_true", help="give a line for each leaf on a scan or a sheet")
    formats = command.add_mutually_exclusive_group()
    for name, summary in ("json", "print a line of JSON for each image"), ("csv", "print a table"):
        formats.add_argument(f"--{name}", dest="output_format", action="store_const", const=name, help=summary)
    group = command.add_argument_group("with a TABLE")
    group.add_argument("--group-by", metavar="COLUMN,...", help="estimate incidence and mean severity for each group")
    group.add_argument("--cluster-by", metavar="COLUMN,...", help="a group's sampling unit (default: an image)")
    _add_table_options(group)


def _add_recipe(command: ArgumentParser) -> None:
    command.add_argument("--recipe", default="accurate", metavar="NAME|FILE", help=RECIPE_HELP)
    _add_pairs(command, "--set", "KEY=VALUE", "change a recipe key, such as max_error=0.05", default=[])


def _add_pairs(command: Any, flag: str, metavar: str, summary: str, action: str = "append", **keywords: Any) -> None:
    def parse_pair(text: str) -> tuple[str, str]:
        key, *value = re.split(r"(?<![<>])=", text, maxsplit=1)  # A key may be a grade such as <=5.
        if not value or not key.strip():
            raise ArgumentTypeError(f'expected {metavar}, not "{text}"')
        return key.strip(), value[0].strip()

    command.add_argument(flag, action=action, type=parse_pair, metavar=metavar, help=summary, **keywords)

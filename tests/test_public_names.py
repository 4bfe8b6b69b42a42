"""The names that the manual shows or that files store. Scripts and stored runs depend on them, so none is renamed.

Each list is a space-delimited string. A new public name must be added here and to the manual.
"""

import csv
import functools
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import keras
import msgspec
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import plantkeras
from plantkeras.cli import main
from plantkeras.sources.options import SourceOptions

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
MANUAL_CODE = "\n".join(re.findall(r"```.*?```|`[^`\n]+`", MANUAL, re.DOTALL))

FUNCTIONS = {
    "train": "source recipe out resume folds",
    "load": "model",
    "predict": "model photos per_leaf group_by cluster_by out photos_directory path_column sheet boxes",
    "measure": "source model per_leaf group_by cluster_by out photos path_column sheet boxes",
    "evaluate": "model source out",
    "audit": "source out",
    "prepare": "source out",
    "explain": "run photos method out",
    "export": "run format int8 advice out",
    "serve": "model host port advice",
    "suggest": "photos count out model recipe",
    "review": "source port out photos sheet path_column label_column task label_separator severity_column "
    "rename_grade keep_healthy boxes",
    "compare": "runs out",
    "search": "source recipe grid out",
    "recipes": "name",
}
SOURCE_OPTIONS = (
    "rename drop label_depth photos path_column label_column group_column sheet keep_class_ids "
    "task label_separator severity_column rename_grade keep_healthy boxes"
)
RESULT_ATTRIBUTES = {
    "run": "path config metrics classes recipe predict",
    "predictor": "classes predict stream segment_image",
    "prediction": "path label confidence status probabilities ood_score reason as_dict",
    "measurement": "path percent_diseased leaf_pixels lesion_count status method reason leaf_index box mask overlay",
    "evaluation": "metrics",
    "audit": "summary findings conflicts repeated_views unchecked as_dict",
    "prepared": "path",
    "explanations": "photos failed",
    "explanation": "file diagnosis",
    "export": "path size photos_per_second agreement",
    "search": "trials best",
    "analysis": "parameters multiply_adds neurons data_streams link_channels",
    "lin_schema": "parameters neurons data_streams link_channels time_complexity",
}
IMPORT_PATHS = {
    "plantkeras": "InputError TrainingError layers models",
    "plantkeras.heads.logit_head": "LogitHead",
    "plantkeras.models": "analyse lin_schema",
    "plantkeras.models.inputs": "single_view_input",
    "plantkeras.models.parts": "logits",
    "plantkeras.models.registry": "register",
    "plantkeras.segmentation": "cut_out",
    "plantkeras.sources": "get_sample_trial",
}
LAYER_CLASSES = (
    "Verdict Grey KernelMatrix DropConnectConv2D DropConnectDense LearnedELU LocalResponseNormalization BalancedStart"
)
UNDOCUMENTED_LAYER_CLASSES = "MomentPooling PeakPooling SquareRoot MaskVerdict"
BUILDERS = {
    "alexnet": "dropout units width",
    "alexnet_inception": "dropout width",
    "dinov2": "aspect_ratio pretrained blocks skew deviation_only focus",
    "googlenet": "aspect_ratio dropout width",
    "m_alexnet": "stream_dropout dropout units batch_norm global_pooling width",
    "m_googlenet": "stream_dropout dropout width",
    "mbcnn": "n plain dropconnect matrix_dropconnect balanced_start units width",
    "mobilenet_v3": "aspect_ratio pretrained",
    "mobilenet_v3_wide": "aspect_ratio pretrained",
    "mobilenet_dinov2_peaks": "aspect_ratio pretrained transformer_scale blocks focus",
    "mobilenet_dinov2": "aspect_ratio pretrained variant transformer_scale blocks skew",
    "resnet34": "aspect_ratio width",
    "vgg16": "pretrained dropout width",
    "vgg16_gap": "aspect_ratio pretrained blocks every_convolution root width",
}
RECIPE_NAMES = """accurate fast large apple field apple-paper mbcnn-ckm2 mbcnn-ckm3 plainnet-3 alexnet alexnet-inception
    googlenet resnet34 vgg16 m-alexnet-v1 m-alexnet-v2 m-alexnet-v3 m-googlenet-v1 m-googlenet-v2 m-googlenet-v3"""
RECIPE_KEYS = """model network image_size views pretrained init_from frozen augment balance seed val_share test_share
    max_error familiar_share litert tensorboard penalty copies epochs batch_size patience optimizer learning_rate
    momentum weight_decay schedule decay_rate decay_steps warmup_epochs clip_norm precision aspect_ratio mask_steps"""
RECIPE_VALUES = {
    "views": "colour grey segmented",
    "litert": "float32 int8-weights int8",
    "optimizer": "adam sgd",
    "schedule": "constant cosine step",
    "precision": "auto float32 mixed_bfloat16 mixed_float16",
}
SOURCE_FLAGS = " ".join(f"--{name.replace('_', '-')}" for name in SOURCE_OPTIONS.split())
COMMAND_FLAGS = {
    "train": f"--recipe --set --out --resume --folds --masks {SOURCE_FLAGS}",
    "evaluate": f"--masks --json --out {SOURCE_FLAGS}",
    "predict": "--per-leaf --json --csv --out --group-by --cluster-by --photos --path-column --sheet --boxes",
    "measure": "--model --per-leaf --json --csv --out --group-by --cluster-by --photos --path-column --sheet --boxes",
    "explain": "--method --out",
    "export": "--format --int8 --advice --out",
    "serve": "--host --port --advice",
    "audit": f"--masks --json --out {SOURCE_FLAGS}",
    "prepare": f"--out {SOURCE_FLAGS}",
    "suggest": "--count --model --recipe --out",
    "review": """--port --out --photos --sheet --path-column --label-column --task --label-separator --severity-column
        --rename-grade --keep-healthy --boxes""",
    "compare": "--out",
    "search": f"--recipe --set --grid --out {SOURCE_FLAGS}",
    "recipes": "",
}
OTHER_PROGRAMS_FLAGS = """--help --sets --peers --audit-only --size --rest_api_port --model_name --model_base_path
    --bind --directory --data-binary --counts --generated --runs --no-commands"""
ENVIRONMENT_VARIABLES = "PLANTKERAS_CACHE PLANTKERAS_PLANTVILLAGE PLANTKERAS_VERBOSE PLANTKERAS_TRUSTED_NETWORK"
RUN_FILES = """config.json split.csv group_ids.csv fingerprints.bin metrics.json costs.json history.csv predictions.csv
    model.keras saved_model model.tflite model.onnx report.html model_card.html charts label_issues.csv"""
OPTIONAL_RUN_FILES = "inherited.csv reviewed.csv filters.npy logs unfinished out_of_fold.csv masks.csv mask_scores.csv"
METRIC_KEYS = """count errors groups accuracy macro_f1 calibration_error statuses ok_accuracy wrong_and_ok classes
    confusion"""
JSON_KEYS = {
    "config": "format recipe data classes head records versions",
    "head": "solver penalty damping part_weights patch_fraction",
    "costs": "parameters litert_bytes training_seconds photos_per_second",
    "metrics": "test val skipped",
    "test": METRIC_KEYS,
    "class": "precision recall f1 count groups too_few",
    "statuses": "ok uncertain unfamiliar",
    "evaluation": f"{METRIC_KEYS} left_out unchecked skipped",
    "left_out": "learned_from unknown_label unusable",
    "prediction": "path label confidence status probabilities ood_score",
    "error": "path label confidence status probabilities reason",
    "audit": """count classes skipped duplicates repeated_views conflicts has_given_split leaks checks unchecked
        background_accuracy size_accuracy chance_accuracy background_shortcut size_shortcut""",
    "checks": "duplicates pixels capture_time file_name given_group",
    "check": "image_count set_count",
}
INTERVAL_KEYS = {
    "test": "accuracy macro_f1 ok_accuracy wrong_and_ok",
    "evaluation": "accuracy macro_f1 ok_accuracy wrong_and_ok",
    "class": "precision recall f1",
}
CSV_HEADERS = {
    "split.csv": "path,label,group,split,source,sha256,excluded",
    "group_ids.csv": "path,sha256,group_id",
    "predictions.csv": "path,label,predicted,confidence,status",
    "history.csv": "epoch,loss,accuracy",
    "photos.csv": "path,label,group,split,source,sha256,excluded",
    "trials.csv": "number,settings,val_accuracy,val_loss,failure",
}
SAVED_MODEL_SIGNATURES = {
    "serving_default": ("image_bytes", "label confidence probabilities status ood_score"),
    "pixels": ("photo", "label confidence probabilities status ood_score"),
    "classes": ("", "classes"),
    "class_names": ("unused", "classes"),
}


def to_set(*lists):
    return {name for names in lists for name in names.split()}


def assert_documented(*lists):
    pattern = r"(?<![\w-]){}(?![\w-])"
    assert not {name for name in to_set(*lists) if not re.search(pattern.format(re.escape(name)), MANUAL_CODE)}


def list_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]


def read_table_names(page, heading):
    """Return the code-formatted names in the first column of the tables under `heading` of a reference `page`."""
    section = (
        (ROOT / "docs" / "reference" / page).read_text(encoding="utf-8").split(f"\n{heading}\n")[1].partition("\n#")[0]
    )
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    return set(re.findall(r"`\[?([\w.-]+)", first_cells))


@pytest.fixture(scope="module")
def get_result(fast_run, leaves, tiny, tmp_path_factory):
    """A function from a key of `RESULT_ATTRIBUTES` to such a result, which is computed once."""
    directory, image = tmp_path_factory.mktemp("results"), leaves / "rust" / "rust-0.jpg"
    factories = {
        "run": lambda: fast_run,
        "predictor": lambda: plantkeras.load(fast_run),
        "prediction": lambda: plantkeras.predict(fast_run, image)[0],
        "measurement": lambda: plantkeras.measure(image)[0],
        "evaluation": lambda: plantkeras.evaluate(fast_run),
        "audit": lambda: plantkeras.audit(leaves),
        "prepared": lambda: plantkeras.prepare(leaves, out=directory / "records"),
        "explanations": lambda: plantkeras.explain(get_cached("search").best, image),
        "explanation": lambda: get_cached("explanations").photos[0],
        "export": lambda: plantkeras.export(fast_run, format="litert", out=directory / "model.tflite"),
        "search": lambda: plantkeras.search(leaves, "apple", grid={"penalty": [0.01]}, out=directory / "grid", **tiny),
        "analysis": lambda: plantkeras.models.analyse(plantkeras.models.vgg16_gap(2, image_size=32, width=1 / 16)),
        "lin_schema": lambda: plantkeras.models.lin_schema(2, plain=True),
    }
    get_cached = functools.cache(lambda name: factories[name]())
    return get_cached


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_has_documented_parameters(name):
    assert list_parameters(getattr(plantkeras, name)) == FUNCTIONS[name].split()
    (signature,) = re.findall(rf"^\| `{name}\((.*?)\)`", MANUAL, re.MULTILINE)
    assert re.findall(r"(?<![*\w])\w+", signature) == FUNCTIONS[name].split()


def test_source_options_are_keywords():
    assert set(list_parameters(SourceOptions)) == to_set(SOURCE_OPTIONS, "masks")


@pytest.mark.parametrize("name", RESULT_ATTRIBUTES)
def test_result_has_documented_attributes(get_result, name):
    assert not [attribute for attribute in RESULT_ATTRIBUTES[name].split() if not hasattr(get_result(name), attribute)]
    assert_documented(RESULT_ATTRIBUTES[name])


@pytest.mark.parametrize("module", IMPORT_PATHS)
def test_import_path_resolves(module):
    for name in IMPORT_PATHS[module].split():
        assert pkgutil.resolve_name(f"{module}:{name}")
    assert_documented(module, IMPORT_PATHS[module])


def test_layer_classes_are_registered_under_stored_names():
    for name in to_set(LAYER_CLASSES, UNDOCUMENTED_LAYER_CLASSES):
        assert getattr(plantkeras.layers, name) is keras.saving.get_registered_object(f"plantkeras>{name}")
    assert_documented(LAYER_CLASSES)


@pytest.mark.parametrize("name", BUILDERS)
def test_builder_has_documented_keywords(name):
    expected = to_set("num_classes image_size views", BUILDERS[name])
    assert set(list_parameters(getattr(plantkeras.models, name))) == expected
    table = MANUAL.split("| Builder | Keywords |")[1].partition("\n\n")[0]
    (row,) = re.findall(rf"`{name}`[^|]* \| (.*) \|", table)
    assert set(re.findall(r"\w+", row)) == to_set(BUILDERS[name])


def test_recipes_keep_their_names():
    assert set(plantkeras.recipes()) == to_set(RECIPE_NAMES)


def test_recipe_keys_match_code_and_manual():
    assert set(msgspec.structs.asdict(plantkeras.recipes("fast"))) == to_set(RECIPE_KEYS, "name description")
    assert read_table_names("recipes.md", "## Keys") <= to_set(RECIPE_KEYS)
    assert_documented(RECIPE_KEYS)


@pytest.mark.parametrize("key", RECIPE_VALUES)
def test_recipe_key_accepts_documented_values(key):
    for value in RECIPE_VALUES[key].split():
        msgspec.convert({"model": "alexnet", key: [value] if key == "views" else value}, plantkeras.recipes.Recipe)
    assert_documented(RECIPE_VALUES[key])


@pytest.mark.parametrize("command", COMMAND_FLAGS)
def test_command_has_documented_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    assert set(re.findall(r"--[\w-]+", usage)) == to_set(COMMAND_FLAGS[command])
    assert_documented(command, COMMAND_FLAGS[command])


def test_environment_variables_match_code_and_manual():
    code = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("plantkeras/**/*.py"))
    for text in code, MANUAL:
        assert set(re.findall(r"PLANTKERAS_\w+", text)) == to_set(ENVIRONMENT_VARIABLES)


def test_run_files_match_code_and_manual(fast_run):
    assert {path.name for path in fast_run.path.glob("[!.]*")} == to_set(RUN_FILES)
    known_paths = [value.name for _, value in inspect.getmembers(fast_run) if isinstance(value, Path)]
    assert to_set(OPTIONAL_RUN_FILES) <= set(known_paths)
    assert read_table_names("runs.md", "## The run directory") <= to_set(RUN_FILES, OPTIONAL_RUN_FILES)
    assert_documented(RUN_FILES, OPTIONAL_RUN_FILES)


def test_json_objects_have_documented_keys(fast_run, get_result):
    config, costs, metrics = (
        json.loads((fast_run.path / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "costs", "metrics")
    )
    audit, evaluation = get_result("audit").as_dict(), get_result("evaluation").metrics
    objects = {
        "config": config,
        "head": config["head"],
        "costs": costs,
        "metrics": metrics,
        "test": metrics["test"],
        "class": metrics["test"]["classes"]["rust"],
        "statuses": metrics["test"]["statuses"],
        "evaluation": evaluation,
        "left_out": evaluation["left_out"],
        "prediction": get_result("prediction").as_dict(),
        "error": fast_run.predict(b"not an image")[0].as_dict(),
        "audit": audit,
        "checks": audit["checks"],
        "check": audit["checks"]["duplicates"],
    }
    expected = {
        name: to_set(keys) | {f"{key}_interval" for key in INTERVAL_KEYS.get(name, "").split()}
        for name, keys in JSON_KEYS.items()
    }
    assert {name: set(keys) for name, keys in objects.items()} == expected
    assert_documented(*JSON_KEYS.values())


@pytest.mark.parametrize("name", CSV_HEADERS)
def test_csv_file_has_documented_header(get_result, name):
    if name == "trials.csv":
        directory = get_result("search").best.path.parent
    else:
        directory = get_result("prepared" if name == "photos.csv" else "run").path
    assert (directory / name).read_text(encoding="utf-8-sig").splitlines()[0] == CSV_HEADERS[name]
    assert_documented(name, CSV_HEADERS[name])


def test_predict_csv_has_documented_header(fast_run, leaves):
    command = [sys.executable, "-m", "plantkeras", "predict", fast_run, leaves / "rust" / "rust-0.jpg", "--csv"]
    header, _ = csv.reader(subprocess.check_output(command, text=True).splitlines())
    columns = "path,label,confidence,status,reason"
    assert header == [*columns.split(","), *(f"p({name})" for name in fast_run.classes)]
    assert_documented(columns)


def test_prepared_records_keep_their_file_names(get_result):
    names = {re.sub(r"-\w+", "-HASH", path.name) for path in get_result("prepared").path.glob("[!.]*")}
    assert names == {"records.json", "photos.csv", "photos-HASH.tfrecord", "photos-HASH.index"}


def test_litert_signature_has_documented_names(fast_run):
    signature = Interpreter(str(fast_run.path / "model.tflite")).get_signature_list()["serving_default"]
    assert signature["inputs"] == ["photo"]
    assert set(signature["outputs"]) == {"probabilities", "status", "metadata", "ood_score"}
    assert_documented(*signature["inputs"], *signature["outputs"])


def test_saved_model_signatures_have_documented_names(get_result):
    model = tf.saved_model.load(get_result("search").best.path / "saved_model")
    assert set(model.signatures) == set(SAVED_MODEL_SIGNATURES) == read_table_names("exports.md", "## SavedModel")
    for name, (inputs, outputs) in SAVED_MODEL_SIGNATURES.items():
        assert set(model.signatures[name].structured_input_signature[1]) == to_set(inputs)
        assert set(model.signatures[name].structured_outputs) == to_set(outputs)
        assert_documented(inputs, outputs)


def test_manual_shows_only_listed_functions():
    modules = "segmentation sources inputs parts registry heads logit_head diseased"
    listed = to_set(*FUNCTIONS, *BUILDERS, *IMPORT_PATHS.values(), LAYER_CLASSES, modules)
    dotted_paths = re.findall(r"\bplantkeras((?:\.\w+)+)", MANUAL_CODE) + re.findall(r"\bmodels(\.\w+)\(", MANUAL_CODE)
    assert set(re.findall(r"\w+", " ".join(dotted_paths))) - listed == {"load_model"}  # keras.models.load_model
    assert read_table_names("commands.md", "## Python") == set(FUNCTIONS)


def test_manual_shows_only_listed_commands_and_flags():
    assert set(re.findall(r"(?:^|`)plantkeras ([a-z]\w*)", MANUAL_CODE, re.MULTILINE)) == set(COMMAND_FLAGS)
    assert set(re.findall(r"--\w[\w-]*", MANUAL_CODE)) <= to_set(*COMMAND_FLAGS.values(), OTHER_PROGRAMS_FLAGS)


def test_manual_shows_only_listed_keys():
    set_keys = re.findall(r"--(?:set|grid) (?:network\.)?([a-z_]+)=", MANUAL_CODE)
    assert set(set_keys) <= to_set(RECIPE_KEYS, *BUILDERS.values())
    assert read_table_names("runs.md", "## Metrics") == to_set(METRIC_KEYS, "sources severity segmentation")
    assert read_table_names("groups.md", "## The audit") == to_set(JSON_KEYS["audit"], "label_sets grades masks")

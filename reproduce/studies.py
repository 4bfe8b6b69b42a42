"""Each paper's experiments, published results and claims, with the settings of each scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

type Settings = dict[str, Any]

SCALES = {
    "reduced": "small images, narrow networks and few epochs",
    "medium": "128 pixels, full width, and up to 40 epochs",
    "full": "the recipes' defaults",
    "paper": "the papers' own settings, where they give them",
}
REDUCED_NETWORK = {"image_size": 67, "network.width": 0.25}
MEDIUM_NETWORK = {"image_size": 128}
PUBLISHED_M_ALEXNET = {
    "batch_size": 128,
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "batch_norm": False,
    "global_pooling": False,
    "stream_dropout": 0.1,
    "dropout": 0.3,
}
PRETRAINING_NAME = "pretraining"


class Experiment(NamedTuple):
    """One row of a study's table, which is trained once for each fold and seed.

    Attributes:
        published_value: The paper's value of the study's metric, if it gives one.
        per_image_split: Whether images of one leaf may be in different splits.
        is_pretrained: Whether `init_from` is the run of the study's `pretraining`.
    """

    name: str
    recipe: str
    settings: Settings
    published_value: float | None = None
    per_image_split: bool = False
    is_pretrained: bool = False

    @property
    def train_arguments(self) -> list[str]:
        """The options of `plantkeras train`."""
        pairs = [f"{key}={_format_value(value)}" for key, value in self.settings.items()]
        return ["--recipe", self.recipe, *(argument for pair in pairs for argument in ("--set", pair))]


def _format_value(value: Any) -> str:
    return str(value).lower().replace(" ", "") if isinstance(value, bool | list) else str(value)


class Claim(NamedTuple):
    """The names of two experiments, of which a paper says that the first is better."""

    better: str
    worse: str

    def __str__(self) -> str:
        return f"{self.better} beats {self.worse}"


class Study(NamedTuple):
    """One paper's comparison.

    Attributes:
        source_variable: The make variable that names the source.
        metric: The key in metrics.json that the paper reports.
        compares_time: Whether the paper compares training times.
        pretraining: The run on `PRETRAINING` that pretrained experiments start from.
    """

    title: str
    source_variable: str
    metric: str
    experiments: list[Experiment]
    claims: list[Claim]
    compares_time: bool = False
    pretraining: Experiment | None = None


def build_yan_study(scale: str) -> Study:
    fine_tuned = {"reduced": {"image_size": 64, "epochs": 3}, "medium": MEDIUM_NETWORK}.get(scale, {})
    unaugmented = fine_tuned | {"augment": "none"}
    # An epoch has one of an image's ten augmented variants, so ten times the epochs equal the tenfold data set.
    # The smaller scales keep the epochs, which separates the effect of augmentation from that of more steps.
    tenfold = fine_tuned or {"epochs": 100}
    by_scale: dict[str, Settings] = {
        "reduced": REDUCED_NETWORK | {"epochs": 10, "learning_rate": 5e-4},
        "medium": MEDIUM_NETWORK | {"epochs": 15},
    }
    baseline = {"augment": "none"} | by_scale.get(scale, {})
    published = {
        "alexnet": 0.9311,
        "vgg16": 0.9311,
        "resnet34": 0.9573,
        "alexnet-inception": 0.9705,
        "googlenet": 0.977,
    }
    experiments = [
        Experiment("adam", "apple-paper", unaugmented, 0.9901),
        Experiment("sgd", "apple-paper", unaugmented | {"optimizer": "sgd"}, 0.9803),
        Experiment("tenfold", "apple-paper", tenfold, 0.9934),
        *(Experiment(name, name, baseline, accuracy) for name, accuracy in published.items()),
    ]
    claims = [Claim("tenfold", "adam"), *(Claim("adam", other) for other in ("sgd", *published))]
    title = "Yan et al. 2020: VGG16 transfer, on apple leaves"
    return Study(title, "APPLE", "accuracy", experiments, claims, compares_time=True)


def build_lin_study(scale: str) -> Study:
    optimizer = {"optimizer": "sgd", "momentum": 0.99, "learning_rate": 0.01, "schedule": "step", "warmup_epochs": 0}
    by_scale: dict[str, Settings] = {
        "reduced": REDUCED_NETWORK | {"epochs": 30, "learning_rate": 7e-4},
        "medium": MEDIUM_NETWORK | {"epochs": 40},
        "full": {"image_size": 256, "epochs": 100},
        "paper": {"image_size": 256, "epochs": 100, "batch_size": 50, "weight_decay": 2e-5, "balance": False}
        | optimizer,
    }
    settings = by_scale[scale] | {"augment": "lin"}
    published = {"mbcnn-ckm3": 0.965, "mbcnn-ckm2": 0.9132, "plainnet-3": None, "alexnet": 0.8312, "vgg16": 0.8854}
    best, *others = published
    baselines, matrix = ("alexnet", "vgg16"), {"matrix_dropconnect": True} if scale == "paper" else {}
    experiments = [
        *(
            Experiment(name, name, settings | ({} if name in baselines else matrix), published[name])
            for name in published
        ),
        Experiment(f"{best}-unaugmented", best, settings | matrix | {"augment": "none"}),
        Experiment(f"{best}-pretrained", best, settings | matrix, is_pretrained=True),
    ]
    claims = [Claim(best, other) for other in others]
    claims += [Claim("mbcnn-ckm2", name) for name in baselines]
    claims += [Claim(best, f"{best}-unaugmented"), Claim(f"{best}-pretrained", best)]
    title = "Lin et al. 2019: M-bCNN, on wheat leaves"
    pretraining = Experiment(PRETRAINING_NAME, best, by_scale[scale] | matrix)
    return Study(title, "WHEAT", "accuracy", experiments, claims, pretraining=pretraining)


def build_lin_coffee_study(scale: str) -> Study:
    return build_lin_study(scale)._replace(title="Lin et al. 2019: M-bCNN, on coffee leaves", source_variable="COFFEE")


def build_abade_study(scale: str) -> Study:
    published = {"alexnet": (0.9873, 0.9959, 0.9920, 0.9923), "googlenet": (0.9940, 0.9955, 0.9938, 0.9941)}
    experiments, claims = [], []
    for network, (single_input_f1, *version_f1s) in published.items():
        paper = {"schedule": "constant", "warmup_epochs": 0, "clip_norm": 0, "augment": "none"}
        paper |= PUBLISHED_M_ALEXNET if network == "alexnet" else {}
        by_scale: dict[str, Settings] = {
            "reduced": REDUCED_NETWORK | {"epochs": 10},
            "medium": MEDIUM_NETWORK | {"epochs": 15},
            "full": {},
            "paper": paper,
        }
        settings = by_scale[scale]
        baseline, control = f"{network}-single", f"{network}-colour-twice"
        experiments.append(Experiment(baseline, f"m-{network}-v1", settings | {"views": "colour"}, single_input_f1))
        for version, f1 in enumerate(version_f1s, 1):
            experiments.append(Experiment(f"{network}-v{version}", f"m-{network}-v{version}", settings, f1))
            if f1 > single_input_f1:
                claims.append(Claim(experiments[-1].name, baseline))
        experiments.append(Experiment(control, f"m-{network}-v1", settings | {"views": "colour,colour"}))
        claims.append(Claim(f"{network}-v1", control))
    return Study("Abade et al. 2019: two-input networks, on apple leaves", "APPLE", "macro_f1", experiments, claims)


def build_abade38_study(scale: str) -> Study:
    title = "Abade et al. 2019: two-input networks, on all crops"
    return build_abade_study(scale)._replace(title=title, source_variable="ALL_CROPS")


def build_split_study(scale: str) -> Study:
    by_scale: dict[str, Settings] = {
        "reduced": REDUCED_NETWORK | {"epochs": 20, "learning_rate": 5e-4},
        "medium": MEDIUM_NETWORK | {"epochs": 15},
    }
    settings = {"augment": "none"} | by_scale.get(scale, {})
    experiments = [
        Experiment("by-leaf", "alexnet", settings),
        Experiment("by-photo", "alexnet", settings, per_image_split=True),
    ]
    claims = [Claim("by-photo", "by-leaf")]
    return Study("Splitting by image or by leaf, on apple", "APPLE", "accuracy", experiments, claims)


STUDIES: dict[str, Callable[[str], Study]] = {
    "yan": build_yan_study,
    "lin": build_lin_study,
    "lin-coffee": build_lin_coffee_study,
    "abade": build_abade_study,
    "abade38": build_abade38_study,
    "split": build_split_study,
}
"""The function from a key of `SCALES` to each study."""

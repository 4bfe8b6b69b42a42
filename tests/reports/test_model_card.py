import inspect
import re
from datetime import date, timedelta

from plantkeras.models.pretrained import REVISIONS
from plantkeras.models.registry import REGISTRY
from plantkeras.reports.model_card import WEIGHTS_BY_MODEL, list_pretrained_weights
from plantkeras.reports.text import format_interval


def test_model_card_describes_the_run(fast_run):
    card, test_metrics = fast_run.model_card_file.read_text(encoding="utf-8"), fast_run.metrics["test"]
    assert date.today() - date.fromisoformat(re.search(r"\d{4}-\d\d-\d\d", card)[0]) <= timedelta(days=1)
    assert all(f'<th scope="row">{name}' in card for name in [*fast_run.classes, "sample"])
    assert format_interval(test_metrics["accuracy_interval"]) in card
    assert format_interval(test_metrics["classes"]["rust"]["recall_interval"]) in card
    assert "sets of duplicates" in card
    assert "timm/mobilenetv3_large_100.ra_in1k, under the Apache 2.0 license" in card


def test_every_pretrained_model_has_a_license():
    names = {name for name, spec in REGISTRY.items() if "pretrained" in inspect.signature(spec.builder).parameters}
    assert set(WEIGHTS_BY_MODEL) == names
    weights = [each for name in names for size in ("small", "base") for each in list_pretrained_weights(name, size)]
    assert {each.repository for each in weights} == set(REVISIONS)

import pytest

from plantkeras.predictions import Prediction
from plantkeras.reports.explanations import Explanation, Explanations


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"label": "mild", "severity": "mild"}, "the lowest grade is predicted"),
        ({"label": "none", "labels": []}, "no symptom is predicted"),
    ],
)
def test_image_without_map_states_what_was_predicted(fields, expected):
    prediction = Prediction(path="leaf.jpg", status="ok", confidence=0.9, **fields)
    results = Explanations("gradcam", [Explanation(prediction, previews=("image",))])
    assert f"(no map: {expected})" in str(results.photos[0])
    assert f"No map: {expected}." in results._repr_html_()

import numpy as np
import pytest

from plantkeras.predictions import Prediction
from plantkeras.training.active_learning import selection
from plantkeras.training.active_learning.selection import compute_uncertainty, select_images

CLUSTER_SIZE = 20


@pytest.fixture
def embeddings():
    """Six clusters of `CLUSTER_SIZE` consecutive rows, then four isolated rows."""
    rng = np.random.default_rng(0)
    centers = np.repeat(rng.normal(size=(6, 200)), CLUSTER_SIZE, axis=0)
    rows = [centers + 0.3 * rng.normal(size=centers.shape), 3 * rng.normal(size=(4, 200))]
    return np.concatenate(rows, dtype=np.float32)


def list_clusters(rows):
    return sorted(row // CLUSTER_SIZE for row in rows)


def test_selection_covers_each_cluster_before_any_outlier(embeddings):
    original = embeddings.copy()
    assert list_clusters(select_images(embeddings, 6)) == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(embeddings, original)


def test_selection_avoids_labeled_clusters(embeddings):
    assert list_clusters(select_images(embeddings, 4, labeled=[0, 2 * CLUSTER_SIZE])) == [1, 3, 4, 5]


@pytest.mark.parametrize(("is_multilabel", "uncertain"), [(False, [0.5, 0.5, 0]), (True, [1, 0.5, 0])])
@pytest.mark.parametrize("cluster", [1, 4])
def test_selection_begins_where_the_model_is_uncertain(embeddings, cluster, is_multilabel, uncertain):
    probabilities = np.tile(np.float32([1, is_multilabel, 0]), (len(embeddings), 1))
    probabilities[cluster * CLUSTER_SIZE : (cluster + 1) * CLUSTER_SIZE] = uncertain
    labels = ["a"] if is_multilabel else None
    predictions = [
        Prediction(status="ok", probabilities=dict(zip("abc", row, strict=True)), labels=labels)
        for row in probabilities
    ]
    rows = select_images(embeddings, 1, uncertainties=list(map(compute_uncertainty, predictions)))
    assert list_clusters(rows) == [cluster]


def test_selection_has_one_row_of_each_unlabeled_group(embeddings):
    groups = np.arange(len(embeddings)) % 5
    assert sorted(groups[select_images(embeddings, 10, groups=groups, labeled=[3])]) == [0, 1, 2, 4]


@pytest.mark.parametrize("row_count", [1, 3])
def test_identical_embeddings_are_selected_once_each(row_count):
    assert sorted(select_images(np.ones((row_count, 8), np.float32), 5)) == list(range(row_count))


def test_each_row_most_reduces_the_explicit_posterior_variance(embeddings):
    def compute_total_variance(rows):
        system = kernel[np.ix_(rows, rows)] + selection.NOISE_VARIANCE * np.eye(len(rows))
        return weights @ (kernel.diagonal() - (kernel[rows] * np.linalg.solve(system, kernel[rows])).sum(axis=0))

    kernel, uncertainties, rows = selection._compute_kernel(embeddings, ()), np.linspace(0, 1, len(embeddings)), [0, 50]
    weights = selection.UNADAPTED_BASE_WEIGHT + uncertainties
    selected = select_images(embeddings, 8, uncertainties=uncertainties.tolist(), labeled=rows)
    for _ in selected:
        candidates = set(range(len(embeddings))) - set(rows)
        rows.append(min(candidates, key=lambda row: compute_total_variance([*rows, row])))
    assert len(selected) == 8 and selected == rows[2:]

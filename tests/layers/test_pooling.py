import keras
import numpy as np
import pytest
from scipy import linalg, stats

from plantkeras.layers import CorrelationPooling, MomentPooling, PeakPooling, SignedSquareRoot, SquareRoot, Verdict

TOKENS = np.random.default_rng(0).normal(size=(2, 10, 4)).astype("float32")
FEATURE_MAP = TOKENS.reshape(2, 2, 5, 4)


@pytest.mark.parametrize(
    ("layer", "x", "expected"),
    [
        (MomentPooling(), FEATURE_MAP, [TOKENS.mean(axis=1), TOKENS.std(axis=1)]),
        (MomentPooling(class_token=True), TOKENS, [TOKENS[:, 0], TOKENS[:, 1:].mean(1), TOKENS[:, 1:].std(1)]),
        (MomentPooling(class_token=True, deviation_only=True), TOKENS, [TOKENS[:, 1:].std(axis=1)]),
        (MomentPooling(skew=True, deviation_only=True), TOKENS, [TOKENS.std(1), TOKENS.std(1) * stats.skew(TOKENS, 1)]),
        (
            MomentPooling(skew=True),
            FEATURE_MAP,
            [TOKENS.mean(1), TOKENS.std(1), stats.moment(TOKENS, 3, 1) / TOKENS.var(1)],
        ),
        (PeakPooling(3), TOKENS, [TOKENS[:, 1:].max(1).clip(0)]),
        (PeakPooling(3, focus=1 / 3), np.float32([[[9], [4], [0], [0], [0], [1], [0], [0], [0], [0]]]), [[[4 / np.e]]]),
        (SquareRoot(), np.float32([[4, 9]]), [np.float32([[2, 3]])]),
    ],
)
def test_deserialized_pooling_matches_numpy(layer, x, expected):
    restored = keras.layers.deserialize(keras.layers.serialize(layer))
    np.testing.assert_allclose(restored(x), np.hstack(expected), atol=1e-5)
    assert restored.compute_output_shape(x.shape) == np.hstack(expected).shape


def test_focus_weights_center_most():
    corner, center = np.zeros((2, 1, 5, 5, 1), "float32")
    corner[0, 0, 0], center[0, 2, 2] = 1, 1
    means = [float(MomentPooling(focus=0.2)(x)[0, 0]) for x in (corner, center, np.ones_like(corner))]
    assert means[1] / means[0] == pytest.approx(np.exp(4), rel=1e-3)
    assert means[2] == pytest.approx(1)


def test_focus_weights_patches_like_feature_map():
    restored = keras.layers.deserialize(keras.layers.serialize(MomentPooling(focus=0.2, columns=5)))
    np.testing.assert_allclose(restored(TOKENS), MomentPooling(focus=0.2)(FEATURE_MAP), atol=1e-6)
    center_column = np.zeros((1, 2, 5, 1), "float32")
    center_column[:, :, 2] = 1
    assert float(MomentPooling(focus=0.2)(center_column)[0, 0]) == pytest.approx(0.4026, abs=1e-3)


def test_uncalibrated_verdict_is_softmax_with_status_ok():
    outputs = Verdict(["a", "b"])([TOKENS[:, 0], np.log(np.float32([[1, 3], [1, 1]]))])
    np.testing.assert_allclose(outputs["probabilities"], [[0.25, 0.75], [0.5, 0.5]], atol=1e-6)
    np.testing.assert_array_equal(outputs["status"], [0, 0])


def test_signed_square_root_keeps_sign_and_has_bounded_slope():
    outputs = keras.ops.convert_to_numpy(SignedSquareRoot()(np.float32([[-4, 9, 0, 1e-6]])))
    np.testing.assert_allclose(outputs, [[-2, 3, 0, 1e-5]], rtol=1e-4)


def test_correlation_pooling_matches_matrix_square_root():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(30, 4)) @ (np.eye(4) + 0.2) * [1, 10, 100, 5] + 7).astype("float32")
    outputs = keras.ops.convert_to_numpy(CorrelationPooling()(x.reshape(1, 5, 6, 4)))
    np.testing.assert_allclose(outputs[0], linalg.sqrtm(np.corrcoef(x.T))[np.triu_indices(4)], atol=0.02)


def test_correlation_pooling_of_constant_map_is_zero():
    assert not keras.ops.convert_to_numpy(CorrelationPooling()(np.ones((1, 3, 3, 4), "float32"))).any()


def test_ood_score_reads_leading_columns_and_exceeds_one_when_unfamiliar():
    verdict = Verdict(["a", "b"], dimension=2)
    verdict.build([(None, 3), (None, 2)])
    verdict.max_distance.assign(2)
    outputs = verdict([np.float32([[1, 1, 99], [4, 0, 0]]), np.zeros((2, 2), "float32")])
    np.testing.assert_allclose(keras.ops.convert_to_numpy(outputs["ood_score"]), [0.5, 4])
    assert keras.ops.convert_to_numpy(outputs["status"]).tolist() == [0, 2]

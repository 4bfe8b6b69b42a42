from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from plantkeras.evaluation.significance import adjust_holm, compute_sign_flip_p_value
from plantkeras.heads.labels.significance import compare_all_pairs
from tests.synthetic_predictions import make_predictions


def test_sign_flip_equals_mcnemar_for_singleton_groups():
    assert compute_sign_flip_p_value(np.repeat([1, -1, 0], [40, 22, 500])) == pytest.approx(binomtest(40, 62).pvalue)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=8))
def test_sign_flip_matches_brute_force(gains):
    totals = np.array(list(product([1, -1], repeat=len(gains)))) @ gains
    assert compute_sign_flip_p_value(np.array(gains)) == pytest.approx(np.mean(abs(totals) >= abs(sum(gains))))


def test_adjust_holm_preserves_order():
    assert adjust_holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("order", [("good", "bad"), ("bad", "good")])
def test_compare_all_pairs_merges_groups_of_both_runs(order):
    hashes = list(map(str, range(20)))
    runs = {
        "good": make_predictions("ab", [0] * 20, [0] * 20, sha256=hashes),
        "bad": make_predictions("ab", [0] * 20, [1] * 20, sha256=hashes, group=["x"] * 10 + ["y"] * 10),
    }
    (pair,) = compare_all_pairs({name: runs[name] for name in order})
    assert (pair.better, pair.only_better, pair.only_worse, pair.p_value) == ("good", 20, 0, 0.5)

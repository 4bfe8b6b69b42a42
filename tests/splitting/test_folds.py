import numpy as np

from plantkeras.splitting.folds import create_calibration_folds


def test_folds_hold_out_each_group_once():
    labels, groups = np.arange(120) // 40, [str(index // 4) for index in range(120)]
    folds = create_calibration_folds(labels, groups, seed=0)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(120))
    for train, held_out in folds:
        assert not set(train // 4) & set(held_out // 4)


def test_folds_never_hold_out_class_with_one_group():
    labels, groups = np.array([0] * 10 + [1] * 10 + [2] * 3), [*map(str, range(20)), "x", "x", "x"]
    assert all((labels[fold.held_out] != 2).all() for fold in create_calibration_folds(labels, groups, seed=0))


def test_one_class_is_cross_validated():
    folds = create_calibration_folds(np.zeros(4, int), list("aabb"), seed=0)
    assert sorted(fold.held_out.tolist() for fold in folds) == [[0, 1], [2, 3]]

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from fastml import metrics
from tests.reference.scores import NAMES, assert_same


@pytest.mark.parametrize("seed", range(30))
def test_curves_and_areas_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    n_rows = random.integers(1, 60)
    y = random.integers(0, 2, n_rows)
    scores = (random.normal(size=n_rows) * [1, 3, 100][seed % 3]).round().astype([float, "f4", int, "i2"][seed % 4])
    options = {"sample_weight": random.integers(1, 4, n_rows) / 4} if seed % 2 else {}
    for drop in (False, True):
        assert_same("roc_curve", y, scores, drop_intermediate=drop, **options)
        assert_same("precision_recall_curve", NAMES[y], scores, pos_label="ant", drop_intermediate=drop, **options)
    assert_same("roc_auc_score", NAMES[y], scores, max_fpr=[None, 0.3, 1][seed % 3], **options)
    assert_same("average_precision_score", 2 * y - 1, scores, **options)


@pytest.mark.parametrize("weighted", [False, True])
def test_averages_match_scikit_learn(weighted, rng):
    y, scores = rng.integers(0, 4, 90), softmax(rng.integers(0, 3, (90, 4)), axis=1)
    options = {"sample_weight": rng.random(90)} if weighted else {}
    several = np.eye(4, dtype=int)[y] | np.eye(4, dtype=int)[rng.integers(0, 4, 90)]
    for average in (None, "micro", "macro", "weighted"):
        assert_same("roc_auc_score", NAMES[y], pd.DataFrame(scores), multi_class="ovr", average=average, **options)
        assert_same("average_precision_score", y, scores, average=average, **options)
    for average in (None, "micro", "macro", "weighted", "samples"):
        assert_same(
            "roc_auc_score", several[:20], scores[:20], average=average, **{k: v[:20] for k, v in options.items()}
        )
    for average in ("macro", "weighted"):
        assert_same("roc_auc_score", y, scores, multi_class="ovo", average=average)
        assert_same("roc_auc_score", y[y > 0], scores[y > 0], multi_class="ovo", average=average, labels=[0, 1, 2, 3])


def test_weights_in_one_against_one_repeat_rows(rng):
    y, scores, repeats = rng.integers(0, 3, 50), rng.dirichlet([1, 1, 1], 50), rng.integers(0, 4, 50)
    options = {"multi_class": "ovo", "average": "weighted"}
    expected = metrics.roc_auc_score(y.repeat(repeats), scores.repeat(repeats, axis=0), **options)
    assert metrics.roc_auc_score(y, scores, sample_weight=repeats, **options) == pytest.approx(expected)


@pytest.mark.parametrize("distinct", [1, 3, 1000, 10**9])
def test_many_rows_give_the_rank_sum(distinct, rng):
    y = rng.random(140_000) < 0.2
    scores = np.floor((rng.random(len(y)) + 0.1 * y) / 1.1 * distinct)
    expected = stats.mannwhitneyu(scores[y], scores[~y]).statistic / y.sum() / (~y).sum()
    assert metrics.roc_auc_score(y, scores) == pytest.approx(expected, rel=1e-14)
    weights = rng.random(len(y))
    area = metrics.roc_auc_score(y, scores, sample_weight=weights)
    assert metrics.auc(*metrics.roc_curve(y, scores, sample_weight=weights)[:2]) == pytest.approx(area, rel=1e-11)
    assert_same("average_precision_score", y, scores, sample_weight=weights.round(1) * 10)
    with threadpool_limits(1):
        assert metrics.roc_auc_score(y, scores, sample_weight=weights) == area


def test_ties_are_exact():
    assert metrics.roc_auc_score([0, 1], [0.5, 0.5]) == 0.5
    assert metrics.roc_auc_score([0, 1], [0.0, -0.0]) == 0.5
    assert metrics.roc_auc_score([0, 1], [1, 1 + 2e-16]) == 1
    assert metrics.roc_auc_score([0, 1], [2**60, 2**60 + 1]) == 1


def test_rows_of_no_weight_add_no_threshold():
    curve = metrics.roc_curve([0, 1, 1], [1, 2, 3], sample_weight=[1, 1, 0])
    assert_allclose(curve, metrics.roc_curve([0, 1], [1, 2]))


def test_auc_by_trapezoids():
    assert metrics.auc([0, 1, 3], [1, 1, 0]) == metrics.auc([3, 1, 0], [0, 1, 1]) == 2
    with pytest.raises(ValueError, match="neither increasing nor decreasing"):
        metrics.auc([0, 2, 1], [1, 1, 1])


@pytest.mark.parametrize(
    ("name", "y", "scores", "options", "message"),
    [
        ("roc_auc_score", [0, 1], [0.1, np.nan], {}, "y_score contains NaN"),
        ("roc_auc_score", [0, 1], [0.1, -np.inf], {}, "y_score contains infinity"),
        ("roc_auc_score", [0, 1], ["a", "b"], {}, "y_score must hold numbers"),
        ("roc_auc_score", [0, 1], np.eye(2), {}, r"predict_proba\(X\)\[:, 1\]"),
        ("roc_auc_score", [0.2, 0.7], [0, 1], {}, "y_true holds numbers with fractions"),
        ("roc_auc_score", [0, 1, 2], np.eye(3), {}, "multi_class must be"),
        ("roc_auc_score", [0, 1, 2], np.ones((3, 3)), {"multi_class": "ovr"}, "sum up to 1"),
        ("roc_auc_score", [0, 1, 1], np.eye(3), {"multi_class": "ovr"}, "list them all in `labels`"),
        ("roc_auc_score", [0, 1, 2], np.eye(3), {"multi_class": "ovr", "labels": [2, 1, 0]}, "must be ordered"),
        ("roc_curve", ["n", "y"], [0, 1], {}, "pos_label is not specified"),
        ("roc_curve", ["n", "y"], [0, 1], {"pos_label": "Y"}, "not a valid label"),
        ("average_precision_score", [0, 1, 2], [0, 1, 2], {}, "a column for each class"),
    ],
)
def test_bad_input_is_named(name, y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(y, scores, **options)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning
from threadpoolctl import threadpool_limits

from fastml import metrics
from fastml.linear_model import LogisticRegression
from tests.reference.scores import NAMES, assert_same

LABEL_TYPES = {
    "int64": lambda codes: codes,
    "int8": lambda codes: (codes * 60 - 120).astype(np.int8),
    "far apart": lambda codes: codes * 10**9,
    "beyond float64": lambda codes: codes + 2**60,
    "floats": lambda codes: codes.astype(np.float32) + 100,
    "strided": lambda codes: np.repeat(codes, 2)[::2],
    "strings": NAMES.take,
    "objects": NAMES.astype(object).take,
    "list": lambda codes: NAMES[codes].tolist(),
    "pandas": lambda codes: pd.Series(NAMES[codes], dtype="category"),
    "nullable": lambda codes: pd.Series(codes, dtype="Float32"),
    "polars": lambda codes: pl.Series(NAMES[codes]),
    "column": lambda codes: codes[:, None],
}


@pytest.mark.parametrize("kind", LABEL_TYPES)
def test_any_label_type(kind, rng):
    true, predicted = (LABEL_TYPES[kind](rng.integers(low, low + 4, 1000)) for low in (0, 1))
    for name in ("confusion_matrix", "accuracy_score", "balanced_accuracy_score", "classification_report"):
        assert_same(name, true, predicted)
    assert_same("precision_recall_fscore_support", true, predicted, sample_weight=rng.random(1000))
    assert_same("confusion_matrix", true[:20], predicted[:20])


def test_signed_and_unsigned_labels_stay_exact():
    assert metrics.accuracy_score(np.int64([2**60 + 1, 1]), np.uint64([2**60, 1])) == 0.5


def test_thousands_of_distinct_strings(rng):
    true, predicted = rng.integers(0, 3000, (2, 5000)).astype(str)
    assert_same("recall_score", true, np.where(true < "5", true, predicted), average=None, zero_division=0)


@pytest.mark.parametrize("seed", range(25))
def test_random_options_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    n_rows, n_classes = random.integers(1, 40), random.integers(2, 6)
    true, predicted = random.integers(0, n_classes, (2, n_rows))
    options = {"sample_weight": random.random(n_rows) + 0.1} if seed % 2 else {}
    assert_same("accuracy_score", true, predicted, normalize=seed % 3 > 0, **options)
    if seed % 3 == 0:
        options["labels"] = [*random.permutation([k for k in range(7) if k != true[0]])[:3], true[0]]
    assert_same("confusion_matrix", true, predicted, normalize=[None, "true", "pred", "all"][seed % 4], **options)
    options["zero_division"] = ["warn", 0, 1, np.nan, "warn"][seed % 5]
    beta = [1, 0.5, 0, np.inf, 2, 3][seed % 6]
    for average in (None, "micro", "macro", "weighted"):
        assert_same("precision_recall_fscore_support", true, predicted, beta=beta, average=average, **options)
    for name in ("precision_score", "recall_score", "f1_score"):
        assert_same(name, true > 0, predicted > 0, pos_label=seed % 2, **options)
    assert_same("fbeta_score", true, predicted, beta=beta, average="macro", **options | {"zero_division": 1})


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_multilabel(form, average, rng):
    true, predicted = (form((rng.random((30, 4)) < 0.4).astype(int)) for _ in range(2))
    for options in ({}, {"sample_weight": rng.random(30), "labels": [3, 0]}):
        assert_same("precision_recall_fscore_support", true, predicted, average=average, **options)
    assert_same("accuracy_score", true, predicted, sample_weight=rng.random(30))
    assert_same("classification_report", true, predicted, digits=4, target_names=NAMES[:4])


def test_report_as_a_dict(rng):
    true, predicted = rng.integers(0, 3, (2, 50))
    for options in ({}, {"labels": [2, 0], "sample_weight": rng.random(50)}):
        ours, theirs = (
            m.classification_report(true, predicted, output_dict=True, **options) for m in (metrics, reference)
        )
        assert list(ours) == list(theirs)
        assert all(ours[name] == pytest.approx(line) for name, line in theirs.items())


def test_true_and_false_positive_rates(rng):
    true, predicted = rng.integers(0, 4, (2, 80))
    weights = rng.random(80)
    (tn, fp), (fn, tp) = reference.multilabel_confusion_matrix(true, predicted, sample_weight=weights).transpose(
        1, 2, 0
    )
    options = {"sample_weight": weights}
    assert_allclose(metrics.true_positive_rate(true, predicted, average=None, **options), tp / (tp + fn))
    assert_allclose(metrics.false_positive_rate(true, predicted, average=None, **options), fp / (fp + tn))
    assert_allclose(
        metrics.false_positive_rate(true, predicted, average="micro", **options), fp.sum() / (fp + tn).sum()
    )
    assert metrics.false_positive_rate(["n", "n", "y"], ["n", "y", "y"], pos_label="y") == 0.5
    with pytest.warns(UndefinedMetricWarning, match="no negative samples"):
        assert metrics.false_positive_rate([1, 1], [1, 0]) == 0


@pytest.mark.native
@pytest.mark.parametrize("n_classes", [2, 40, 3000])
def test_many_rows_on_any_number_of_threads(n_classes, rng):
    true, predicted = rng.integers(0, n_classes, (2, 70_001))
    true[-1], weights = n_classes + 20, rng.random(70_001)
    hits = np.bincount(true, weights * (true == predicted))
    expected = (hits / np.maximum(np.bincount(true, weights), 1e-300))[np.unique(true)]
    recalls = metrics.recall_score(true, predicted, average=None, sample_weight=weights, labels=np.unique(true))
    assert_allclose(recalls, expected)
    with threadpool_limits(1):
        alone = metrics.recall_score(true, predicted, average=None, sample_weight=weights, labels=np.unique(true))
    assert_array_equal(alone, recalls)
    assert metrics.confusion_matrix(true, predicted, labels=[1, 0])[0, 1] == np.sum((true == 1) & (predicted == 0))


def test_rows_of_no_weight_are_as_good_as_dropped():
    true, predicted, weights = [0, 1, 1, 2], [0, 1, 0, 2], [1, 1, 1, 0]
    assert metrics.f1_score(true, predicted, sample_weight=weights) == metrics.f1_score(true[:3], predicted[:3])
    matrix = metrics.confusion_matrix(true, predicted, sample_weight=weights)
    assert (matrix.tolist(), matrix.dtype) == ([[1, 0], [1, 1]], np.int64)


@pytest.mark.parametrize(
    ("true", "predicted", "options", "message"),
    [
        ([0, 1], [0], {}, "inconsistent numbers"),
        ([], [], {}, "empty"),
        ([0, 1], [0.2, 0.9], {}, "y_pred holds numbers with fractions"),
        ([0, np.nan], [0, 1], {}, "y_true contains NaN"),
        (["a", None], ["a", "b"], {}, "y_true contains NaN"),
        (["0", "1"], [0, 1], {}, "Mix of label input types"),
        ([0, 1], [[1, 0], [0, 1]], {}, "not probabilities"),
        ([[0, 2], [1, 1]], [[0, 1], [1, 1]], {"average": "macro"}, "only 0 and 1"),
        ([0, 1, 2], [0, 1, 2], {}, "multiclass but average='binary'"),
        (["n", "y"], ["n", "y"], {}, "pos_label=1 is not a valid label"),
        (["y", "y"], ["y", "y"], {}, "pos_label=1 is not a valid label"),
        ([0, 1], [0, 1], {"average": "macro", "labels": ["0"]}, "the targets hold"),
        ([0, 1], [0, 1], {"average": "mean"}, "'average' parameter"),
        ([0, 1], [0, 1], {"zero_division": 2}, "'zero_division' parameter"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "negative"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "zero for every row"),
    ],
)
def test_bad_input_is_named(true, predicted, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(true, predicted, **options)


def test_scorers_can_be_made_of_them(rng):
    X, y = rng.normal(size=(40, 2)), NAMES[rng.integers(0, 2, 40)]
    model = LogisticRegression().fit(X, y)
    scores = [m.f1_score for m in (metrics, reference)]
    assert len({reference.make_scorer(score, pos_label="bee")(model, X, y) for score in scores}) == 1


def test_whole_weights_too_large_for_integers_do_not_wrap_round():
    matrix = metrics.confusion_matrix([0, 0, 1], [0, 0, 1], sample_weight=[2**62] * 3)
    assert_array_equal(matrix, [[2.0**63, 0], [0, 2.0**62]])


def test_lists_of_labels_in_each_row_are_a_bad_value():
    rows = np.array([[1], [0, 2]], object)
    with pytest.raises(ValueError, match="Column y_true"):
        metrics.accuracy_score(rows, rows)


def test_adjusted_balanced_accuracy_of_one_class_is_undefined():
    with pytest.warns(UserWarning, match="one class"):
        assert np.isnan(metrics.balanced_accuracy_score([0], [0], adjusted=True))

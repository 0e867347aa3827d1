import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from fastml import metrics
from tests.reference.scores import NAMES, assert_same

ERRORS = ("mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score")


@pytest.mark.native
@pytest.mark.parametrize("n_rows", [2, 9, 257, 40_003])
def test_errors_match_scikit_learn(n_rows, rng):
    truth, predictions, weights = rng.normal(size=(n_rows, 3)), rng.normal(size=(3, n_rows)).T, rng.random(n_rows)
    for name in ERRORS:
        assert_same(name, truth[:, 0], predictions[:, :1])
        for multioutput in ("raw_values", "uniform_average", [1, 0, 3]):
            assert_same(name, truth, predictions, sample_weight=weights, multioutput=multioutput)
    assert_same("r2_score", pd.DataFrame(truth), predictions, multioutput="variance_weighted")


@pytest.mark.native
@pytest.mark.parametrize("n_rows", [5, 257, 40_003])
def test_log_loss_matches_scikit_learn(n_rows, rng):
    y, probabilities = np.arange(n_rows) % 3, rng.dirichlet([1, 1, 1], n_rows)
    probabilities[:2] = [[0, 1, 0], [0, 1, 0]]
    assert_same("log_loss", NAMES[y], probabilities, sample_weight=rng.random(n_rows))
    assert_same("log_loss", np.eye(3)[y], probabilities, normalize=False)
    assert_same("log_loss", y == 1, probabilities[:, 1])
    assert_same("log_loss", np.full(n_rows, 7), probabilities, labels=[5, 7, 9])
    assert_same("log_loss", y, probabilities / 2)
    single = probabilities.astype(np.float32)
    assert metrics.log_loss(y, single) == pytest.approx(reference.log_loss(y, single), rel=1e-5)


def test_precision_does_not_depend_on_type_or_offset(rng):
    truth, predictions = rng.integers(0, 200, (2, 50)).astype(np.uint8)
    for name in ERRORS:
        expected = getattr(reference, name)(truth.astype(float), predictions.astype(float))
        assert getattr(metrics, name)(truth, predictions) == pytest.approx(expected, rel=1e-14)
        assert getattr(metrics, name)(truth + 1e9, predictions + 1e9) == pytest.approx(expected, rel=1e-12)


def test_r2_of_a_constant():
    constant = np.full(7, 0.1)  # whose mean, as a sum over a count, is not 0.1
    assert (metrics.r2_score(constant, constant), metrics.r2_score(constant, constant + 1)) == (1, 0)
    assert metrics.r2_score(constant, constant + 1, force_finite=False) == -np.inf
    assert_same("r2_score", [1.0], [2.0])


@pytest.mark.parametrize(
    ("name", "truth", "predictions", "message"),
    [
        ("mean_squared_error", [0, np.nan], [0, 1], "y_true contains NaN"),
        ("mean_absolute_error", [0, 1], [0, np.inf], "y_pred contains infinity"),
        ("r2_score", [0, 1], np.eye(2), "different numbers of outputs"),
        ("r2_score", ["a", "b"], [0, 1], "y_true must hold numbers"),
        ("log_loss", [0, 1], [0.5, 1.5], "must hold probabilities"),
        ("log_loss", [0, 1], [0.5, np.nan], "y_proba contains NaN"),
        ("log_loss", [1, 1], [0.5, 0.5], "list them all in `labels`"),
    ],
)
def test_bad_input_is_named(name, truth, predictions, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(truth, predictions)


def test_log_loss_sums_over_the_marked_classes(rng):
    marks, shares, weights = rng.random((30, 3)) < 0.5, rng.dirichlet(np.ones(3), 30), rng.random(30)
    expected = np.average(-(marks * np.log(shares)).sum(axis=1), weights=weights)
    assert metrics.log_loss(marks, shares, sample_weight=weights) == pytest.approx(expected)

import pickle

import imblearn.over_sampling
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score

from fastml.ensemble import BaggingClassifier, RandomForestClassifier
from fastml.imbalance import SMOTE, RandomOverSampler, RandomUnderSampler, ResampledClassifier, ThresholdClassifier
from fastml.linear_model import LogisticRegression
from fastml.svm import LinearSVC
from fastml.tree import DecisionTreeClassifier

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3))
RARE = X[:, 0] + 0.6 * RANDOM.normal(size=300) > 1
Y = np.where(RARE, "fraud", "honest")  # the rare class sorts first
WEIGHTS = RANDOM.integers(1, 5, 300).astype(float)
SAMPLERS = [SMOTE(random_state=0), RandomOverSampler(random_state=0), RandomUnderSampler(random_state=0)]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_random_labels_score_at_chance_on_unseen_rows_and_out_of_bag(sampler):
    random = np.random.default_rng(0)
    noise, y = random.normal(size=(1500, 5)), random.random(1500) < 0.2
    forest = ResampledClassifier(RandomForestClassifier(n_estimators=20, random_state=0), sampler)
    assert cross_val_score(forest, noise, y, cv=3, scoring="roc_auc").mean() == pytest.approx(0.5, abs=0.06)
    member = ResampledClassifier(DecisionTreeClassifier(), sampler)
    bagging = BaggingClassifier(member, n_estimators=25, oob_score=True, random_state=0).fit(noise, y)
    assert metrics.roc_auc_score(y, bagging.oob_decision_function_[:, 1]) == pytest.approx(0.5, abs=0.06)


def test_an_out_of_bag_score_is_given_only_where_it_is_honest():
    forest = RandomForestClassifier(n_estimators=40, oob_score=True, random_state=0)
    for sampler in (*SAMPLERS[:2], imblearn.over_sampling.SMOTE()):
        with pytest.raises(ValueError, match="oob_score would be too good"):
            ResampledClassifier(forest, sampler).fit(X, Y)
    model = ResampledClassifier(forest, SAMPLERS[2]).fit(X[:, 1:], Y)
    assert model.estimator_.oob_score_ == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_weights_follow_their_rows(sampler):
    model = ResampledClassifier(LogisticRegression(), sampler).fit(X, Y, sample_weight=WEIGHTS)
    assert not hasattr(sampler, "sample_indices_")
    expected = LogisticRegression().fit(*model.sampler_.fit_resample(X, Y), WEIGHTS[model.sampler_.sample_indices_])
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_weights_are_not_lost_in_a_foreign_sampler():
    with pytest.raises(ValueError, match="sample_weight cannot follow"):
        ResampledClassifier(sampler=imblearn.over_sampling.SMOTE()).fit(X, Y, sample_weight=WEIGHTS)


def merit(scoring, called):
    (tn, fp), (fn, tp) = np.bincount(2 * RARE + called, WEIGHTS, 4).reshape(2, 2)
    precision, recall = tp / max(tp + fp, 1), tp / (tp + fn)
    return {
        "balanced_accuracy": (recall + tn / (tn + fp)) / 2,
        "f1": 2 / (1 / precision + 1 / recall) if tp else 0,
        "f_beta": 5 / (1 / precision + 4 / recall) if tp else 0,
        "cost": -(7 * fn + fp + 0.5 * tp) / WEIGHTS.sum(),
        "min_precision": recall if precision >= 0.8 else -1,
        "min_recall": precision if recall >= 0.9 else -1,
    }[scoring if isinstance(scoring, str) else next(iter(scoring))]


@pytest.mark.parametrize(
    "scoring",
    [
        "balanced_accuracy",
        "f1",
        {"f_beta": 2},
        {"cost": [[0.5, 7], [1, 0]]},
        {"min_precision": 0.8},
        {"min_recall": 0.9},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearSVC(), DecisionTreeClassifier(max_depth=2, random_state=0)], ids=repr
)
def test_the_threshold_is_the_best_of_all_on_held_out_scores(estimator, scoring):
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    scores = cross_val_predict(estimator, X, RARE, method=method, params={"sample_weight": WEIGHTS})
    scores = scores[:, 1] if scores.ndim == 2 else scores
    best = max(merit(scoring, scores >= threshold) for threshold in [*scores, np.inf])
    model = ThresholdClassifier(estimator, scoring=scoring).fit(X, Y, sample_weight=WEIGHTS)
    assert_allclose([model.best_score_, merit(scoring, scores >= model.threshold_)], best)


def test_given_and_prior_thresholds_apply_to_the_rarer_class():
    chances = LogisticRegression().fit(X, Y).predict_proba(X)[:, 0]
    for threshold, expected in [(0.3, 0.3), ("prior", RARE.mean())]:
        model = ThresholdClassifier(threshold=threshold).fit(X, Y)
        assert (model.pos_label_, model.threshold_) == ("fraud", expected)
        assert_array_equal(model.predict(X) == "fraud", chances >= expected)
    model = ThresholdClassifier(threshold=0.3, pos_label="honest").fit(X, Y)
    assert_array_equal(model.predict(X) == "honest", 1 - chances >= 0.3)
    assert ThresholdClassifier(threshold="prior").fit(X, Y, np.where(RARE, 99, 1)).pos_label_ == "honest"


@pytest.mark.parametrize(("costs", "answer"), [([[0, 1], [0, 1]], "fraud"), ([[1, 0], [1, 0]], "honest")])
def test_one_answer_for_every_row_can_be_best(costs, answer):
    assert set(ThresholdClassifier(scoring={"cost": costs}).fit(X, Y).predict(X * 50)) == {answer}


def test_groups_listed_folds_and_frozen_models():
    groups, weights = np.arange(300) // 10, WEIGHTS - 1
    folds = list(GroupKFold(3).split(X, Y, groups))
    by_groups = ThresholdClassifier(cv=GroupKFold(3)).fit(X, Y, groups=groups)
    assert by_groups.threshold_ == ThresholdClassifier(cv=folds).fit(X, Y).threshold_
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    model = ThresholdClassifier(frozen, cv=folds).fit(X, Y, weights)
    assert model.best_score_ == pytest.approx(
        metrics.balanced_accuracy_score(Y, model.predict(X), sample_weight=weights)
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_both_on_a_raw_table_in_a_grid_search_and_saved(frame):
    table = frame({"x": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "word": np.where(X[:, 2] > 0, "up", "down").tolist()})
    inner = ResampledClassifier(DecisionTreeClassifier(max_depth=2), SMOTE(random_state=0))
    grid = {"scoring": ["f1", {"f_beta": 2}], "estimator__sampler__k_neighbors": [3]}
    search = GridSearchCV(ThresholdClassifier(inner, cv=2), grid, scoring="balanced_accuracy", cv=2).fit(table, Y)
    model, saved = search.best_estimator_, skops.io.dumps(search.best_estimator_)
    assert search.best_score_ > 0.7
    assert model.feature_names_in_.tolist() == ["x", "word"]
    for loaded in (pickle.loads(pickle.dumps(model)), skops.io.loads(saved, skops.io.get_untrusted_types(data=saved))):
        assert_array_equal(loaded.predict(table), model.predict(table))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scoring": "roc_auc"}, "scoring"),
        ({"scoring": {"f_beta": 1, "min_recall": 1}}, "just one of the keys"),
        ({"scoring": {"min_recall": 90}}, "min_recall"),
        ({"scoring": {"cost": [1, 5]}}, "2 x 2"),
        ({"scoring": {"min_precision": 0.9}, "estimator": LogisticRegression(C=1e-9)}, "No threshold reaches"),
        ({"threshold": 30}, r"in \[0, 1\]"),
        ({"threshold": "prior", "estimator": LinearSVC()}, "needs predict_proba"),
        ({"response_method": "predict_proba", "estimator": LinearSVC()}, "no predict_proba"),
        ({"pos_label": 1}, "pos_label"),
        ({"cv": "prefit"}, "FrozenEstimator"),
        ({"cv": [(np.flatnonzero(RARE), np.arange(300))]}, "only one class"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        ThresholdClassifier(**options).fit(X[:, 1:], Y)

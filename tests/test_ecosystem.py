"""Every estimator inside scikit-learn's tools. Each result is checked against the same steps taken by hand."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fastml import metrics
from fastml.preprocessing import StandardScaler
from tests.discovery import having, make, output, problem, public_classes

NAMES = list("abcde")
TRAIN, TEST = np.arange(140), np.arange(140, 200)


def scores(model):
    return is_classifier(model) or is_regressor(model)


every, predictors, classifiers = having(lambda model: True), having(scores), having(is_classifier)
transformers = having(lambda model: hasattr(model, "transform"))
weighted = having(lambda model: has_fit_parameter(model, "sample_weight"))


def table_for(cls):
    model = make(cls)
    X, y = problem(model)
    return model, pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1]), y


def after_scaling(model):
    columns = ColumnTransformer([("scaled", StandardScaler(), ["b", "a"]), ("kept", "passthrough", ["e"])])
    return Pipeline([("columns", columns), ("model", model)])


def scaled_by_hand(X):
    return np.column_stack([StandardScaler().fit_transform(X[["b", "a"]]), X["e"]])


def final_output(pipeline, X):
    return output(pipeline[-1], pipeline[:-1].transform(X))


@every
def test_a_pipeline_ends_in_it(cls):
    model, X, y = table_for(cls)
    pipeline, scaled = after_scaling(clone(model)).fit(X, y), scaled_by_hand(X)
    actual = output(pipeline, X) if not hasattr(model, "kneighbors") or scores(model) else final_output(pipeline, X)
    assert_allclose(actual, output(model.fit(scaled, y), scaled))
    assert cls.__name__ in pipeline._repr_html_()


@pytest.mark.parametrize("cls", [cls for cls in public_classes() if hasattr(cls, "fit_predict")])
def test_a_pipeline_clusters(cls):
    model, X, _ = table_for(cls)
    assert_array_equal(after_scaling(clone(model)).fit_predict(X), model.fit_predict(scaled_by_hand(X)))


@transformers
@pytest.mark.parametrize(("kind", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_names_the_columns(cls, kind, frame):
    model, X, y = table_for(cls)
    expected = np.asarray(clone(model).fit_transform(X, y))
    alone = clone(model).set_output(transform=kind)
    for result in (alone.fit_transform(X, y), alone.transform(X)):
        assert isinstance(result, frame)
        assert list(result.columns) == alone.get_feature_names_out().tolist()
        assert kind == "polars" or result.index.equals(X.index)
        assert_allclose(result, expected, atol=1e-9)
    joined = ColumnTransformer([("step", model, NAMES)]).set_output(transform=kind).fit_transform(X, y)
    assert list(joined.columns) == [f"step__{name}" for name in alone.get_feature_names_out()]
    assert_allclose(joined, expected)


@every
def test_the_global_output_setting_changes_no_value(cls):
    model, X, y = table_for(cls)
    expected = final_output(after_scaling(clone(model)).fit(X, y), X)
    with config_context(transform_output="pandas"):
        assert_allclose(final_output(after_scaling(model).fit(X, y), X), expected)


def mean_output(model, X, y):
    return (output(model, X)[..., :1] ** 2).mean()


@every
def test_a_grid_search_in_processes(cls):
    model, X, y = table_for(cls)
    name, value = next(iter(model.get_params(deep=False).items()))
    search = GridSearchCV(model, {name: [value] * 2}, scoring=mean_output, cv=[(TRAIN, TEST)], error_score="raise")
    search.set_params(n_jobs=2).fit(X, y)
    expected = mean_output(clone(model).fit(X.iloc[TRAIN], y[TRAIN]), X.iloc[TEST], None)
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert_allclose(output(search.best_estimator_, X), output(model.fit(X, y), X))


@weighted
def test_weights_are_routed_to_fit_only_on_request(cls, rng):
    model, X, y = table_for(cls)
    weights = rng.integers(1, 9, len(y)) ** 2
    expected = output(clone(model).fit(X, y, sample_weight=weights), X)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            Pipeline([("model", model)]).fit(X, y, sample_weight=weights)
        pipeline = Pipeline([("model", model.set_fit_request(sample_weight="importance"))])
        assert_allclose(output(clone(pipeline).fit(X, y, importance=weights), X), expected)


@predictors
def test_weights_are_routed_to_scores(cls, rng):
    model, X, y = table_for(cls)
    weights, metric = rng.random(len(y)), metrics.accuracy_score if is_classifier(model) else metrics.r2_score
    predicted = clone(model).fit(X.iloc[TRAIN], y[TRAIN]).predict(X.iloc[TEST])
    with config_context(enable_metadata_routing=True):
        model.set_score_request(sample_weight=True)
        if has_fit_parameter(model, "sample_weight"):
            model.set_fit_request(sample_weight=False)
        for scoring in (None, make_scorer(metric).set_score_request(sample_weight=True)):
            found = cross_validate(model, X, y, scoring=scoring, cv=[(TRAIN, TEST)], params={"sample_weight": weights})
            assert_allclose(found["test_score"], metric(y[TEST], predicted, sample_weight=weights[TEST]))


@classifiers
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration(cls, method):
    model, X, y = table_for(cls)
    y = np.array(["low", "middle", "high"])[y]
    inside = CalibratedClassifierCV(model, method=method, cv=[(TRAIN, TEST)]).fit(X, y)
    frozen = FrozenEstimator(clone(model).fit(X.iloc[TRAIN], y[TRAIN]))
    outside = CalibratedClassifierCV(frozen, method=method, cv=2).fit(X.iloc[TEST], y[TEST])
    assert_allclose(inside.predict_proba(X), outside.predict_proba(X), atol=1e-6)
    assert inside.score(X, y) > np.unique(y, return_counts=True)[1].max() / len(y) + 0.2


@predictors
def test_permutation_importance_finds_the_two_columns_that_matter(cls):
    model, X, y = table_for(cls)
    found = permutation_importance(model.fit(X, y), X, y, n_repeats=2, random_state=0)
    assert set(found.importances_mean.argsort()[-2:]) == {0, 1}


@predictors
def test_partial_dependence_is_the_mean_response(cls):
    model, X, y = table_for(cls)
    found = partial_dependence(model.fit(X, y), X, ["a"], grid_resolution=3)
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    means = [getattr(model, method)(X.assign(a=value)).mean(axis=0) for value in found["grid_values"][0]]
    assert_allclose(found["average"][-1], np.reshape(means, (3, -1))[:, -1])


@having(lambda model: scores(model) and model.__sklearn_tags__().input_tags.allow_nan)
def test_inspection_of_a_raw_table(cls):
    model, X, y = table_for(cls)
    X = X.assign(a=np.where(X["a"] > 9, "high", "low"), c=X["c"].where(X["c"] > 2))
    found = partial_dependence(model.fit(X, y), X, ["a"], categorical_features=["a"])
    assert found["grid_values"][0].tolist() == ["high", "low"]
    assert found["average"][-1, 0] > found["average"][-1, 1]
    assert permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean[0] > 0.1


@every
def test_a_saved_pipeline_works_from_a_read_only_memory_map_and_from_skops(cls, tmp_path):
    model, X, y = table_for(cls)
    pipeline = after_scaling(model).fit(X, y)
    joblib.dump(pipeline, tmp_path / "model")
    saved = skops.io.dumps(model)
    untrusted = skops.io.get_untrusted_types(data=saved)
    assert [name for name in untrusted if not name.startswith("fastml.") or "._" in name] == []
    expected = final_output(pipeline, X)
    assert_array_equal(final_output(joblib.load(tmp_path / "model", mmap_mode="r"), X), expected)
    assert_array_equal(output(skops.io.loads(saved, trusted=untrusted), scaled_by_hand(X)), expected)

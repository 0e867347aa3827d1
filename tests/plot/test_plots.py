import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline

from fastml import plot
from fastml.cluster import AgglomerativeClustering, KMeans, choose_k, linkage
from fastml.decomposition import PCA
from fastml.ensemble import GradientBoostingClassifier, XGBClassifier
from fastml.linear_model import LinearRegression
from fastml.preprocessing import StandardScaler
from fastml.svm import SVC, LinearSVC
from fastml.tree import DecisionTreeClassifier

X, Y = make_blobs(90, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
ODD = np.array([r"$\oops$", "_from $5 to $10", r"a\$b$"])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_roc_curves_of_two_models_share_axes(rng, ax):
    y, scores = np.where(Y == 1, "yes", "no"), X[:, 0] + 3 * rng.normal(size=90)
    assert plot.plot_roc_curve(y, np.c_[-scores, scores], name="one", ax=ax) is ax
    assert "Positive label: yes" in ax.get_xlabel()
    plot.plot_roc_curve(y, scores, pos_label="no", name="two", ax=ax)
    assert_allclose(ax.lines[0].get_data(), metrics.roc_curve(y, scores, pos_label="yes")[:2])
    area = metrics.roc_auc_score(y, scores)
    assert legend(ax) == [f"one (AUC = {area:.2f})", f"two (AUC = {1 - area:.2f})"]


def test_a_weighted_precision_recall_curve_for_each_class(rng, ax):
    scores, weights = rng.random((90, 3)), rng.random(90)
    plot.plot_precision_recall_curve(Y, scores, sample_weight=weights, ax=ax)
    assert len({str(line.get_color()) for line in ax.lines}) == 3
    for label, line in enumerate(ax.lines):
        expected = metrics.precision_recall_curve(np.equal(Y, label), scores[:, label], sample_weight=weights)
        assert_allclose(line.get_data(), expected[1::-1])


def test_the_confusion_matrix_writes_counts_in_full(ax):
    plot.plot_confusion_matrix(pd.Series(["b"] * 1234 + ["a"]), ["b"] * 1234 + ["c"], ax=ax)
    assert_array_equal(ax.images[0].get_array(), [[0, 0, 1], [0, 1234, 0], [0, 0, 0]])
    assert ticks(ax.xaxis) == ticks(ax.yaxis) == ["a", "b", "c"]
    assert ax.texts[4].get_text() == "1,234"


def test_a_large_confusion_matrix_names_some_classes(ax):
    plot.plot_confusion_matrix(np.arange(100) + 5, np.arange(100) + 5, ax=ax)
    assert not ax.texts
    assert ticks(ax.yaxis) == [str(int(row) + 5) for row in ax.get_yticks()]


def test_importances_are_ranked_by_magnitude(ax):
    plot.plot_importances(pd.Series([1, -3, 2], list("abc")), top=2, ax=ax)
    assert (ticks(ax.yaxis), [bar.get_width() for bar in ax.patches]) == (["b", "c"], [-3, 2])


def test_permutation_importances_show_their_spread(ax):
    result = permutation_importance(LinearRegression().fit(X, X @ [1, 3]), X, X @ [1, 3], n_repeats=3, random_state=0)
    plot.plot_importances(result, ax=ax)
    assert ticks(ax.yaxis) == ["feature_1", "feature_0"]
    assert np.ptp(ax.collections[0].get_segments()[0][:, 0]) == pytest.approx(2 * result.importances_std[1])


def test_training_curves(ax):
    model = XGBClassifier(early_stopping_rounds=2, eval_metric=["mlogloss", "merror"])
    model.fit(X[:60], Y[:60], eval_set=[(X[:60], Y[:60]), (X[60:], Y[60:])])
    plot.plot_training_curves(model, metric="mlogloss", names=["train", "test"], ax=ax)
    assert_array_equal(ax.lines[1].get_ydata(), model.evals_result()["validation_1"]["mlogloss"])
    assert legend(ax) == ["train", "test", f"best round: {model.best_iteration}"]


def test_the_elbow_and_the_best_silhouette_are_ringed(ax):
    choice = choose_k(X, range(1, 7), random_state=0)
    assert plot.plot_elbow(choice, ax=ax) is ax
    rings = [side.lines[1].get_xydata()[0] for side in ax.figure.axes]
    assert_allclose(rings, [[3, choice.inertia[2]], [3, metrics.silhouette_score(X, KMeans(3).fit_predict(X))]], 0.02)


def test_silhouettes_of_rows_and_of_their_distances(ax):
    plot.plot_silhouette(X, Y, ax=ax)
    plot.plot_silhouette(X, Y, sample_size=30, ax=ax)
    plot.plot_silhouette(metrics.pairwise_distances(X), Y, metric="precomputed", sample_size=30, ax=ax)
    whole, sampled, precomputed = (line.get_xdata()[0] for line in ax.lines)
    assert whole == pytest.approx(metrics.silhouette_score(X, Y))
    assert whole != sampled == pytest.approx(precomputed)


def test_k_distances(ax):
    plot.plot_k_distances(X, 4, eps=100, metric="manhattan", ax=ax)
    assert_allclose(ax.lines[0].get_ydata(), sorted(np.sort(metrics.pairwise_distances(X, metric="l1"))[:, 3]))
    assert legend(ax) == ["eps = 100: 100.0% are core points"]


@pytest.mark.parametrize("k", [1, 3, 4])
def test_a_dendrogram_has_a_colour_for_each_cluster(k, ax):
    plot.plot_dendrogram(AgglomerativeClustering(k).fit(X), max_leaves=20, ax=ax)
    assert len(ax.collections) == k + (k > 1)
    assert len(ticks(ax.yaxis)) == 20


def test_explained_variance(ax):
    plot.plot_explained_variance(PCA().fit(X), ax=ax)
    variances = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    assert_allclose(ax.lines[0].get_ydata(), variances.cumsum() / variances.sum())


def test_an_embeddings_points_have_their_legends_colours(ax):
    plot.plot_embedding(np.c_[Y, X], Y - 1, ax=ax)
    points, colours = ax.collections[0], np.array([line.get_color() for line in ax.lines])
    assert legend(ax) == ["-1", "0", "1"]
    assert_array_equal(points.get_facecolors(), colours[points.get_offsets()[:, 0].astype(int)])
    assert np.ptp(colours[0, :3]) == 0


def test_a_quantity_gets_a_colour_bar(ax):
    points = plot.plot_embedding(X, X[:, 0], ax=ax).collections[0]
    assert_array_equal(points.get_array(), points.get_offsets()[:, 0])
    assert points.colorbar


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, lambda X: pl.DataFrame(X, ["a", "b"])])
def test_each_point_lies_on_its_own_classs_region(table, ax):
    plot.plot_decision_boundary(SVC(C=100).fit(table(X), ODD[Y]), table(X), ODD[Y], resolution=100, ax=ax)
    left, right, bottom, top = ax.images[0].get_extent()
    cells = ((ax.collections[0].get_offsets() - [left, bottom]) / [right - left, top - bottom] * 100).astype(int)
    assert_allclose(ax.images[0].get_array()[cells[:, 1], cells[:, 0]], ax.collections[0].get_facecolors())


@pytest.mark.parametrize("model", [SVC(), make_pipeline(StandardScaler(), SVC()), LinearSVC()])
def test_the_margin_and_the_support_vectors(model, ax):
    plot.plot_decision_boundary(model.fit(X, Y == 1), X, Y == 1, resolution=80, ax=ax)
    for level, path in zip([-1, 0, 1], ax.collections[1].get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=0.01)
    if not isinstance(model, LinearSVC):
        assert_array_equal(ax.collections[2].get_offsets(), X[getattr(model, "steps", [[model]])[-1][-1].support_])


def test_other_rows_are_not_taken_for_a_pipelines_support_vectors(ax):
    plot.plot_decision_boundary(make_pipeline(StandardScaler(), SVC()).fit(X, Y), X[::-1], resolution=5, ax=ax)
    assert legend(ax) == ["0", "1", "2"]


def test_a_regressors_surface(ax):
    plot.plot_decision_boundary(LinearRegression().fit(X, X[:, 1]), X, X[:, 1], resolution=2, ax=ax)
    bottom, top = ax.get_ylim()
    assert_allclose(ax.images[0].get_array(), bottom + (top - bottom) * np.array([[0.25, 0.25], [0.75, 0.75]]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plot.plot_roc_curve(ODD[Y], np.eye(3)[Y], ax=ax),
        lambda ax: plot.plot_confusion_matrix(ODD[Y], ODD[Y], ax=ax),
        lambda ax: plot.plot_importances([1, 2, 3], feature_names=ODD, ax=ax),
        lambda ax: plot.plot_silhouette(X, ODD[Y], ax=ax),
        lambda ax: plot.plot_dendrogram(linkage(X[:3], "ward"), labels=ODD, ax=ax),
        lambda ax: plot.plot_embedding(X, ODD[Y], ax=ax),
        lambda ax: plot.plot_tree(DecisionTreeClassifier().fit(X, ODD[Y]), ax=ax),
    ],
)
def test_names_stay_plain_text(draw, ax):
    draw(ax).figure.draw_without_rendering()
    shown = [text._preprocess_math(line) for text in ax.findobj(Text) for line in text.get_text().split("\n")]
    assert not any(is_math for _, is_math in shown)
    assert all(any(name in line for line, _ in shown) for name in ODD)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.plot_roc_curve(Y, X[:, 0]), "a column for each of y_true's 3"),
        (lambda: plot.plot_roc_curve(Y == 1, X, pos_label="a"), "pos_label must be one of"),
        (lambda: plot.plot_roc_curve(Y * 0, X[:, 0]), "only the label 0"),
        (lambda: plot.plot_importances(SVC().fit(X, Y)), "no feature_importances_"),
        (lambda: plot.plot_training_curves(XGBClassifier(n_estimators=1).fit(X, Y)), "eval_set"),
        (lambda: plot.plot_elbow(X), "choose_k"),
        (lambda: plot.plot_embedding(X[:, :1]), "two columns"),
        (lambda: plot.plot_decision_boundary(SVC(), np.c_[X, X]), "two columns. Got 4"),
    ],
)
def test_what_is_refused(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()


def test_only_the_plots_need_matplotlib(run_python):
    printed = run_python("""
        import sys
        sys.modules["matplotlib"] = None
        import fastml, inspect, tests.discovery
        tests.discovery.public_classes(), inspect.getmembers(fastml)
        try:
            fastml.plot
        except ImportError as error:
            print(error)
    """)
    assert "pip install '/path/to/fastml[plot]'" in printed


def test_classic_boostings_curves_and_trees(ax):
    model = GradientBoostingClassifier(n_estimators=4, subsample=0.5).fit(X, Y)
    plot.plot_training_curves(model, ax=ax)
    assert_array_equal(ax.lines[1].get_ydata(), model.oob_scores_)
    assert legend(ax) == ["training", "out of bag"]
    ax.clear()
    assert any("leaf" in text.get_text() for text in plot.plot_tree(model, index=5, ax=ax).texts)

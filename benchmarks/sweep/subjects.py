"""What is swept, and against whom. Sizes are such that the slowest library takes about a second on a plain table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.sweep.tables import VARIANTS, Table

Settings = dict[str, Any]
_QUADRATIC = tuple(name for name in VARIANTS if name != "tall")
_ON_COLUMNS = ("plain", "100 rows", "tall", "float32", "integers", "pandas", "polars", "weights", "25 classes")


@dataclass(frozen=True)
class Subject:
    paths: dict[str, str]  # the class or function in fastml, then in the reference, then in other rivals
    rows: int
    settings: Settings = field(default_factory=dict)
    others: tuple[Settings, ...] = ()  # further parameters, each tried on the plain table
    variants: tuple[str, ...] = tuple(VARIANTS)
    arguments: Callable[[Table], tuple] | None = None  # of a function
    own: dict[str, Settings] = field(default_factory=dict)  # parameters that only one library takes
    queries: int | None = None  # the most rows to predict, where each costs a pass over the training rows

    @property
    def name(self) -> str:
        return self.paths["fastml"].rpartition(".")[2]


def drop_in(path: str, rows: int, *others: Settings, intel: bool = False, **options: Any) -> Subject:
    paths = {"fastml": f"fastml.{path}", "sklearn": f"sklearn.{path}"}
    return Subject(paths | ({"intelex": f"sklearnex.{path}"} if intel else {}), rows, others=others, **options)


def booster(task: str, *others: Settings) -> Subject:
    paths = {"fastml": "fastml.ensemble.XGB", "xgboost": "xgboost.XGB", "lightgbm": "lightgbm.LGBM"}
    settings = {"n_estimators": 30, "max_depth": 6, "learning_rate": 0.3, "reg_lambda": 1}
    own = {"lightgbm": {"num_leaves": 4096, "verbose": -1}}
    return Subject({library: path + task for library, path in paths.items()}, 15_000, settings, others, own=own)


def sampler(name: str, kind: str) -> Subject:
    return Subject({"fastml": f"fastml.imbalance.{name}", "imblearn": f"imblearn.{kind}_sampling.{name}"}, 30_000)


def score(name: str, arguments: Callable[[Table], tuple], *others: Settings, **options: Any) -> Subject:
    return drop_in(f"metrics.{name}", 200_000, *others, arguments=arguments, variants=_ON_COLUMNS, **options)


def on_rows(path: str, rows: int, arguments: Callable[[Table], tuple], *others: Settings, **options: Any) -> Subject:
    return drop_in(path, rows, *others, arguments=arguments, variants=_QUADRATIC, **options)


def _column(table: Table, values: np.ndarray) -> Any:
    """In the container and the type of X."""
    if hasattr(table.X, "columns"):
        first = table.X[table.X.columns[0]]
        return type(first)(values)
    return values.astype(table.X.dtype) if values.dtype.kind == "f" and table.X.dtype.kind == "f" else values


def _labels(table: Table) -> tuple:
    guesses = np.where(np.arange(len(table.labels)) % 4, table.labels, np.roll(table.labels, 1))
    return _column(table, table.labels), _column(table, guesses)


def _scores(table: Table) -> tuple:
    return _column(table, table.labels), _column(table, 1 / (1 + np.exp(-table.targets - np.roll(table.targets, 1))))


def _targets(table: Table) -> tuple:
    return _column(table, table.targets), _column(table, table.targets + np.roll(table.targets, 1) / 2)


def _rows(table: Table) -> tuple:
    return (table.X,)


def _two_sets(table: Table) -> tuple:
    return table.X, table.X[:500]


def _clusters(table: Table) -> tuple:
    return table.X, table.labels


_FEW, _MACRO, _TEN = {"n_estimators": 20}, {"average": "macro"}, {"n_neighbors": 10}
_TREE = ({"max_depth": 4}, {"max_features": "sqrt"}, {"max_leaf_nodes": 50}, {"ccp_alpha": 1e-3})
_FOREST = ({"max_depth": 5}, {"max_samples": 0.01}, {"oob_score": True}, {"min_samples_leaf": 20})
_BOOSTER = ({"max_depth": 2}, {"max_depth": 12}, {"subsample": 0.5, "colsample_bytree": 0.5}, {"max_bin": 1024})
_CLASSIC = ({"subsample": 0.5}, {"max_depth": 7}, {"max_features": "sqrt"})
_KERNELS = ({"kernel": "linear"}, {"kernel": "poly"}, {"C": 10})
_METRICS = ({"metric": "manhattan"}, {"metric": "cosine"}, {"metric": "chebyshev"}, {"metric": "minkowski", "p": 3})
_SEARCHES = ({"n_neighbors": 100}, {"algorithm": "kd_tree"}, {"algorithm": "ball_tree"}, *_METRICS[:2])
_LINKAGES = tuple({"linkage": linkage} for linkage in ("single", "average", "complete"))
_LABELS = ("accuracy_score", "balanced_accuracy_score", "confusion_matrix", "classification_report")
_AVERAGED = ("f1_score", "precision_score", "recall_score", "precision_recall_fscore_support")
_RANKED = ("average_precision_score", "roc_curve", "precision_recall_curve", "log_loss")
_ERRORS = ("mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score")
SUBJECTS = [
    booster("Classifier", *_BOOSTER),
    booster("Regressor", *_BOOSTER),
    drop_in("tree.DecisionTreeClassifier", 10_000, *_TREE, {"criterion": "entropy"}, {"splitter": "random"}),
    drop_in("tree.DecisionTreeRegressor", 10_000, *_TREE, {"criterion": "absolute_error"}),
    drop_in("ensemble.RandomForestClassifier", 6000, *_FOREST, intel=True, settings=_FEW),
    drop_in("ensemble.RandomForestRegressor", 3000, *_FOREST, intel=True, settings=_FEW),
    drop_in("ensemble.BaggingClassifier", 3000, {"max_features": 0.5}, {"max_samples": 0.02}),
    drop_in("ensemble.BaggingRegressor", 3000, {"max_features": 0.5}, {"oob_score": True}),
    drop_in("ensemble.AdaBoostClassifier", 3000, {"learning_rate": 0.1}, settings=_FEW),
    drop_in("ensemble.AdaBoostRegressor", 3000, {"loss": "square"}, settings=_FEW),
    drop_in("ensemble.GradientBoostingClassifier", 2000, *_CLASSIC, settings={"n_estimators": 10}),
    drop_in("ensemble.GradientBoostingRegressor", 2000, *_CLASSIC, {"loss": "huber"}, settings={"n_estimators": 10}),
    drop_in("linear_model.LinearRegression", 200_000, {"positive": True}, {"fit_intercept": False}, intel=True),
    drop_in("linear_model.Ridge", 200_000, {"alpha": 100}, {"positive": True}, intel=True),
    drop_in("linear_model.Lasso", 100_000, {"alpha": 1e-4}, {"positive": True}, settings={"alpha": 0.003}),
    drop_in("linear_model.ElasticNet", 100_000, {"l1_ratio": 0.1}, settings={"alpha": 0.003}),
    drop_in(
        "linear_model.LogisticRegression",
        100_000,
        {"C": 1e-3},
        {"class_weight": "balanced"},
        {"l1_ratio": 1, "solver": "liblinear"},
        intel=True,
    ),
    drop_in("svm.LinearSVC", 30_000, {"loss": "hinge"}, {"penalty": "l1"}, {"C": 0.01}),
    drop_in("svm.SVC", 3000, *_KERNELS, {"probability": True}, intel=True, variants=_QUADRATIC),
    drop_in("svm.SVR", 2000, *_KERNELS, intel=True, variants=_QUADRATIC),
    drop_in("neighbors.KNeighborsClassifier", 10_000, *_SEARCHES, {"weights": "distance"}, intel=True, queries=500),
    drop_in("neighbors.KNeighborsRegressor", 10_000, {"weights": "distance"}, intel=True, queries=500),
    drop_in("neighbors.NearestNeighbors", 10_000, *_SEARCHES, intel=True, settings={"radius": 1}, queries=500),
    drop_in("cluster.KMeans", 100_000, {"n_clusters": 2}, {"n_clusters": 100}, {"n_init": 5}, intel=True),
    drop_in("cluster.DBSCAN", 10_000, {"eps": 2.5}, {"metric": "manhattan"}, intel=True, settings={"eps": 0.7}),
    drop_in("cluster.AgglomerativeClustering", 3000, *_LINKAGES, variants=_QUADRATIC),
    drop_in(
        "decomposition.PCA", 200_000, {"n_components": None}, {"whiten": True}, intel=True, settings={"n_components": 2}
    ),
    drop_in("manifold.TSNE", 400, {"perplexity": 5}, {"n_components": 3}, intel=True, variants=_QUADRATIC),
    drop_in("preprocessing.StandardScaler", 200_000, {"with_mean": True}, settings={"with_mean": False}),
    drop_in("preprocessing.MinMaxScaler", 200_000, {"clip": True}),
    sampler("SMOTE", "over"),
    sampler("RandomOverSampler", "over"),
    sampler("RandomUnderSampler", "under"),
    *(score(name, _labels) for name in (*_LABELS, "adjusted_rand_score")),
    *(score(name, _labels, {"average": None}, settings=_MACRO) for name in _AVERAGED),
    score("fbeta_score", _labels, settings=_MACRO | {"beta": 2}),
    score("roc_auc_score", _scores, {"max_fpr": 0.1}, intel=True),
    *(score(name, _scores) for name in _RANKED),
    *(score(name, _targets) for name in _ERRORS),
    on_rows("metrics.pairwise_distances", 10_000, _two_sets, *_METRICS, {"metric": "correlation"}, intel=True),
    on_rows("metrics.pairwise_distances_argmin_min", 30_000, _two_sets, *_METRICS[:2]),
    on_rows("metrics.pairwise_kernels", 10_000, _two_sets, {"metric": "rbf"}, {"metric": "poly"}, {"metric": "cosine"}),
    on_rows("metrics.silhouette_score", 4000, _clusters, *_METRICS[:2]),
    on_rows("neighbors.kneighbors_graph", 10_000, _rows, {"mode": "distance"}, settings=_TEN),
    on_rows("neighbors.radius_neighbors_graph", 10_000, _rows, {"mode": "distance"}, settings={"radius": 0.7}),
    on_rows("cluster.kmeans_plusplus", 30_000, _rows, settings={"n_clusters": 20}),
    on_rows("manifold.trustworthiness", 2000, lambda table: (table.X, np.c_[table.targets, table.labels])),
    drop_in("neighbors.KDTree", 5000, {"metric": "manhattan"}, queries=500),
    drop_in("neighbors.BallTree", 5000, {"metric": "manhattan"}, {"metric": "canberra"}, queries=500),
]

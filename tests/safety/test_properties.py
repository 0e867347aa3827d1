"""Seeded awkward tables and extreme parameters. Each gets a refusal, or answers that its layout does not change."""

import inspect
import pickle
from importlib import import_module
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_regressor

import fastml
from fastml._base.parameters import check_value
from tests.discovery import make, output, predicting_classes, public_classes
from tests.safety.trials import REFUSALS, fit, may_raise, quick_and_thorough, takes_sparse, uses

# On either side of the widths of vectors, tiles and blocks.
ROWS, COLUMNS = [1, 2, 3, 7, 9, 17, 31, 33, 63, 65, 129, 257, 520], [1, 2, 3, 4, 7, 9, 17, 33, 65]
DTYPES = ["f8", "f8", "f4", "f4", "f2", ">f8", "i1", "u2", "i8", "?"]
EXTREMES = [None, True, False, 0, 1, 2, 3, 255, 257, 65_536, 2**31 - 1, 1e-300, 1e-9, 0.5, 1 - 1e-16, 1.0, 1e9, 1e300]
# These ask for so much work, or change only what is printed.
LEFT_ALONE = {
    "n_estimators", "max_iter", "n_init", "n_iter", "iterated_power", "max_samples", "cv", "verbose", "verbosity",
    "random_state", "digits", "decimals", "spacing",
}  # fmt: skip
FUNCTIONS = [
    member
    for module in (import_module(f"fastml.{name}") for name in fastml._SUBMODULES)
    for member in map(vars(module).get, module.__all__)
    if inspect.isfunction(member) or member.__name__ in ("KDTree", "BallTree")
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def cells(rng, shape):
    values = pick(rng, [rng.normal(size=shape), rng.normal(size=shape), rng.integers(0, 3, shape) * 1.0])
    values = values * (rng.random(shape) < pick(rng, [1, 1, 1, 0.5, 0.05, 0]))
    return values * pick(rng, [1, 1, 1, 50, 50, 1e-30, 1e30, 1e-160, 1e140, 1e307])


def laid_out(rng, values):
    """The same values, in memory that ends where they do."""
    layouts = [
        np.array,
        np.asfortranarray,
        lambda X: np.flip(np.flip(X).copy()),
        lambda X: X.repeat(2, axis=-1)[..., 1::2],
        lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
    ]
    return pick(rng, layouts)(values)


def table(rng, shape, may_be_sparse=True, may_have_gaps=False):
    X = cells(rng, shape)
    if may_have_gaps and rng.random() < 0.4:
        X[rng.random(shape) < 0.2] = X[:, -1] = np.nan
        return laid_out(rng, X)
    if may_be_sparse and rng.random() < 0.3:
        return pick(rng, [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])(X)
    return laid_out(rng, X.astype(pick(rng, DTYPES if 1e-3 < abs(X).max() < 1e3 else ["f8"])))


def with_text(rng, X):
    X = X.astype(object)
    X[:, 0] = [f"k{code}" for code in rng.integers(pick(rng, [1, 2, 9, 300]), size=len(X))]
    return X


def labels(rng, n_rows):
    codes = rng.permutation(n_rows) % pick(rng, [1, 2, 2, 2, 3, 3, 9, 17])
    codes[: pick(rng, [0, n_rows // 3])] = 0
    return laid_out(rng, pick(rng, [codes, codes.astype("u1"), codes * 1.0, codes * 10**12 - 5, codes.astype(str)]))


def weights(rng, n_rows):
    return pick(rng, [None, None, laid_out(rng, rng.integers(0, 3, n_rows)), 10 ** rng.uniform(-30, 30, n_rows)])


def literals(annotation):
    parts = get_args(annotation)
    return list(parts) if get_origin(annotation) is Literal else [value for part in parts for value in literals(part)]


def extreme_settings(rng, annotations, count):
    """A few parameters, each at a value that its annotation allows."""
    settings, names = {}, sorted(set(annotations) - LEFT_ALONE)
    for name in rng.permutation(names)[:count].tolist():
        allowed = []
        for value in EXTREMES + literals(annotations[name]):
            with may_raise(ValueError):
                check_value(name, value, annotations[name])
                allowed.append(value)
        if allowed:
            settings[name] = pick(rng, allowed)
    return settings


def try_estimator(cls, rng):
    model, hints = make(cls, n_estimators=3), get_type_hints(cls, include_extras=True)
    annotations = {name: hints[name] for name in model.get_params(deep=False) if "estimator" not in name}
    annotations.pop("bootstrap_features", None)  # which lets max_features ask for billions of columns
    model.set_params(**extreme_settings(rng, annotations, pick(rng, [0, 1, 2, 4])))
    if cls.__name__ in ("SVC", "SVR"):
        model.set_params(max_iter=2000)
    n_rows, is_tree = pick(rng, ROWS), hasattr(model, "_learn_columns")
    is_square = "precomputed" in model.get_params().values()
    X = table(rng, (n_rows, n_rows if is_square else pick(rng, COLUMNS)), takes_sparse(model), is_tree)
    X = with_text(rng, X) if is_tree and not sparse.issparse(X) and rng.random() < 0.3 else X
    y = laid_out(rng, cells(rng, (n_rows,))) if is_regressor(model) else labels(rng, n_rows)
    y = y == y[-1] if cls.__name__ == "ThresholdClassifier" else y
    is_weighted = "sample_weight" in inspect.signature(model.fit).parameters
    before = pickle.dumps((X, y))
    fit(model, X, y, **({"sample_weight": weights(rng, n_rows)} if is_weighted else {}))
    reloaded, plain = pickle.loads(pickle.dumps(model)), X.tocsr() if sparse.issparse(X) else X.copy(order="C")
    for use in [*uses(model, X), *uses(model, plain[:1])]:
        with may_raise(*REFUSALS, AttributeError):
            use()
    if getattr(model, "copy", True):
        assert pickle.dumps((X, y)) == before
        if cls in predicting_classes() and X.dtype != object:
            expected = output(reloaded, plain)
            assert_same(output(model, X), expected)


def assert_same(actual, expected):
    if expected.dtype.kind == "f":
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-4 * abs(np.nan_to_num(expected)).max())
    else:
        assert_array_equal(actual, expected)


def arguments(rng, function):
    n_rows, n_columns = pick(rng, ROWS), pick(rng, COLUMNS)
    truth, name = labels(rng, n_rows), function.__name__
    n_classes, is_numeric = len(np.unique(truth)), name.endswith(("_error", "r2_score", "auc"))
    shape = pick(rng, [(n_rows,), (n_rows, n_columns)])
    shares = rng.dirichlet(np.ones(n_classes), n_rows).round(pick(rng, [1, 15, 15]))
    scores = laid_out(rng, (shares if n_classes > 2 else shares[:, 0]).astype(pick(rng, ["f4", "f8"])))
    given = dict.fromkeys(["y_true", "y", "labels_true"], truth) | dict.fromkeys(["y_score", "y_proba"], scores)
    given |= dict.fromkeys(["y_pred", "labels_pred", "labels", "column"], rng.permutation(truth)[::-1])
    given |= {"X": table(rng, (n_rows, n_columns)), "Y": table(rng, (pick(rng, ROWS), n_columns))}
    given |= {"X_embedded": table(rng, (n_rows, 2)), "x": np.arange(n_rows), "ks": [1, 2, 3], "radius": 1.0, "beta": 2}
    given |= dict.fromkeys(["n_clusters", "n_neighbors"], pick(rng, [1, 2, 3, n_rows]))
    if is_numeric:
        given |= {key: laid_out(rng, cells(rng, shape)) for key in ("y_true", "y_pred", "y")}
    if name == "export_text":
        given["decision_tree"] = fastml.tree.C45Classifier().fit(given["X"], truth)
    parameters = inspect.signature(function).parameters
    needed = [key for key, it in parameters.items() if key in given and (it.default is it.empty or key in ("Y", "ks"))]
    chosen = {key: given[key] for key in needed}
    hints = get_type_hints(function.__init__ if isinstance(function, type) else function, include_extras=True)
    optional = {key: hints[key] for key, it in parameters.items() if it.default is not it.empty and key not in given}
    chosen |= extreme_settings(rng, {key: hint for key, hint in optional.items() if hint is not Any}, rng.integers(3))
    if "average" in parameters and n_classes > 2:
        chosen |= {"average": "macro"} | ({"multi_class": pick(rng, ["ovr", "ovo"])} if "multi_class" in hints else {})
    if "metric" in parameters and "kernels" not in name:
        chosen["metric"] = pick(rng, ["euclidean", "cosine", "manhattan", "chebyshev"])
    if "sample_weight" in parameters and not isinstance(function, type):
        chosen["sample_weight"] = weights(rng, n_rows)
    return chosen


def try_function(function, rng):
    given = arguments(rng, function)
    before = pickle.dumps(given)
    for use in uses(function(**given), given.get("X")):
        use()
    assert pickle.dumps(given) == before


@quick_and_thorough("seeds", range(3), range(3, 60))
@pytest.mark.parametrize("subject", public_classes() + FUNCTIONS, ids=lambda subject: subject.__name__)
def test_awkward_calls(subject, seeds):
    attempt, answered = try_function if subject in FUNCTIONS else try_estimator, 0
    for seed in seeds:
        print("seed", seed)
        with may_raise(*REFUSALS):
            attempt(subject, np.random.default_rng([seed, *subject.__name__.encode()]))
            answered += 1
    assert answered >= len(seeds) // 8

"""Fits on read-only memory maps, against the same fits in memory."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fastml._base import mapped
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.preprocessing import MinMaxScaler, StandardScaler
from tests.peers import run_together

MODELS = [StandardScaler(), MinMaxScaler(), LinearRegression(), LogisticRegression(), PCA(3), KMeans(4, random_state=0)]

# The interpreter and the libraries' buffers outweigh a file that is quick to fit, so the cap is on top of them.
UNDER_A_CAP = """
import pickle, re, resource, sys
import numpy as np

X, (models, y, weights) = np.load(sys.argv[1], mmap_mode="r"), pickle.load(sys.stdin.buffer)
for model in models:
    model.fit(X[:3000], y[:3000])
cap = 1024 * int(re.findall(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[0]) + X.nbytes // 4
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
pickle.dump([model.fit(X, y, **some) for model, some in zip(models, weights)], sys.stdout.buffer)
"""


def table(n_rows, width):
    random = np.random.default_rng(0)
    X = random.integers(60, size=(n_rows, width), dtype=np.int8)
    X += random.integers(60, size=(4, width), dtype=np.int8)[random.integers(4, size=n_rows)]
    return X, X[:, 0] + random.normal(0, 20, n_rows) > X[:, 1], random.integers(4, size=n_rows)


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def weighing(model, weights):
    return {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}


def assert_same(model, expected, tolerance=1e-9):
    for name, value in vars(expected).items():
        if name.endswith("_"):
            assert_allclose(getattr(model, name), value, 0, tolerance * np.abs(value).max(), err_msg=f"{model} {name}")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(mapped, "BLOCK_CELLS", 1800)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mappings in RLIMIT_DATA")
def test_fits_need_under_a_quarter_of_the_file(tmp_path):
    X, y, weights = table(120_000, 100)
    path = on_disk(X := X.astype(np.int64), tmp_path).filename
    weights = [weighing(model, weights) for model in MODELS]
    command, given = [sys.executable, "-c", UNDER_A_CAP, path], pickle.dumps((MODELS, y, weights))
    fitted = pickle.loads(subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    for model, some in zip(fitted, weights, strict=True):
        assert_same(model, clone(model).fit(X, y, **some))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_every_type_and_layout(dtype, layout, tmp_path, small_blocks):
    X, y, weights = table(1500, 10)
    X = X > 60 if dtype == "?" else X if "u" in dtype else X - 60
    X = on_disk(X.astype(dtype, order="F" if layout == "F" else "C"), tmp_path)
    X = X[::-1, ::2] if layout == "strided" else X
    assert mapped.MappedRows.suits(X)
    for model in MODELS:
        for some in ({}, weighing(model, weights)):
            fitted, expected = clone(model).fit(X, y, **some), clone(model).fit(np.array(X), y, **some)
            assert_same(fitted, expected)
        apply = getattr(fitted, "predict", None) or fitted.transform
        assert_allclose(apply(X), apply(np.array(X)))


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LogisticRegression(l1_ratio=1, tol=1e-12),
        PCA(9),
        KMeans(5, init=np.eye(5, 10) * 1e4),
        KMeans(4, init="random", random_state=0),
    ],
    ids=["dependent columns", "L1", "small variances", "empty clusters", "random rows"],
)
def test_rarer_paths(model, tmp_path, small_blocks):
    X, y, weights = table(3000, 10)
    X = np.column_stack([X[:, :8], X[:, 0] + 1e-4 * X[:, 8], np.zeros(len(X))])
    X[:, 8] = X[:, 8] if isinstance(model, PCA) else 2 * X[:, 3]
    some = weighing(model, weights**10)
    assert_same(clone(model).fit(on_disk(X, tmp_path), y, **some), clone(model).fit(X, y, **some), 1e-7)


@pytest.mark.parametrize("model", MODELS[:2], ids=type)
def test_scalers_skip_whole_blocks_of_gaps(model, tmp_path, small_blocks):
    X = table(1500, 10)[0] + 1e9
    X[:500, 2] = X[900:, 3] = np.nan
    assert_same(clone(model).fit(on_disk(X, tmp_path)), clone(model).fit(X), 1e-8)


@pytest.mark.parametrize("model", MODELS, ids=type)
def test_infinity_is_named(model, tmp_path, small_blocks):
    X, y, _ = table(1500, 10)
    X = X.astype(float)
    X[1400, 7] = np.inf
    with pytest.raises(ValueError, match="infinity in column 7"):
        clone(model).fit(on_disk(X, tmp_path), y)


@pytest.mark.parametrize("model", MODELS[2:5], ids=type)
def test_peers_may_hold_maps(model, tmp_path, small_blocks):
    X, y, _ = table(1500, 10)
    parts = np.split(on_disk(X, tmp_path), [5]), np.split(y, [5])
    assert_same(
        run_together(lambda rank: clone(model).fit(parts[0][rank], parts[1][rank]), 2)[1], clone(model).fit(X, y)
    )

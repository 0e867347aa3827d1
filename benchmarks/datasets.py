"""The races' data: real sets from a folder, or generated stand-ins of the same shape."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_blobs, make_classification, make_regression
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale


@dataclass(frozen=True)
class Split:
    X: Any
    X_test: Any
    y: Any
    y_test: Any


@dataclass(frozen=True)
class Dataset:
    """`read` takes the path of `file`; `generate` serves when there is no such file."""

    generate: Callable[[], tuple[Any, Any]]
    file: str | None = None
    read: Callable[[Path], tuple[Any, Any]] = lambda path: _read_npz(path)
    rows: int | None = None
    convert: Callable[[Any], Any] = lambda X: X

    def is_stand_in(self, folder: Path | None) -> bool:
        return self.file is not None and (folder is None or not (folder / self.file).exists())

    def split(self, folder: Path | None) -> Split:
        """Shuffle, keep `rows`, and train on 80% of them."""
        X, y = self.generate() if self.file is None or self.is_stand_in(folder) else self.read(folder / self.file)
        kept = np.random.default_rng(0).permutation(len(y))[: self.rows]
        X = X.iloc[kept] if isinstance(X, pd.DataFrame) else X[kept]
        return Split(*train_test_split(self.convert(X), np.asarray(y)[kept], test_size=0.2, shuffle=False))


def _read_npz(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as arrays:
        X, y = arrays["X"], arrays["y"]
    return X, y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]


def _classes(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(rows, columns, n_informative=min(columns - 2, 20), n_classes=classes, random_state=0)


def _values(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    return make_regression(rows, columns, n_informative=columns // 2, noise=20, random_state=0)


def _as_frame(X: np.ndarray, y: np.ndarray, levels: list[int]) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.DataFrame(X).add_prefix("x")
    for name, count in zip(frame.columns, levels, strict=False):
        frame[name] = pd.qcut(frame[name], count, labels=False).astype(str)
    return frame, y


def _text_as_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """The rivals cannot read strings, so every library is given categoricals."""
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def _one_hot(frame: pd.DataFrame) -> sparse.csr_matrix:
    return sparse.csr_matrix(pd.get_dummies(frame).to_numpy(np.float32))


def _read_flights(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(path).dropna(subset="arr_delay")
    return frame.drop(columns=["arr_delay", "year", "arr_time", "air_time", "tailnum", "time_hour"]), frame["arr_delay"]


def _read_adult(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(path)
    return frame.drop(columns="income"), np.unique(frame["income"], return_inverse=True)[1]


def _generate_covertype() -> tuple[np.ndarray, np.ndarray]:
    X, y = _classes(92_962, 12, 7)
    one_hot = [np.eye(count)[pd.qcut(X[:, column], count, labels=False)] for column, count in ((10, 4), (11, 40))]
    return np.hstack([X[:, :10], *one_hot]), y


def _float32(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X, np.float32)


def tall(n: int, rows: int | None = None) -> Dataset:
    options = {"n_informative": 20, "n_clusters_per_class": 8, "flip_y": 0.05, "random_state": 0}
    return Dataset(lambda: make_classification(n, 28, **options), rows=rows, convert=_float32)


def fashion(rows: int) -> Dataset:
    return Dataset(lambda: _classes(rows, 784, 10), "fashion_mnist.npz", rows=rows, convert=lambda X: _float32(X) / 255)


def blobs(rows: int) -> Dataset:
    return Dataset(
        lambda: make_blobs(1_000_000, 16, centers=64, cluster_std=4, random_state=0), rows=rows, convert=_float32
    )


def geonames(rows: int | None = None) -> Dataset:
    stand_in = partial(make_blobs, 234_908, centers=246, cluster_std=2, center_box=(-80, 80), random_state=0)
    return Dataset(stand_in, "geonames_cities.npz", rows=rows, convert=lambda X: X.astype(float))


def scaled(data: Dataset) -> Dataset:
    return replace(data, convert=lambda X: scale(X.astype(float)))


def _generate_linear() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    X = random.normal(size=(1_000_000, 50)) @ (np.eye(50) + 0.3 * random.normal(size=(50, 50)))
    signal = X @ random.normal(size=50)
    return X, 3 * signal / signal.std() + random.logistic(size=len(X))


def _signs(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return X, (y > 0).astype(int)


def _generate_messages() -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    is_spam = random.random(5574) < 0.13
    words = random.zipf(1.3, (5574, 14)) % 9000 + 40 * is_spam[:, None]
    return np.array([" ".join(f"w{word}" for word in message) for message in words]), is_spam.astype(int)


def _read_messages(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(path)
    return frame["text"].to_numpy(), (frame["label"] == "spam").to_numpy(int)


LINEAR, LINEAR_CLASSES = Dataset(_generate_linear), Dataset(lambda: _signs(*_generate_linear()))
SMS = Dataset(
    _generate_messages, "sms_spam.csv.gz", _read_messages, convert=TfidfVectorizer(ngram_range=(1, 2)).fit_transform
)
LETTER = scaled(Dataset(lambda: _classes(20_000, 16, 26), "letter.npz"))
GEONAMES = geonames()
UNIFORM_3D = Dataset(lambda: (np.random.default_rng(0).random((1_250_000, 3)), np.zeros(1_250_000)))
FLIGHTS = Dataset(
    lambda: _as_frame(*_values(327_346, 13), [16, 3, 104]), "flights.csv.gz", _read_flights, convert=_text_as_categories
)
ADULT = Dataset(
    lambda: _as_frame(*_classes(48_842, 14, 2), [8, 16, 7, 14, 6, 5, 2, 41]),
    "adult.csv.gz",
    _read_adult,
    convert=_text_as_categories,
)
ONE_HOT_ADULT = replace(ADULT, convert=_one_hot)
COVERTYPE = Dataset(_generate_covertype, "covertype_93k.npz", convert=_float32)
CALIFORNIA = Dataset(lambda: _values(20_640, 8), "california_housing.npz", convert=lambda X: scale(X.astype(float)))

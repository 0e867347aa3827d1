"""What a race is. Add one to a module of benchmarks/races/ and it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from sklearn import metrics

from benchmarks.datasets import Dataset, Split

Step = Callable[[Any, Split], Any]
HANDICAPPED = AT_AVX2, ON_ONE_THREAD = "fastml-avx2", "fastml-one-thread"  # these also run in every race


def estimator(path: str, **parameters: Any) -> Callable[..., Any]:
    """Imported only when it is made, in the contender's own process."""
    return partial(_make, path, **parameters)


def _make(path: str, **parameters: Any) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)(**parameters)


def function(module: str, call: Callable[..., Any]) -> Callable[..., Any]:
    """A contender that is no estimator: `call`, with the imported module as its first argument."""
    return lambda: partial(call, import_module(module))


def fit(model: Any, data: Split) -> None:
    model.fit(data.X, data.y)


def drop_ins(path: str, *, intelex: bool = True, **parameters: Any) -> dict[str, Callable[..., Any]]:
    """The class of this name in fastml, in scikit-learn, and in Intel's extension for it."""
    libraries = {"fastml": "fastml", "sklearn": "sklearn"} | ({"intelex": "sklearnex"} if intelex else {})
    return {name: estimator(f"{library}.{path}", **parameters) for name, library in libraries.items()}


def predict_training_rows(model: Any, data: Split) -> None:
    model.predict_proba(data.X)


@dataclass(frozen=True)
class Quality:
    """Lower is better."""

    name: str
    measure: Callable[[Any, Split], float]


LOG_LOSS = Quality("log loss", lambda model, data: metrics.log_loss(data.y_test, model.predict_proba(data.X_test)))
BRIER = Quality("Brier", lambda model, data: metrics.brier_score_loss(data.y_test, model.predict_proba(data.X_test)))
ERROR = Quality("error", lambda model, data: metrics.zero_one_loss(data.y_test, model.predict(data.X_test)))
RMSE = Quality("RMSE", lambda model, data: metrics.root_mean_squared_error(data.y_test, model.predict(data.X_test)))


@dataclass(frozen=True)
class Race:
    name: str
    work: str
    data: Dataset
    contenders: dict[str, Callable[..., Any]]  # fastml first, then the reference for quality, then other rivals
    quality: Quality
    margin: float  # how much worse than the reference we may be; a rival may be four times that
    goal: float  # the fastest rival's time over ours
    timed: Step = fit
    untimed: Step | None = None  # runs once, first
    also: Quality | None = None  # reported beside the quality


LIBRARIES = {"fastml": "fastml", "sklearn": "sklearn", "intelex": "sklearnex"}


class Call:
    """Keeps a function's last result, for its quality to be measured."""

    def __init__(self, run: Any, module: Any) -> None:
        self.run, self.result = partial(run, module), None


def calls(**contenders: tuple[str, Any]) -> dict[str, Any]:
    return {name: partial(_make_call, module, run) for name, (module, run) in contenders.items()}


def _make_call(module: str, run: Any) -> Call:
    return Call(run, import_module(module))


def call(contender: Call, data: Split) -> None:
    contender.result = contender.run(data)


def in_each(submodule: str, run: Any, names: Any = LIBRARIES) -> dict[str, Any]:
    return calls(**{name: (f"{LIBRARIES[name]}.{submodule}", run) for name in names})

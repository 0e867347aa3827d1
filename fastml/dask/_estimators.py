"""The ordinary estimators, with methods that also take Dask collections."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from numbers import Integral
from typing import Any, ClassVar, Self

from dask import is_dask_collection

from fastml import cluster, decomposition, ensemble, linear_model
from fastml._base.estimator import Estimator, with_parameters
from fastml._base.parameters import draw_seed
from fastml.dask._fitting import fit_where_rows_are
from fastml.dask._partitions import Rows, given
from fastml.dask._predicting import map_method
from fastml.dask._scoring import mean_score, r2, total_score
from fastml.ensemble._eval_sets import list_eval_sets

_BY_ROW = ("X", "y", "sample_weight", "base_margin")
_LAZY = (
    "apply",
    "decision_function",
    "inverse_transform",
    "predict",
    "predict_contributions",
    "predict_log_proba",
    "predict_proba",
    "score_samples",
    "transform",
)


class _OnDask(Estimator):
    _local: ClassVar[Any]
    _score: ClassVar[Callable[[Any, Rows], float]]
    _uses_y: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._local = cls.__bases__[-1]
        cls.__doc__ = f"On Dask arrays and DataFrames. {cls._local.__doc__}"
        handlers = dict.fromkeys(_LAZY, "_map") | dict.fromkeys(("decision_path", "proximity"), "_refuse")
        for name, handler in (handlers | {"fit": "_fit_on_dask", "score": "_reduce"}).items():
            if hasattr(cls._local, name):
                setattr(cls, name, _taking_dask(getattr(cls._local, name), handler))

    def to_local(self) -> Any:
        """The ordinary estimator, with the same parameters and fit. It needs no Dask to load."""
        local = object.__new__(self._local)
        vars(local).update((name, value) for name, value in vars(self).items() if not is_dask_collection(value))
        return local

    def __getstate__(self) -> dict[str, Any]:
        return self.to_local().__getstate__()

    def _fit_on_dask(self, method: str, rows: Rows, options: dict[str, Any]) -> Self:
        return self._fit_sets(rows, [], options)

    def _fit_sets(self, training: Rows, evaluations: list[Rows], options: dict[str, Any]) -> Self:
        self._check_parameters()
        model, parameters = self.to_local(), self.get_params(deep=False)
        if "random_state" in parameters and not isinstance(model.random_state, Integral):
            model.random_state = self._shared_seed(model.random_state)
        self.__dict__ = vars(fit_where_rows_are(model, training, evaluations, options)) | parameters
        return self

    def _shared_seed(self, random_state: Any) -> int | None:
        return draw_seed(random_state) % 2**32

    def _map(self, method: str, rows: Rows, options: dict[str, Any]) -> Any:
        return map_method(self.to_local(), method, rows, options)

    def _reduce(self, method: str, rows: Rows, options: dict[str, Any]) -> float:
        return type(self)._score(self.to_local(), rows)

    def _refuse(self, method: str, rows: Rows, options: dict[str, Any]) -> None:
        raise TypeError(f"{method} takes rows in memory, not a Dask collection. Compute them first, or use `apply`.")


def _taking_dask(method: Callable, handler: str) -> Callable:
    """The method itself for rows in memory, and otherwise the estimator's handler of that name."""

    @wraps(method)
    def dispatch(self: _OnDask, *args: Any, **kwargs: Any) -> Any:
        _, *arguments = signature(method).bind(self, *args, **kwargs).arguments.items()
        rows = given(**{name: value for name, value in arguments if name in _BY_ROW and (name != "y" or self._uses_y)})
        if not is_dask_collection(rows.get("X")):
            return method(self, *args, **kwargs)
        options = {name: value for name, value in arguments if name not in _BY_ROW}
        return getattr(self, handler)(method.__name__, rows, options)

    return dispatch


class _Boosted:
    def _shared_seed(self, random_state: Any) -> int | None:
        """None already stands for one fixed seed."""
        return None if random_state is None else super()._shared_seed(random_state)  # type: ignore[misc]

    def _fit_on_dask(self: Any, method: str, rows: Rows, options: dict[str, Any]) -> Any:
        if earlier := self._earlier_model(options.get("xgb_model")):  # a file is read here, not on the workers
            options["xgb_model"] = earlier.to_local()
        names = ("eval_set", "sample_weight_eval_set", "base_margin_eval_set")
        evaluations = list_eval_sets(*(options.pop(name, None) for name in names))
        return self._fit_sets(rows, [given(**each._asdict()) for each in evaluations], options)


@with_parameters
class XGBClassifier(_Boosted, _OnDask, ensemble.XGBClassifier):
    _score = mean_score


@with_parameters
class XGBRegressor(_Boosted, _OnDask, ensemble.XGBRegressor):
    _score = r2


@with_parameters
class RandomForestClassifier(_OnDask, ensemble.RandomForestClassifier):
    _score = mean_score


@with_parameters
class RandomForestRegressor(_OnDask, ensemble.RandomForestRegressor):
    _score = r2


@with_parameters
class LinearRegression(_OnDask, linear_model.LinearRegression):
    _score = r2


@with_parameters
class LogisticRegression(_OnDask, linear_model.LogisticRegression):
    _score = mean_score


# `set_output` is off for the transformers, since it would collect their lazy results.
@with_parameters
class KMeans(_OnDask, cluster.KMeans, auto_wrap_output_keys=None):
    _score, _uses_y = total_score, False

    def _fit_on_dask(self, method: str, rows: Rows, options: dict[str, Any]) -> Self:
        self.labels_ = super()._fit_on_dask(method, rows, options).predict(rows["X"])
        return self


@with_parameters
class PCA(_OnDask, decomposition.PCA, auto_wrap_output_keys=None):
    _score, _uses_y = mean_score, False

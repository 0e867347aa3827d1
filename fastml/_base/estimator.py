"""The base of every estimator."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, ClassVar, Concatenate, NoReturn, ParamSpec, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastml._base import state
from fastml._base.parameters import InvalidParameterError, check_parameters

Class = TypeVar("Class", bound=type)
Model = TypeVar("Model", bound="Estimator")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def with_parameters(cls: Class) -> Class:
    """Write __init__ from the annotated fields, and give a public class its public address, which pickles record."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    if replacements := getattr(cls, "_replacements", None):
        cls.__init__ = _advising(cls.__init__, replacements)  # type: ignore[misc]
    if not cls.__name__.startswith("_"):
        cls.__module__ = cls.__module__.partition("._")[0]
    return cls


def _advising(init: Callable[..., None], replacements: dict[str, str]) -> Callable[..., None]:
    @wraps(init)
    def advise(self: Any, /, *args: Any, **parameters: Any) -> None:
        for name in replacements.keys() & parameters:
            raise InvalidParameterError(f"{type(self).__name__} has no parameter {name!r}. {replacements[name]}")
        init(self, *args, **parameters)

    return advise


class Estimator(BaseEstimator):
    __dataclass_fields__: ClassVar[dict[str, Any]]
    n_features_in_: int
    _learned: ClassVar[tuple[str, ...]] = ()  # private attributes that a fit would otherwise build on
    _replacements: ClassVar[dict[str, str]] = {}  # for parameters that users know from elsewhere, what to write instead

    def __getstate__(self) -> dict[str, Any]:
        return state.save(self.__dict__)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state.restore(self, saved)

    def _is_sound(self) -> bool:
        """Whether restored attributes agree well enough for native code. The model may be unfitted."""
        return True

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _raise_not_fitted(self) -> NoReturn:
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` before using it.")


Method = Callable[Concatenate[Model, Arguments], Result]


def updates(method: Method[Model, Arguments, Result]) -> Method[Model, Arguments, Result]:
    """Make a method all or nothing: it checks the parameters, and on failure leaves the model as it was.

    The method must replace attributes rather than change them in place.
    """

    @wraps(method)
    def all_or_nothing(self: Model, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        self._check_parameters()
        before = dict(self.__dict__)
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    return all_or_nothing


def fits(method: Method[Model, Arguments, Result]) -> Method[Model, Arguments, Result]:
    """The same, for a method that starts afresh unless `warm_start` is set."""

    @wraps(method)
    def afresh(self: Model, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not getattr(self, "warm_start", False):
            _forget_fit(self)
        return method(self, *args, **kwargs)

    return updates(afresh)


def _forget_fit(model: Estimator) -> None:
    parameters = {parameter.name for parameter in fields(model)}
    for name, value in list(vars(model).items()):
        if name not in parameters and (name.endswith("_") or name in model._learned or isinstance(value, state.Part)):
            delattr(model, name)

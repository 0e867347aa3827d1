"""The `score` method of every classifier and regressor."""

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from fastml.metrics._classification import accuracy_score
from fastml.metrics._losses import r2_score


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict` on these rows."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict` on these rows."""
        return r2_score(y, self.predict(X), sample_weight=sample_weight)

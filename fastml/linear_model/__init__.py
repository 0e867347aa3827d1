"""Linear regression and classification."""

from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._regression import ElasticNet, Lasso, LinearRegression, Ridge

__all__ = ["ElasticNet", "Lasso", "LinearRegression", "LogisticRegression", "Ridge"]

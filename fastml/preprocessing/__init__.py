"""Scaling columns."""

from fastml.preprocessing._scalers import MinMaxScaler, StandardScaler

__all__ = ["MinMaxScaler", "StandardScaler"]

"""The number of components with the most Bayesian evidence, by Laplace's approximation (Minka, 2000)."""

import numpy as np
from scipy.special import gammaln

_ROUNDING = 1e-14  # of the largest variance


def likeliest_count(squares: np.ndarray, n_rows: int) -> int:
    """`squares` has every direction's sum of squares, largest first. At least one direction is left as noise."""
    width = len(squares)
    if width == 1 or not squares[0]:
        return 1
    spectrum = np.maximum(squares / squares[0], _ROUNDING)
    k = np.arange(1, min(width - 1, int(np.sum(spectrum > _ROUNDING))) + 1)
    noise = np.cumsum(spectrum[::-1])[::-1][k] / (width - k)
    halves, n_angles = (width - k + 1) / 2, width * k - k * (k + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    fit = -n_rows / 2 * (np.cumsum(np.log(spectrum[k - 1])) + (width - k) * np.log(noise))
    volume = (n_angles + k) * np.log(2 * np.pi / n_rows) - _log_curvatures(spectrum, noise)
    return int(k[(prior + fit + volume / 2).argmax()])


def _log_curvatures(spectrum: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each count, the log determinant of one row's Hessian in the angles between directions."""
    kept, totals = 0.0, []
    for last, level in enumerate(noise):
        kept += _log_sum(spectrum[last] - spectrum[last + 1 :]) + _log_sum(1 / spectrum[last] - 1 / spectrum[:last])
        totals.append(kept + (len(spectrum) - last - 1) * _log_sum(1 / level - 1 / spectrum[: last + 1]))
    return np.array(totals)


def _log_sum(gaps: np.ndarray) -> float:
    return float(np.log(np.maximum(gaps, _ROUNDING**2)).sum())

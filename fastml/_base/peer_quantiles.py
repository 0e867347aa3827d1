"""Exact weighted quantiles of values that are spread over peers, by narrowing a bracket around each."""

import numpy as np

from fastml._base.peers import peers

_PROPOSALS = 64  # from each peer, for each group and step


class _Group:
    """One peer's values in a group."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        order = values.argsort()
        self.values, self.passed = values[order], np.append(0, weights[order].cumsum())

    def weight_up_to(self, cuts: np.ndarray) -> np.ndarray:
        return self.passed[self.values.searchsorted(cuts, "right")]

    def propose(self, low: float, high: float) -> np.ndarray:
        """Evenly spaced ones from strictly between the two."""
        inside = self.values[self.values.searchsorted(low, "right") : self.values.searchsorted(high)]
        return inside[np.linspace(0, len(inside) - 1, min(len(inside), _PROPOSALS)).astype(np.intp)]


def shared_quantiles(groups: list[tuple[np.ndarray, np.ndarray]], quantile: float) -> np.ndarray:
    """For each group of (values, weights), the middle of the interval that minimises the pinball loss, or else 0."""
    mine = [_Group(*group) for group in groups]
    totals = peers().sum(np.array([group.passed[-1] for group in mine]))
    # The interval runs from the first value that reaches the quantile's weight to the first that passes it.
    wanted = np.concatenate([(quantile - 1e-12) * totals, (quantile + 1e-12) * totals])
    ends = _first_reaching(mine + mine, wanted).reshape(2, -1)
    return np.where(totals > 0, ends[0] / 2 + ends[1] / 2, 0)


def _first_reaching(groups: list[_Group], wanted: np.ndarray) -> np.ndarray:
    lows, highs = np.full(len(groups), -np.inf), np.full(len(groups), np.inf)
    while True:
        proposed = peers().combine([group.propose(lows[k], highs[k]) for k, group in enumerate(groups)], _pool)
        if not any(map(len, proposed)):
            return highs
        passed = peers().sum(tuple(group.weight_up_to(proposed[k]) for k, group in enumerate(groups)))
        for k, cuts in enumerate(proposed):
            place = passed[k].searchsorted(wanted[k])
            lows[k], highs[k] = np.concatenate([[lows[k]], cuts, [highs[k]]])[place : place + 2]


def _pool(each: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.unique(np.concatenate(proposals)) for proposals in zip(*each, strict=True)]

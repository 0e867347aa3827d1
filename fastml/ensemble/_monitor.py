"""Follows held-out rows round by round, and says when to stop."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastml._base.examples import Examples
from fastml._base.tables import RawTable
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml.ensemble._eval_metrics import Metric
from fastml.ensemble._stages import Stage
from fastml.tree._model import TreeModel


@dataclass
class WatchedSet:
    examples: Examples
    table: Table
    scores: np.ndarray


def encode_finite(model: TreeModel, X: RawTable) -> Table:
    table = model._encode(X)
    table.read_all()
    model._check_finite(table)
    return table


class Monitor:
    """Early stopping follows the last metric on the last set, as in XGBoost."""

    def __init__(
        self,
        sets: list[WatchedSet],
        metrics: list[Metric],
        to_predictions: Callable[[np.ndarray], np.ndarray],
        patience: int,
        team: Team,
    ) -> None:
        self.sets, self.metrics, self.to_predictions = sets, metrics, to_predictions
        self.patience, self.team = patience, team
        self.history: dict[str, dict[str, list[float]]] = {
            f"validation_{index}": {metric.name: [] for metric in metrics} for index in range(len(sets))
        }
        self.best_round = 0

    def add_round(self, stage: Stage) -> None:
        for watched, history in zip(self.sets, self.history.values(), strict=True):
            watched.scores = stage.added_to(watched.scores, watched.table, self.team)
            y, predictions = watched.examples.y.reshape(len(watched.scores), -1), self.to_predictions(watched.scores)
            for metric in self.metrics:
                with np.errstate(all="ignore"):
                    value = metric.of_all_peers(
                        y, watched.scores if metric.takes_raw_scores else predictions, watched.examples.weights
                    )
                if not np.isfinite(value):
                    raise ValueError(f"eval_metric {metric.name!r} came to {value}: it is not defined for this y.")
                history[metric.name].append(value)
        sign = -1 if self.metrics[-1].higher_is_better else 1
        if sign * self.followed[-1] < sign * self.followed[self.best_round]:
            self.best_round = len(self.followed) - 1

    @property
    def followed(self) -> list[float]:
        return self.history[f"validation_{len(self.sets) - 1}"][self.metrics[-1].name]

    def should_stop(self) -> bool:
        return 0 < self.patience < len(self.followed) - self.best_round

    def latest(self) -> str:
        return f"{self.metrics[-1].name} {self.followed[-1]:.5g}"

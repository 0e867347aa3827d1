"""A forest among peers: each grows some of the trees, from its own rows alone."""

import numpy as np

from fastml._base.examples import Examples
from fastml._base.parameters import InvalidParameterError
from fastml._base.peers import peers
from fastml._base.warnings import warn

# The share of y's variance that may lie between the peers, and how many times what chance alone would put there.
_TOLERATED_SHARE, _TIMES_CHANCE = 0.05, 10
_REMEDY = (
    "Each tree of a distributed forest sees one worker's rows, so shuffle the rows among the partitions first. "
    "XGBClassifier and XGBRegressor take rows in any order."
)


def own_members(members: range, examples: Examples) -> range:
    """This peer's trees: at least one, and otherwise in proportion to the weight of its rows."""
    if peers().size == 1 or not members:
        return members
    weights = np.array(peers().gather(len(examples.y) if examples.weights is None else examples.weights.sum()))
    if len(members) < len(weights):
        raise InvalidParameterError(f"n_estimators must allow a new tree for each of the {len(weights)} workers.")
    counts, owed = np.ones(len(weights), int), weights / weights.sum() * len(members)
    for _ in range(len(members) - len(weights)):
        counts[np.argmax(owed - counts)] += 1
    return members[counts[: peers().rank].sum() :][: counts[peers().rank]]


def check_mixed(examples: Examples, all_classes: list[np.ndarray]) -> None:
    """Averaging is sound only if each peer's rows are a fair sample of them all."""
    for output, y in enumerate(examples.y.T):
        if all_classes:
            shares = np.bincount(y, minlength=len(all_classes[output])) / len(y)
            summary: tuple = len(y), shares, shares @ (1 - shares)
        else:
            summary = len(y), y.mean(keepdims=True), y.var() if np.ptp(y) else 0
        sizes, means, variances = map(np.array, zip(*peers().gather(summary), strict=True))
        _check_alike(sizes, means, variances)
        if all_classes and (rare := all_classes[output][2 * sizes @ (means > 0) <= sizes.sum()].tolist()):
            warn(f"Half of the trees or more never see the classes {rare}, and will outvote the rest. {_REMEDY}")


def _check_alike(sizes: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
    between = sizes @ ((means - np.average(means, 0, sizes)) ** 2).sum(axis=1)
    if not variances.any():
        if not np.allclose(means, means[0], rtol=1e-12, atol=0):
            raise ValueError(f"Each worker holds a single value of y, so no tree can learn anything. {_REMEDY}")
    elif (share := between / (between + sizes @ variances)) > max(
        _TOLERATED_SHARE, _TIMES_CHANCE * (len(sizes) - 1) / sizes.sum()
    ):
        warn(f"The rows seem to be sorted: {share:.0%} of the variation in y lies between the workers. {_REMEDY}")

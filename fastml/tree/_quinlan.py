"""ID3 and C4.5: trees with a branch for each category."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from scipy import sparse

from fastml._base.entries import are_below
from fastml._base.estimator import fits, with_parameters
from fastml._base.examples import Examples
from fastml._base.names import check_columns
from fastml._base.parameters import ClassWeight, Jobs, NonNegative, Range
from fastml._base.state import Part
from fastml._base.tables import read_table
from fastml._base.threads import team_for
from fastml._native.cart.multiway import MultiwayGrower
from fastml._native.cart.ranks import RankedTable
from fastml._native.cart.router import Router
from fastml._native.cart.targets import Impurity, Targets
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml.tree._bins import BYTE_CODES, Bins, find_bins
from fastml.tree._growth import LIMITS_DOC
from fastml.tree._nodes import Nodes
from fastml.tree._nursery import impurity_unit
from fastml.tree._outputs import PredictsClasses
from fastml.tree._pruning import no_help_expected, too_weak
from fastml.tree._shape import Shape
from fastml.tree._single import Notes, _SingleTree

_ROUTED_ROWS = 8192
_PARAMETERS_DOC = f"""Parameters
    ----------
    {LIMITS_DOC}
    class_weight
        A factor for each label, or "balanced".
    n_jobs
        Threads for ranking the columns and for prediction."""


@dataclass(frozen=True, eq=False)
class Branching(Part, saved_name="branching"):
    """Column c's branches lie between cuts[starts[c]:starts[c + 1]]; categories are cut between their codes."""

    cuts: np.ndarray
    starts: np.ndarray

    def _is_sound(self) -> bool:
        return are_below(self.starts, len(self.cuts) + 1) and bool((np.diff(self.starts) >= 0).all())


@with_parameters
class _MultiwayTree(PredictsClasses, _SingleTree):
    class_weight: ClassWeight = None
    n_jobs: Jobs = None

    _takes_several_outputs = False
    _spreads_gaps = False

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._nodes: Nodes
            self._branching: Branching

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it as the parameters ask."""
        examples = self._read_examples(read_table(X), y, sample_weight)
        self._learn_columns(examples, self.max_categories)
        table = self._schema.encode(examples.X)
        team = team_for(self.n_jobs, table.n_rows * table.n_columns)
        ranked = self._rank(table, team)
        self._notes = Notes(ranked.columns_with_gaps())
        nodes = self._grow(table, ranked, examples, team)
        self._keep(nodes.collapse(too_weak(nodes, self.ccp_alpha)) if self.ccp_alpha else nodes)
        return self

    def _grow(self, table: Table, ranked: RankedTable, examples: Examples, team: Team) -> Nodes:
        raise NotImplementedError

    def _grow_nodes(
        self, ranked: RankedTable, examples: Examples, bins: Bins | None, least: float, team: Team
    ) -> Nodes:
        unit = impurity_unit(Impurity.ENTROPY, self._class_counts(), 1)
        targets = Targets(examples.y, self._class_counts(), Impurity.ENTROPY)
        grower = MultiwayGrower(ranked, targets, bins, self._rules(ranked.n_rows, unit), least, team)
        weights = np.ones(ranked.n_rows) if examples.weights is None else np.ascontiguousarray(examples.weights)
        (arrays,) = team.map(grower.grow, [weights])
        shape = Shape(arrays.pop("left"), arrays["n_children"])
        nodes = Nodes(**arrays, gain=np.zeros(len(shape.left))).take(np.lexsort([shape.preorder, shape.depth]))
        # Gaps dilute C4.5's children, so a split gains the tree less than it does the rows that it could place.
        below = np.bincount(nodes.shape.parent + 1, nodes.impurity, len(nodes.cover) + 1)[1:]
        gain = np.where(nodes.feature < 0, 0, np.maximum(nodes.impurity - below, 0))
        return replace(nodes, impurity=nodes.impurity * unit, gain=gain * unit)

    def _values(self, X: Any) -> np.ndarray:
        return self._ends(X) @ self._nodes.value

    def _ends(self, X: Any) -> sparse.csr_array:
        nodes, raw = self._fitted_nodes(), read_table(X)
        check_columns(self, raw.shape[1], raw.names)
        table = self._schema.encode(raw)
        table.read_all()
        self._check_finite(table)
        router = Router(nodes, self._branching.cuts, self._branching.starts, self._spreads_gaps)

        def route(start: int) -> sparse.csr_array:
            shares, reached, row_ends = router.route(table, start, min(start + _ROUTED_ROWS, table.n_rows))
            return sparse.csr_array((shares, reached, np.r_[0, row_ends]), (len(row_ends), len(nodes.cover)))

        blocks = team_for(self.n_jobs, table.n_rows * 4).map(route, range(0, table.n_rows, _ROUTED_ROWS))
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, "csr")

    def _is_sound(self) -> bool:
        return not hasattr(self, "_nodes") or (
            self._nodes.feature.max() < self.n_features_in_ == len(self._branching.starts) - 1
        )

    def _fitted_nodes(self) -> Nodes:
        if not hasattr(self, "_nodes"):
            self._raise_not_fitted()
        return self._nodes

    def _missing_left(self) -> np.ndarray:
        return np.zeros(len(self._nodes.cover), bool)

    def _keep(self, nodes: Nodes) -> None:
        self._nodes = nodes


@with_parameters
class ID3Classifier(_MultiwayTree):
    __doc__ = f"""Quinlan's ID3: each node splits on the column of highest information gain, a branch for each category.

    Gaps are one more category. A row that a node has no branch for takes that node's class shares.

    {_PARAMETERS_DOC}
    max_bins
        ID3 has no thresholds. Each value of a numeric column is a category, unless there are more than this many;
        then its categories are this many intervals of about equal weight.
    """

    max_bins: Annotated[int, Range(2, BYTE_CODES)] = 8

    def _grow(self, table: Table, ranked: RankedTable, examples: Examples, team: Team) -> Nodes:
        bins = find_bins(table, ranked.n_categories, examples.weights, self.max_bins, team)
        self._branching = Branching(bins.cuts, bins.starts)
        return self._grow_nodes(ranked, examples, bins, 0, team)


@with_parameters
class C45Classifier(_MultiwayTree):
    __doc__ = f"""Quinlan's C4.5: gain ratio, a branch for each category, thresholds on numbers, and pruning.

    A row with a gap goes down every branch, in proportion to the branches' training weight. Weights count as numbers
    of rows; if they average less than 1, they are scaled up to that.

    {_PARAMETERS_DOC}
    min_branch_weight
        At least two branches of a split must have this much weight.
    confidence
        The confidence level of error-based pruning: lower prunes more, and None not at all.
    """

    min_branch_weight: NonNegative = 2.0
    confidence: Annotated[float, Range(0, 0.5, "(]")] | None = 0.25

    _spreads_gaps = True

    def _grow(self, table: Table, ranked: RankedTable, examples: Examples, team: Team) -> Nodes:
        n_cuts = np.maximum(ranked.n_categories - 1, 0)
        starts = np.r_[0, np.cumsum(n_cuts)]
        self._branching = Branching(np.arange(starts[-1]) - np.repeat(starts[:-1], n_cuts) + 0.5, starts)
        if examples.weights is not None:
            examples = replace(examples, weights=examples.weights / min(1, examples.weights.mean()))
        nodes = self._grow_nodes(ranked, examples, None, self.min_branch_weight, team)
        return nodes if self.confidence is None else nodes.collapse(no_help_expected(nodes, self.confidence))

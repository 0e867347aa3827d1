"""A weighted least-squares problem, with its intercept taken out by centring."""

from collections.abc import Iterable

import numpy as np

from fastml._base.caching import cached_property
from fastml._base.numbers import Numbers
from fastml._base.peers import peers
from fastml._base.sampling import spread_rows
from fastml._base.tables import label_column
from fastml._convex.design import Design

_SMALLEST_SQUARE = 1e-290
_QR_CELLS = 1 << 19


class Squares:
    """The sum over rows of w (y - x.coefs - intercept)^2. Coefficients and targets have a row for each output.

    The sum takes in every peer's rows: `total_rows` of them, of which `n_rows` are here.
    """

    def __init__(
        self,
        numbers: Numbers,
        targets: np.ndarray,
        weights: np.ndarray | None,
        fit_intercept: bool,
        n_jobs: int | None,
        in_float32: bool = False,
    ) -> None:
        self.design = Design(
            numbers, fit_intercept, centre=bool(fit_intercept), n_jobs=n_jobs, in_float32=in_float32, peers=peers()
        )
        self.weights, self.n_rows, self.width = weights, self.design.n_rows, self.design.width - 1
        self.total_rows, self.roots = self.design.share.total, None if weights is None else np.sqrt(weights)[None]
        target_sums = (targets if weights is None else targets * weights[:, None]).sum(axis=0)
        self.total_weight, target_sums = peers().sum((self.n_rows if weights is None else weights.sum(), target_sums))
        self.target_means = target_sums / self.total_weight if fit_intercept else np.zeros(targets.shape[1])
        self.targets = np.subtract(targets.T, self.target_means[:, None], order="C")

    @cached_property
    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix of the centred columns and their products with the targets, from one pass."""
        sums, (gram,) = self.design.sums_and_grams(self.weighted(self.targets), self.roots)
        self._refuse_underflow(gram.diagonal()[:-1])
        self.means = gram[-1, :-1] / self.total_weight
        return gram[:-1, :-1] - np.outer(self.means, self.means * self.total_weight), self._centred(sums)

    @cached_property
    def means(self) -> np.ndarray:
        """From the design's origin. With no intercept they are zero."""
        if not self.design.bias:
            return np.zeros(self.width)
        return self.design.weigh_rows(self.weighted(np.ones((1, self.n_rows))))[0, :-1] / self.total_weight

    @cached_property
    def squared_norms(self) -> np.ndarray:
        squares = self.design.weigh_rows(self.weighted(np.ones((1, self.n_rows))), of_squares=True)[0, :-1]
        return np.maximum(squares - self.means**2 * self.total_weight, 0)

    def gram_of_rows(self) -> np.ndarray:
        """Of the centred rows, times the roots of their weights."""
        gram = self.design.gram_of_rows()
        if self.design.bias:
            shares = self.weighted(np.ones(self.n_rows)) / self.total_weight
            gram -= np.einsum("i,ij->j", shares, gram)
            gram -= np.einsum("ij,j->i", gram, shares)[:, None]
        if self.roots is not None:
            gram *= self.roots
            gram *= self.roots.T
        return gram

    def fitted(self, coefs: np.ndarray) -> np.ndarray:
        """Centred like the targets."""
        return self.design.times(self._with_intercepts(coefs, 0))

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """The weighted products with the centred columns."""
        return self._centred(self.design.weigh_rows(self.weighted(residuals)))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def sum_of_squares(self, residuals: np.ndarray) -> np.ndarray:
        return self.design.peers.sum(np.einsum("ki,ki->k", self.weighted(residuals), residuals))

    def squares_along(self, directions: np.ndarray) -> np.ndarray:
        """The sum of squares of what each direction fits, a few at a time."""
        squares = np.zeros(len(directions))
        for first in range(0, len(directions), 8):
            for block in self._weighted_fits(directions[first : first + 8]):
                squares[first : first + 8] += np.einsum("ki,ki->k", block, block)
        return self.design.peers.sum(squares)

    def triangle_along(self, directions: np.ndarray) -> np.ndarray:
        """R of a QR factorisation of what the directions fit."""
        return self._triangle(block.T for block in self._weighted_fits(directions))

    def triangle(self) -> tuple[np.ndarray, np.ndarray]:
        """R and Q.T @ targets of a QR factorisation, taken a block of rows at a time."""
        step = max(4 * self.width, _QR_CELLS // self.width)
        firsts = range(0, self.n_rows, step)
        joined = self._triangle(np.hstack(self.dense_rows(slice(first, first + step))) for first in firsts)
        return joined[: self.width, : self.width], joined[: self.width, self.width :]

    def equivalent_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Dense rows and targets that pose the same problem: for wide data, or where a triangle would save little."""
        return self.dense_rows(slice(None)) if self.design.peers.size == 1 else self.triangle()

    def dense_rows(self, chosen: slice) -> tuple[np.ndarray, np.ndarray]:
        """Centred rows and their targets, times the roots of their weights."""
        roots = 1 if self.roots is None else self.roots[0, chosen, None]
        return (self.design.rows(chosen)[:, :-1] - self.means) * roots, self.targets.T[chosen] * roots

    def of_columns(self, chosen: np.ndarray, output: int) -> "Squares":
        numbers, targets = self.design.numbers_of_columns(chosen), self.targets[output, :, None]
        return Squares(numbers, targets, self.weights, bool(self.design.bias), self.design.team.size)

    def in_plain_terms(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.design.in_plain_terms(self._with_intercepts(coefs, self.target_means))

    def _weighted_fits(self, directions: np.ndarray) -> Iterable[np.ndarray]:
        for rows, block in self.design.times_by_block(self._with_intercepts(directions, 0)):
            yield block if self.roots is None else block * self.roots[:, rows]

    def _triangle(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        joined: list[np.ndarray] = []
        for block in blocks:
            joined = [_stacked_triangle([*joined, block])]
        self.design.check(joined[0])
        return np.array(self.design.peers.combine(joined[0], _stacked_triangle))

    def _refuse_underflow(self, squares: np.ndarray) -> None:
        """A column whose squares vanish would pass for a constant one."""
        vanishes = squares < _SMALLEST_SQUARE
        if not vanishes.any() or self.design.in_float32:
            return
        varies = vanishes & self.design.rows(spread_rows(self.n_rows, 64))[:, :-1].any(axis=0)
        if varies.any():
            column = label_column(self.design.numbers.names, int(varies.argmax()))
            raise ValueError(f"Column {column} has values too small to compute with. Rescale it.")

    def _with_intercepts(self, coefs: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
        return np.column_stack([coefs, levels - np.einsum("kj,j->k", coefs, self.means)])

    def _centred(self, sums: np.ndarray) -> np.ndarray:
        return sums[:, :-1] - sums[:, -1:] * self.means


def _stacked_triangle(blocks: list[np.ndarray]) -> np.ndarray:
    return np.asarray(np.linalg.qr(np.vstack(blocks), "r"))

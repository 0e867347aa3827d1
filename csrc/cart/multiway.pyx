"""ID3 and C4.5 (Quinlan, 1986 and 1993): trees with a branch for each category.

ID3 picks the highest information gain, and its gaps are one more category. C4.5 picks the highest gain ratio among
the tests with at least average gain, cuts numbers at a threshold, and sends a row with a gap down every branch, each
with its share of the row's weight.
"""

cimport cython
from libc.math cimport INFINITY, NAN, log
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.algorithm cimport lower_bound
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.cart.listing cimport find_listed
from fastml._native.cart.ranks cimport RankedColumn, RankedTable, threshold_between, value_of
from fastml._native.cart.splitter cimport Split, Splitter
from fastml._native.cart.targets cimport Targets, x_log_x
from fastml._native.common.arrays cimport drain
from fastml._native.common.heap cimport priority_queue
from fastml._native.common.team cimport Team

cdef double TIE = 1e-10  # in nats for each unit of weight


cdef struct Test:
    Py_ssize_t feature     # -1 when there is none
    Py_ssize_t n_branches
    double gain            # this and the next two are in nats, times the node's weight
    double merit           # the gain, less what chance or the choice of a threshold would give
    double split_entropy
    uint32_t last_left     # the highest key in the first branch, when the test is a threshold


cdef struct Bud:
    vector[uint32_t] rows
    vector[double] weights
    Py_ssize_t depth
    Test test


@cython.final
cdef class MultiwayGrower:
    """`bins` gives the intervals that ID3 treats as categories. It is None for C4.5."""

    cdef RankedTable table
    cdef Targets targets
    cdef Splitter whole, known  # on a node's rows, and on those of them that have some feature
    cdef Team team
    cdef bint is_c45
    cdef Py_ssize_t max_depth, min_rows_to_split, min_rows, max_leaves
    cdef double min_gain, min_weight_share, min_weight
    cdef double min_branch_weight  # of at least two branches
    cdef vector[vector[int32_t]] branch_of_key
    cdef vector[double] weights, cells
    cdef vector[uint32_t] keys, known_rows
    cdef vector[int32_t] branches, sizes
    cdef vector[Test] tests
    cdef vector[Bud] buds
    cdef vector[int64_t] feature, left, n_children, branch, n_rows
    cdef vector[double] threshold, value, cover, impurity

    def __init__(self, RankedTable table, Targets targets, bins, rules, double min_branch_weight, Team team):
        self.table, self.targets, self.team, self.is_c45 = table, targets, team, bins is None
        self.whole, self.known = [Splitter(table, targets, rules.min_samples_leaf, 0) for _ in range(2)]
        self.max_depth, self.max_leaves = rules.max_depth, rules.max_leaf_nodes
        self.min_rows_to_split = max(rules.min_samples_split, 2 * rules.min_samples_leaf)
        self.min_rows, self.min_gain, self.min_branch_weight = rules.min_samples_leaf, rules.min_gain, min_branch_weight
        self.min_weight_share = rules.min_weight_fraction_leaf
        self.weights.resize(table.n_rows)
        self.branch_of_key.resize(table.n_columns)
        if bins is not None:
            self.place_keys(bins.cuts, bins.starts)

    @cython.boundscheck(False)  # takes the addresses of ends
    cdef int place_keys(self, const double[::1] cuts, const Py_ssize_t[::1] starts) except -1:
        cdef Py_ssize_t column
        cdef const double* first
        cdef uint32_t key
        for column in range(self.table.n_columns):
            first = &cuts[starts[column]]
            for key in range(self.table.columns[column].narrow.size() + self.table.columns[column].wide.size()):
                self.branch_of_key[column].push_back(
                    lower_bound(first, &cuts[starts[column + 1]], value_of(&self.table.columns[column], key)) - first
                )
        return 0

    def grow(self, const double[::1] weights):
        """The nodes' arrays, in the order that they were made. To be called through team.map()."""
        cdef Py_ssize_t row
        self.buds.resize(1)
        for row in range(weights.shape[0]):
            if weights[row] > 0:
                self.buds[0].rows.push_back(row)
                self.buds[0].weights.push_back(weights[row])
                self.min_weight += self.min_weight_share * weights[row]
        self.whole.scanner.min_weight = max(self.min_weight, self.min_branch_weight * (1 - TIE))
        self.known.scanner.min_weight = self.whole.scanner.min_weight
        with nogil:
            self.grow_buds()
        return {
            "feature": drain[int64_t](self.feature, "i8"),
            "left": drain[int64_t](self.left, "i8"),
            "n_children": drain[int64_t](self.n_children, "i8"),
            "branch": drain[int64_t](self.branch, "i8"),
            "n_rows": drain[int64_t](self.n_rows, "i8"),
            "threshold": drain[double](self.threshold, "f8"),
            "value": drain[double](self.value, "f8").reshape(-1, self.targets.width),
            "cover": drain[double](self.cover, "f8"),
            "impurity": drain[double](self.impurity, "f8"),
        }

    cdef int grow_buds(self) except -1 nogil:
        """Best first under a limit on leaves; otherwise newest first, which holds the fewest rows at once."""
        cdef priority_queue[pair[double, Py_ssize_t]] splittable
        cdef Py_ssize_t index, n_leaves = 1
        cdef Test test
        self.branch.push_back(-1)
        while True:
            for index in range(<Py_ssize_t>self.cover.size(), <Py_ssize_t>self.buds.size()):
                self.examine(index)
                test = self.buds[index].test = self.choose()
                if test.feature >= 0:
                    splittable.push(pair[double, Py_ssize_t](test.merit if self.max_leaves else index, -index))
                else:
                    release(&self.buds[index])
            if splittable.empty() or self.team.is_interrupted():
                return 0
            index = -splittable.top().second
            splittable.pop()
            if not self.max_leaves or n_leaves + self.buds[index].test.n_branches - 1 <= self.max_leaves:
                n_leaves += self.buds[index].test.n_branches - 1
                self.divide(index)
            release(&self.buds[index])

    cdef int load(self, Bud* bud) except -1 nogil:
        cdef size_t i
        for i in range(bud.rows.size()):
            self.weights[bud.rows[i]] = bud.weights[i]
        self.keys.resize(bud.rows.size())
        self.branches.resize(bud.rows.size())
        return self.whole.load(bud.rows.data(), bud.rows.size(), self.weights.data())

    cdef int examine(self, Py_ssize_t index) except -1 nogil:
        """Record a node as a leaf, and list the tests that could split it."""
        cdef Bud* bud = &self.buds[index]
        cdef Py_ssize_t column, count = bud.rows.size()
        cdef Test test
        self.load(bud)
        self.feature.push_back(-1)
        self.left.push_back(0)
        self.n_children.push_back(0)
        self.threshold.push_back(NAN)
        self.n_rows.push_back(count)
        self.cover.push_back(self.whole.tally.weight)
        self.impurity.push_back(self.whole.tally.impurity)
        self.value.insert(self.value.end(), self.whole.tally.value.begin(), self.whole.tally.value.end())
        self.tests.clear()
        if self.whole.tally.is_pure or count < self.min_rows_to_split or bud.depth >= self.max_depth:
            return 0
        for column in range(self.table.n_columns):
            if column % 64 == 0 and self.team.is_interrupted():
                break
            if self.table.columns[column].is_listed and not find_listed(
                &self.whole.listing, self.table, column, self.whole.items.data()
            ):
                continue
            test.feature = column
            if self.try_threshold(&test) if self.is_threshold(column) else self.try_branches(&test):
                if test.merit > -TIE * self.whole.tally.weight:
                    self.tests.push_back(test)
        return 0

    cdef inline bint is_threshold(self, Py_ssize_t column) noexcept nogil:
        return self.is_c45 and not self.table.columns[column].categorical

    cdef Test choose(self) noexcept nogil:
        """Ties go to the earlier column. ID3 splits even for no gain, as it must for parity; C4.5 does not."""
        cdef double weight = self.whole.tally.weight, mean = 0, top = -INFINITY, score
        cdef Test test, best = Test(-1, 0, 0, 0, 0, 0)
        for test in self.tests:
            mean += test.merit / self.tests.size()
        for test in self.tests:
            if self.is_c45 and (test.merit < mean - TIE * weight or test.merit <= TIE * weight):
                continue
            score = test.merit / (test.split_entropy if self.is_c45 else weight)
            if score > top + TIE and test.gain + TIE * weight >= self.min_gain * self.cover[0]:
                best, top = test, score
        return best

    cdef int try_threshold(self, Test* test) except -1 nogil:
        """As in C4.5's Release 8, the gain pays for naming one threshold among the candidates."""
        cdef Py_ssize_t i
        cdef RankedColumn* column = &self.table.columns[test.feature]
        cdef double known_weight = self.whole.tally.weight
        cdef Split split
        split.merit = -INFINITY
        if column.has_missing:
            self.whole.read_keys(test.feature, self.keys.data())
            self.known_rows.clear()
            for i in range(self.whole.tally.count):
                if self.keys[i] != column.missing:
                    self.known_rows.push_back(self.whole.tally.rows[i])
            if <Py_ssize_t>self.known_rows.size() < 2 * self.min_rows:
                return False
            self.known.load(self.known_rows.data(), self.known_rows.size(), self.weights.data())
            self.known.try_feature(test.feature, &split)
            known_weight = self.known.tally.weight
        else:
            self.whole.try_feature(test.feature, &split)
        if split.merit == -INFINITY:
            return False
        test.n_branches, test.last_left = 2, split.last_left
        test.gain, test.merit = split.gain, split.gain - log(split.n_candidates)
        test.split_entropy = self.entropy_of_gaps(known_weight) - (
            x_log_x(self.targets, split.left_weight) + x_log_x(self.targets, known_weight - split.left_weight)
        )
        return True

    cdef inline double entropy_of_gaps(self, double known_weight) noexcept nogil:
        """A split's entropy, but for its branches' terms. The rows with a gap count as one more branch."""
        cdef double weight = self.whole.tally.weight
        return x_log_x(self.targets, weight) - x_log_x(self.targets, weight - known_weight)

    cdef Py_ssize_t assign_branches(self, const Test* test) noexcept nogil:
        """Each loaded row's branch. Returns that of the gaps, which is the last."""
        cdef RankedColumn* column = &self.table.columns[test.feature]
        cdef vector[int32_t]* intervals = &self.branch_of_key[test.feature]
        cdef bint is_threshold = self.is_threshold(test.feature)
        cdef Py_ssize_t i, gap = 2 if is_threshold else intervals.back() + 1 if intervals.size() else column.missing
        self.whole.read_keys(test.feature, self.keys.data())
        for i in range(self.whole.tally.count):
            if self.keys[i] == column.missing:
                self.branches[i] = gap
            elif is_threshold:
                self.branches[i] = self.keys[i] > test.last_left
            else:
                self.branches[i] = intervals[0][self.keys[i]] if intervals.size() else self.keys[i]
        return gap

    cdef int try_branches(self, Test* test) except -1 nogil:
        cdef Py_ssize_t i, k, heavy = 0, gap = self.assign_branches(test), width = self.targets.width
        cdef double weight, known_weight = 0, branch_terms = 0, class_weight
        self.cells.clear()
        self.cells.resize((gap + 1) * width)
        self.sizes.clear()
        self.sizes.resize(gap + 1)
        for i in range(self.whole.tally.count):
            self.cells[self.branches[i] * width + self.whole.tally.labels[i]] += self.whole.tally.of_rows[i]
            self.sizes[self.branches[i]] += 1
        test.n_branches, test.gain = 0, 0
        for i in range(gap if self.is_c45 else gap + 1):
            weight = 0
            for k in range(width if self.sizes[i] else 0):
                weight += self.cells[i * width + k]
                test.gain += x_log_x(self.targets, self.cells[i * width + k])
            if self.sizes[i] and (self.sizes[i] < self.min_rows or weight < self.min_weight):
                return False
            branch_terms, known_weight = branch_terms + x_log_x(self.targets, weight), known_weight + weight
            test.n_branches += self.sizes[i] > 0
            heavy += self.sizes[i] > 0 and weight >= self.min_branch_weight * (1 - TIE)
        for k in range(width):
            class_weight = self.whole.tally.total[k] - (self.cells[gap * width + k] if self.is_c45 else 0)
            test.gain -= x_log_x(self.targets, class_weight)
        test.gain += x_log_x(self.targets, known_weight) - branch_terms
        test.merit = test.gain - self.whole.chance_gain(test.feature, test.n_branches)
        test.split_entropy = self.entropy_of_gaps(known_weight) - branch_terms
        return heavy >= 2

    cdef int divide(self, Py_ssize_t index) except -1 nogil:
        cdef Test test = self.buds[index].test
        self.load(&self.buds[index])
        cdef Py_ssize_t i, code, gap = self.assign_branches(&test), first = self.buds.size()
        cdef vector[double] shares = vector[double](gap + 1)
        cdef vector[Py_ssize_t] child_of = vector[Py_ssize_t](gap + 1)
        cdef double known_weight = 0
        for i in range(self.whole.tally.count):
            shares[self.branches[i]] += self.whole.tally.of_rows[i]
        for code in range(gap if self.is_c45 else gap + 1):
            if shares[code] > 0:
                child_of[code], known_weight = self.branch.size(), known_weight + shares[code]
                self.branch.push_back(code if code < gap else -1)
        self.feature[index] = test.feature
        self.left[index], self.n_children[index] = first, self.branch.size() - first
        if self.is_threshold(test.feature):
            self.threshold[index] = self.threshold_of(&test)
        self.buds.resize(self.branch.size())
        cdef Bud* bud = &self.buds[index]
        for code in range(first, <Py_ssize_t>self.buds.size()):
            self.buds[code].depth = bud.depth + 1
        for i in range(<Py_ssize_t>bud.rows.size()):
            if child_of[self.branches[i]]:
                add_row(&self.buds[child_of[self.branches[i]]], bud.rows[i], bud.weights[i])
                continue
            for code in range(first, <Py_ssize_t>self.buds.size()):
                add_row(&self.buds[code], bud.rows[i], bud.weights[i] * shares[self.branch[code]] / known_weight)
        return 0

    cdef double threshold_of(self, const Test* test) noexcept nogil:
        cdef uint32_t key, above = self.table.columns[test.feature].missing
        for key in self.keys:
            if key > test.last_left:
                above = min(above, key)
        return threshold_between(&self.table.columns[test.feature], test.last_left, above)


cdef inline int add_row(Bud* bud, uint32_t row, double weight) except -1 nogil:
    if weight > 0:
        bud.rows.push_back(row)
        bud.weights.push_back(weight)
    return 0


cdef inline int release(Bud* bud) except -1 nogil:
    bud.rows.clear()
    bud.rows.shrink_to_fit()
    bud.weights.clear()
    bud.weights.shrink_to_fit()
    return 0

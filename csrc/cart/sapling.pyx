"""A CART tree while it grows, and once it has."""

cimport cython
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.ranks cimport RankedColumn, RankedTable, threshold_between
from fastml._native.cart.scanner cimport clipped
from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport LABELS, SCALAR, Targets
from fastml._native.common.arrays cimport drain
from fastml._native.common.bitset cimport bitset_bytes, put_bit
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.trees.recorder cimport Recorder


cdef enum:
    LOOK_AHEAD = 8


@cython.final
cdef class Sapling:
    def __init__(self, Targets targets):
        self.targets, self.n_values, self.branches = targets, targets.n_values, []
        self.limbs.resize(1)

    cdef void clear(self) noexcept nogil:
        self.nodes.clear()
        self.values.clear()
        self.sets.clear()

    cdef Py_ssize_t add_node(self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t depth, uint64_t seed) except -1 nogil:
        cdef Node node
        node.start, node.count, node.depth, node.seed = start, count, depth, seed
        node.left, node.graft, node.split.merit, node.threshold = 0, 0, -INFINITY, NAN
        node.bounds.low, node.bounds.high = -INFINITY, INFINITY
        self.nodes.push_back(node)
        return self.nodes.size() - 1

    cdef int describe(self, Py_ssize_t index, Tally tally) except -1 nogil:
        cdef Node* node = &self.nodes[index]
        node.weight, node.impurity = tally.weight, tally.impurity
        node.value, node.pure_label = self.values.size(), -1
        cdef double bounded = clipped(tally.value.back(), node.bounds)
        if bounded != tally.value.back():
            if self.targets.is_classes:
                self.values.push_back(1 - bounded)
            self.values.push_back(bounded)
        elif tally.is_pure and self.targets.form == LABELS:
            node.pure_label = tally.labels[0]
        elif self.targets.form == SCALAR and self.targets.is_classes:
            if tally.is_pure:
                node.pure_label = <int32_t>tally.value[0]
            else:
                self.values.push_back(tally.other_share)
                self.values.push_back(tally.value[0])
        else:
            self.values.insert(self.values.end(), tally.value.begin(), tally.value.end())
        return 0

    cdef int keep_sides(self, Py_ssize_t index, const uint8_t* sides, Py_ssize_t n_categories) except -1 nogil:
        cdef Py_ssize_t code, start = self.sets.size()
        self.nodes[index].sides = start
        self.sets.resize(start + bitset_bytes(n_categories))
        for code in range(n_categories):
            put_bit(&self.sets[start], code, sides[code])
        return 0

    cdef int graft(self, Py_ssize_t index, Sapling branch) except -1:
        """Replace a node by a tree that was grown from it elsewhere, without copying that."""
        self.branches.append(branch)
        self.nodes[index].graft = self.limbs.size()
        self.limbs.push_back(branch.as_limb())
        return 0

    cdef Limb as_limb(self) noexcept nogil:
        return Limb(self.nodes.data(), self.values.data(), self.sets.data())


@cython.final
cdef class Harvest:
    """Grown trees: the arrays of a TreeStore, each leaf's size and impurity, and if wanted the splits' values."""

    def __init__(self, RankedTable table, Py_ssize_t n_values, bint keeps_inner_values):
        self.table, self.recorder, self.keeps_inner_values = table, Recorder(n_values), keeps_inner_values

    cdef int add(self, Sapling tree) except -1 nogil:
        """Breadth first."""
        tree.limbs[0] = tree.as_limb()
        cdef vector[Place] splits, order = vector[Place](1, Place(tree.nodes.data(), tree.limbs.data()))
        cdef size_t position = 0
        cdef Place at
        self.recorder.begin_tree()
        self.pure_rows.clear()
        self.pure_rows.resize(tree.n_values, -1)
        while position < order.size():
            at, position = order[position], position + 1
            prefetch(&order[min(position + LOOK_AHEAD, order.size() - 1)].node.left)
            prefetch(&order[min(position + LOOK_AHEAD, order.size() - 1)].node.split)
            if at.node.graft:
                at = Place(tree.limbs[at.node.graft].nodes, &tree.limbs[at.node.graft])
            if at.node.left:
                self.add_split(at.node, at.limb.values + at.node.value, at.limb.sets)
                splits.push_back(at)
                order.push_back(Place(at.limb.nodes + at.node.left, at.limb))
                order.push_back(Place(at.limb.nodes + at.node.left + 1, at.limb))
            else:
                self.add_leaf(at.node, at.limb.values + at.node.value)
        self.place_thresholds(splits)
        return 0

    cdef int add_leaf(self, const Node* node, const double* value) except -1 nogil:
        """The pure leaves of a class share one row, which keeps a forest small and its values in cache."""
        cdef vector[double] one_hot
        self.n_rows.push_back(node.count)
        self.impurities.push_back(node.impurity)
        if node.pure_label < 0:
            return self.recorder.add_leaf(self.recorder.add_value(value), node.weight)
        if self.pure_rows[node.pure_label] < 0:
            one_hot.resize(self.recorder.n_values)
            one_hot[node.pure_label] = 1
            self.pure_rows[node.pure_label] = self.recorder.add_value(one_hot.data())
        return self.recorder.add_leaf(self.pure_rows[node.pure_label], node.weight)

    cdef int add_split(self, const Node* node, const double* value, const uint8_t* sets) except -1 nogil:
        cdef const RankedColumn* column = &self.table.columns[node.split.feature]
        self.recorder.add_split(node.split.feature, 0, node.split.missing_left, max(node.split.gain, 0))
        if column.categorical:
            self.recorder.add_categories(sets + node.sides, column.missing)
        if self.keeps_inner_values:
            self.medians.insert(self.medians.end(), value, value + self.recorder.n_values)
        return 0

    cdef void place_thresholds(self, const vector[Place]& splits) noexcept nogil:
        """These reads are all over the table. In a loop of their own, they wait for memory together."""
        cdef double* thresholds = self.recorder.threshold.data() + self.recorder.threshold.size() - splits.size()
        cdef const RankedColumn* column
        cdef const Node* node
        cdef size_t i
        for i in range(splits.size()):
            node = splits[i].node
            column = &self.table.columns[node.split.feature]
            if not column.categorical:
                thresholds[i] = node.threshold
                if isnan(node.threshold):
                    thresholds[i] = threshold_between(column, node.below, node.above)

    cdef dict take(self):
        return self.recorder.take() | {
            "n_rows": drain[int32_t](self.n_rows, "i4"),
            "impurity": drain[double](self.impurities, "f8"),
            "medians": drain[double](self.medians, "f8").reshape(-1, self.recorder.n_values),
        }

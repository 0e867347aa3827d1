"""A CART tree while it grows."""

cimport cython
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.ranks cimport RankedTable, threshold_between
from fastml._native.cart.scanner cimport clipped
from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport LABELS, SCALAR, Targets
from fastml._native.common.arrays cimport drain
from fastml._native.common.bitset cimport bitset_bytes, put_bit
from fastml._native.trees.recorder cimport Recorder

ctypedef Node* NodePointer


@cython.final
cdef class Sapling:
    def __init__(self, Targets targets):
        self.targets, self.n_values = targets, targets.n_values

    cdef void clear(self) noexcept nogil:
        self.nodes.clear()
        self.values.clear()
        self.sets.clear()

    cdef Py_ssize_t add_node(self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t depth, uint64_t seed) except -1 nogil:
        cdef Node node
        node.start, node.count, node.depth, node.seed = start, count, depth, seed
        node.left, node.split.merit, node.threshold = 0, -INFINITY, NAN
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

    cdef int graft(self, Py_ssize_t index, Sapling branch) except -1 nogil:
        """Replace a node by a tree that was grown from it elsewhere."""
        cdef Py_ssize_t position, shift = self.nodes.size() - 1
        cdef Node node
        for position in range(<Py_ssize_t>branch.nodes.size()):
            node = branch.nodes[position]
            node.left += shift if node.left else 0
            node.value += self.values.size()
            node.sides += self.sets.size()
            if position:
                self.nodes.push_back(node)
            else:
                self.nodes[index] = node
        self.values.insert(self.values.end(), branch.values.begin(), branch.values.end())
        self.sets.insert(self.sets.end(), branch.sets.begin(), branch.sets.end())
        return 0

    cdef dict export(self, RankedTable table, bint with_inner_values):
        """The arrays of a TreeStore, each leaf's size and impurity, and if wanted the splits' values."""
        cdef const int64_t[::1] sizes = table.n_categories
        cdef Recorder recorder = Recorder(self.n_values)
        cdef vector[Py_ssize_t] order = vector[Py_ssize_t](1, 0)
        cdef vector[int32_t] n_rows, pure_rows = vector[int32_t](self.n_values, -1)
        cdef vector[double] impurities, medians
        cdef vector[NodePointer] splits
        cdef size_t position = 0
        cdef Node* node
        cdef double* value
        with nogil:
            recorder.begin_tree()
            while position < order.size():
                node = &self.nodes[order[position]]
                value = self.values.data() + node.value
                position += 1
                if not node.left:
                    recorder.add_leaf(value_row(recorder, node.pure_label, value, pure_rows.data()), node.weight)
                    n_rows.push_back(node.count)
                    impurities.push_back(node.impurity)
                    continue
                splits.push_back(node)
                order.push_back(node.left)
                order.push_back(node.left + 1)
                recorder.add_split(node.split.feature, 0, node.split.missing_left, max(node.split.gain, 0))
                if sizes[node.split.feature]:
                    recorder.add_categories(&self.sets[node.sides], sizes[node.split.feature])
                if with_inner_values:
                    medians.insert(medians.end(), value, value + self.n_values)
            # These reads are all over the table. In a loop of their own, they wait for memory together.
            for position in range(splits.size()):
                node = splits[position]
                if not sizes[node.split.feature]:
                    if isnan(node.threshold):
                        node.threshold = threshold_between(&table.columns[node.split.feature], node.below, node.above)
                    recorder.threshold[position] = node.threshold
        return recorder.take() | {
            "n_rows": drain[int32_t](n_rows, "i4"),
            "impurity": drain[double](impurities, "f8"),
            "medians": drain[double](medians, "f8").reshape(-1, self.n_values),
        }


cdef int32_t value_row(Recorder recorder, int32_t pure_label, const double* value, int32_t* pure_rows) except -1 nogil:
    """The pure leaves of a class share one row, which keeps a forest small and its values in cache."""
    cdef vector[double] one_hot
    if pure_label < 0:
        return recorder.add_value(value)
    if pure_rows[pure_label] < 0:
        one_hot.resize(recorder.n_values)
        one_hot[pure_label] = 1
        pure_rows[pure_label] = recorder.add_value(one_hot.data())
    return pure_rows[pure_label]

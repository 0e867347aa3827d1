"""Grows one second-order tree at a time on a binned table."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, uint8_t, uint64_t
from libc.string cimport memset
from libcpp.algorithm cimport upper_bound
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.common.bitset cimport has_bit
from fastml._native.common.heap cimport priority_queue
from fastml._native.common.random cimport random_bits
from fastml._native.common.simd cimport Pair
from fastml._native.common.team cimport Team
from fastml._native.trees.bag cimport Bag
from fastml._native.trees.binned cimport SORTED, BinnedTable, Feature
from fastml._native.trees.column_sampler cimport ColumnSampler
from fastml._native.trees.evaluator cimport Evaluator, Node
from fastml._native.trees.gain cimport Bounds, Penalties, leaf_weight
from fastml._native.trees.partition cimport Leaf, Partition
from fastml._native.trees.recorder cimport Recorder
from fastml._native.trees.refits cimport Refit
from fastml._native.trees.splits cimport Split


cdef enum:
    BATCH_NODES = 256


@cython.final
cdef class Grower:
    cdef BinnedTable table
    cdef Partition partition
    cdef ColumnSampler sampler
    cdef Evaluator evaluator
    cdef vector[Node]* nodes
    cdef Penalties penalties
    cdef Py_ssize_t max_depth, max_leaves, min_split_rows
    cdef double learning_rate, max_step, min_gain_rate, pruning_gamma, leaf_price_rate
    cdef bint best_first, draws_until_split
    cdef priority_queue[pair[double, Py_ssize_t]] splittable  # (priority, minus the node's number)
    cdef vector[Py_ssize_t] batch, order
    cdef vector[Leaf] leaves

    def __init__(self, BinnedTable table, rules, Team team, add_up=None):
        """Among peers, `add_up` replaces an array by its sum over them all."""
        self.table = table
        self.max_depth, self.max_leaves = rules.max_depth or INT32_MAX, rules.max_leaves or INT32_MAX // 2
        self.learning_rate, self.max_step = rules.learning_rate, rules.max_delta_step or INFINITY
        self.min_split_rows, self.min_gain_rate = rules.min_split_rows, rules.min_gain_rate
        self.pruning_gamma, self.leaf_price_rate = rules.pruning_gamma, rules.leaf_price_rate
        self.best_first = rules.grow_policy == "lossguide" and rules.max_leaves > 0
        self.draws_until_split = rules.draws_until_split
        self.partition = Partition(table, min(self.max_leaves, 1 << min(self.max_depth, 30)), team)
        self.sampler = ColumnSampler(
            table.n_table_columns, rules.colsample_bytree, rules.colsample_bylevel, rules.colsample_bynode
        )
        self.evaluator = Evaluator(table, self.partition, self.sampler, rules, team, add_up)
        self.nodes, self.penalties = &self.evaluator.nodes, self.evaluator.finder.penalties

    def add_tree(self, goal, Bag bag, uint64_t seed, double[::1] scores, Recorder recorder):
        """Fit a tree to a TreeGoal, record it, and add its predictions to `scores`. Returns its leaves' sizes."""
        cdef const double[:, ::1] gradients = goal.gradients
        cdef double factor = 1 if bag is None else bag.amplification
        cdef Pair absolute_sums = Pair.of(goal.absolute_gradient * factor, goal.hessian * factor)
        cdef Refit refit = goal.refit
        self.evaluator.finder.chance_gain = goal.squared_gradient / goal.hessian if goal.hessian else 0
        with nogil:
            self.partition.reset(bag)
            self.sampler.begin_tree(random_bits(seed, 1))
            self.evaluator.begin_tree(<const Pair*>&gradients[0, 0], absolute_sums)
            self.grow(random_bits(seed, 2))
            if self.pruning_gamma or self.leaf_price_rate:
                self.prune()
            self.collect_leaves()
            if refit is not None:
                refit.refit(self.partition, &self.leaves, &scores[0])
            self.record(recorder)
            self.partition.add_to_scores(self.leaves, &scores[0])
        return [self.node(leaf.node).n_rows for leaf in self.leaves]

    cdef int grow(self, uint64_t seed) except -1 nogil:
        cdef Py_ssize_t parent, first_new = 0
        self.add_node(Pair.of(0, INFINITY), Bounds(-self.max_step, self.max_step), 0, seed)
        self.count_rows(0)
        self.evaluator.add_job(0, -1)
        while True:
            self.evaluator.run()
            if self.draws_until_split and self.leaves_to_spare():
                self.search_more_columns(first_new)
            self.choose_batch(first_new)
            if self.batch.empty():
                return 0
            first_new = self.nodes.size()
            for parent in self.batch:
                self.split(parent)
            self.partition.divide()
            for parent in self.batch:
                self.count_rows(self.node(parent).left)
                self.count_rows(self.node(parent).left + 1)
                if self.leaves_to_spare():
                    self.evaluator.add_children(parent)

    cdef int search_more_columns(self, Py_ssize_t first_new) except -1 nogil:
        """A new node whose columns offer no split draws twice as many, until some do or it has tried them all."""
        cdef double share = self.sampler.by_node
        cdef Py_ssize_t index
        while self.sampler.by_node < 1:
            self.sampler.by_node = min(2 * self.sampler.by_node, 1)
            for index in range(first_new, <Py_ssize_t>self.nodes.size()):
                if self.node(index).searched and not self.node(index).split.feature:
                    self.evaluator.add_job(index, -1)
            if self.evaluator.jobs.empty():
                break
            self.evaluator.run()
        self.sampler.by_node = share
        return 0

    cdef void count_rows(self, Py_ssize_t index) noexcept nogil:
        self.node(index).n_rows = self.partition.count(index)
        self.node(index).searched &= self.node(index).n_rows >= self.min_split_rows

    cdef void prune(self) noexcept nogil:
        """From the leaves up, undo each last split that gains less than gamma, and each subtree not worth its price."""
        cdef double price = self.leaf_price_rate * self.node(0).total.h()
        cdef Py_ssize_t index
        cdef Node* node
        cdef Node* children
        for index in reversed(range(<Py_ssize_t>self.nodes.size())):
            node = self.node(index)
            children = self.node(node.left)
            node.worth = node.split.gain - price + children[0].worth + children[1].worth if node.left else 0
            if node.left and (
                node.worth <= 0 or (node.split.gain < self.pruning_gamma and not (children[0].left or children[1].left))
            ):
                self.collapse(index)

    cdef void collapse(self, Py_ssize_t index) noexcept nogil:
        cdef Node* node = self.node(index)
        if node.left:
            self.collapse(node.left)
            self.collapse(node.left + 1)
            self.partition.unite(index, node.left)
            node.left, node.worth = 0, 0

    cdef inline Node* node(self, Py_ssize_t index) noexcept nogil:
        return self.nodes.data() + index

    cdef inline Py_ssize_t leaves_to_spare(self) noexcept nogil:
        return self.max_leaves - (<Py_ssize_t>self.nodes.size() + 1) // 2

    cdef int choose_batch(self, Py_ssize_t first_new) except -1 nogil:
        """The nodes to split next: the one that gains most, or else the oldest."""
        cdef Py_ssize_t index, size = min(self.leaves_to_spare(), 1 if self.best_first else <Py_ssize_t>BATCH_NODES)
        cdef double least_gain = self.min_gain_rate * self.node(0).total.h()
        for index in range(first_new, <Py_ssize_t>self.nodes.size()):
            if self.node(index).split.feature and self.node(index).split.gain >= least_gain:
                self.splittable.push(pair[double, Py_ssize_t](self.node(index).split.gain * self.best_first, -index))
        self.batch.clear()
        while not self.splittable.empty() and (<Py_ssize_t>self.batch.size() < size or size == 0):
            if size:
                self.batch.push_back(-self.splittable.top().second)
            self.splittable.pop()
        return 0

    cdef int add_node(self, Pair total, Bounds bounds, int depth, uint64_t seed) except -1 nogil:
        self.nodes.resize(self.nodes.size() + 1)
        cdef Node* node = &self.nodes.back()
        node.total, node.bounds, node.depth, node.seed = total, bounds, depth, seed
        node.searched = depth < self.max_depth and total.h() >= 2 * self.penalties.min_child_weight
        node.has_heirs = node.searched and depth + 1 < self.max_depth
        return 0

    cdef int split(self, Py_ssize_t index) except -1 nogil:
        self.node(index).left = self.nodes.size()
        cdef Node parent = self.node(index)[0]
        cdef Pair left = parent.split.left, right = parent.total - left
        cdef Bounds left_bounds = parent.bounds, right_bounds = parent.bounds
        cdef int direction = self.evaluator.finder.directions[parent.split.feature.index]
        # Under a monotone constraint, all weights below one child stay on its side of the children's midpoint.
        cdef double middle = (
            leaf_weight(left, self.penalties, parent.bounds) + leaf_weight(right, self.penalties, parent.bounds)
        ) / 2
        if direction > 0:
            left_bounds.upper = right_bounds.lower = middle
        elif direction < 0:
            left_bounds.lower = right_bounds.upper = middle
        self.add_node(left, left_bounds, parent.depth + 1, random_bits(~parent.seed, 0))
        self.add_node(right, right_bounds, parent.depth + 1, random_bits(~parent.seed, 1))
        return self.plan_division(index)

    cdef int place_threshold(self, Node* node) except -1 nogil:
        """An exact one lies midway between the node's rows. Rows out of the bag may have values in between."""
        cdef Split* split = &node.split
        cdef double* values = <double*>split.feature.values
        node.threshold = self.table.threshold(split.feature, split.last_left, split.first_right)
        if values:
            split.last_left = upper_bound(values, values + split.feature.n_bins, node.threshold) - values - 1
        return 0

    cdef int plan_division(self, Py_ssize_t index) except -1 nogil:
        cdef Node* node = self.node(index)
        cdef const Split* split = &node.split
        cdef const Feature* feature = split.feature
        if not feature.categorical:
            self.place_threshold(node)
        cdef bint others = feature.implicit >= 0 and self.goes_right(index, feature.implicit)
        cdef uint8_t* sides = self.partition.plan_division(index, node.left, feature, node.threshold, others)
        cdef int code
        if feature.column == SORTED:
            sides[0], sides[1], sides[2] = False, True, not split.missing_left
            return 0
        if feature.categorical:
            for code in range(feature.n_bins):
                sides[code] = self.goes_right(index, code)
        else:
            memset(sides, False, split.last_left + 1)
            memset(sides + split.last_left + 1, True, feature.n_bins - split.last_left - 1)
        if feature.n_codes > feature.n_bins:
            sides[feature.n_bins] = not split.missing_left
        return 0

    cdef inline const uint8_t* right_categories(self, Py_ssize_t index) noexcept nogil:
        return &self.evaluator.right_categories[index * self.evaluator.set_bytes]

    cdef inline bint goes_right(self, Py_ssize_t index, int code) noexcept nogil:
        cdef const Split* split = &self.node(index).split
        if code == split.feature.n_bins:
            return not split.missing_left
        return has_bit(self.right_categories(index), code) if split.feature.categorical else code > split.last_left

    cdef int collect_leaves(self) except -1 nogil:
        """List the nodes breadth first, and the leaves among them with their weights."""
        cdef size_t position = 0
        cdef Node* node
        self.leaves.clear()
        self.order.clear()
        self.order.push_back(0)
        while position < self.order.size():
            node = self.node(self.order[position])
            if node.left:
                self.order.push_back(node.left)
                self.order.push_back(node.left + 1)
            else:
                self.leaves.push_back(
                    Leaf(self.order[position], node.total.g(), leaf_weight(node.total, self.penalties, node.bounds))
                )
            position += 1
        return 0

    cdef int record(self, Recorder recorder) except -1 nogil:
        """Scale the leaves' values by the learning rate, and hand the tree to the recorder."""
        cdef Leaf* leaf = self.leaves.data()
        cdef Py_ssize_t index
        cdef Node* node
        cdef Split* split
        recorder.begin_tree()
        for index in self.order:
            node = self.node(index)
            split = &node.split
            if not node.left:
                leaf.value = self.learning_rate * min(max(leaf.value, node.bounds.lower), node.bounds.upper)
                recorder.add_leaf(recorder.add_value(&leaf.value), node.total.h())
                leaf += 1
            elif split.feature.categorical:
                recorder.add_split(split.feature.index, 0, split.missing_left, split.gain)
                recorder.add_categories(self.right_categories(index), split.feature.n_bins)
            else:
                recorder.add_split(split.feature.index, node.threshold, split.missing_left, split.gain)
        return 0

"""Grows CART trees on a ranked table: one to a thread, or one on all of a team's threads."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.cart.builder cimport Builder, Sample
from fastml._native.cart.ranks cimport RankedTable
from fastml._native.cart.sapling cimport Harvest, Node, Sapling
from fastml._native.cart.scanner cimport tie_margin
from fastml._native.cart.splitter cimport Split
from fastml._native.cart.targets cimport ABSOLUTE, Targets
from fastml._native.common.team cimport Team

import numpy as np


cdef enum:
    SHARED_CELLS = 50000     # a node with fewer is searched by one thread
    BRANCHES_PER_THREAD = 6


cdef struct Order:
    const double* weights
    const Py_ssize_t* features
    Py_ssize_t n_features
    uint64_t seed


@cython.final
cdef class Planter:
    cdef RankedTable table
    cdef Targets targets
    cdef Team team
    cdef list idle
    cdef bint keeps_inner_values  # medians and clipped values do not follow from the leaves'

    def __init__(self, RankedTable table, Targets targets, rules, Team team):
        self.table, self.targets, self.team = table, targets, team
        self.keeps_inner_values = targets.impurity == ABSOLUTE or len(rules.directions) > 0
        table.index_rows()
        self.idle = [Builder(table, targets, rules, team) for _ in range(team.size)]

    def grow(self, list orders):
        """Trees on this thread, which must be one that team.map() has called. An order is (weights, features, seed)."""
        cdef Builder builder = self.idle.pop()
        cdef Harvest harvest = self.new_harvest()
        cdef vector[Order] waiting
        cdef vector[uint32_t] rows
        cdef Order order
        for weights, features, seed in orders:
            waiting.push_back(read_order(weights, features, seed))
        with nogil:
            for order in waiting:
                self.plant(builder, rows, order)
                builder.grow()
                harvest.add(builder.sapling)
        self.idle.append(builder)
        return harvest.take()

    def grow_together(self, weights, features, seed):
        """The same tree on all threads: they share the features of the largest nodes, and then take a branch each."""
        cdef Builder leader = self.idle[0]
        cdef vector[uint32_t] rows
        cdef Py_ssize_t index, n_tried = min(leader.max_features, len(features))
        if self.team.size == 1 or leader.max_leaves:
            return self.team.map(self.grow, [[(weights, features, seed)]])[0]
        self.plant(leader, rows, read_order(weights, features, seed))
        n_branches = BRANCHES_PER_THREAD * self.team.size
        largest = max(SHARED_CELLS / (n_tried * self.density()), rows.size() // n_branches)
        trunk, branches = [0], []
        while trunk:
            index = trunk.pop()
            if leader.sapling.nodes[index].count <= largest:
                branches.append((-leader.sapling.nodes[index].count, index))
            elif self.split_together(leader, index, n_tried):
                trunk += [leader.sapling.nodes[index].left, leader.sapling.nodes[index].left + 1]
        return self.grow_branches(leader, [index for _, index in sorted(branches)])

    cdef double density(self) noexcept:
        cdef Py_ssize_t column, stored = 1
        for column in range(self.table.n_columns):
            stored += self.table.table.columns[column].stored
        return <double>stored / self.table.n_rows / self.table.n_columns

    cdef Harvest new_harvest(self):
        return Harvest(self.table, self.targets.n_values, self.keeps_inner_values)

    cdef int plant(self, Builder builder, vector[uint32_t]& rows, Order order) except -1 nogil:
        """Rows of weight zero are left out."""
        cdef Py_ssize_t row, count = 0
        cdef double total = 0
        rows.resize(self.table.n_rows + 1)
        for row in range(self.table.n_rows):
            rows[count] = row
            count += order.weights[row] > 0
            total += order.weights[row]
        rows.resize(count)
        if count == 0:
            raise ValueError("A tree was given no rows of positive weight.")
        builder.begin(Sample(rows.data(), order.weights, total, order.features, order.n_features))
        return builder.sapling.add_node(0, count, 0, order.seed)

    cdef bint split_together(self, Builder leader, Py_ssize_t index, Py_ssize_t n_tried) except -1:
        cdef Node* node = &leader.sapling.nodes[index]
        cdef Split best = node.split
        cdef bint splits
        with nogil:
            splits = leader.open(index)
        if not splits:
            return False
        winner = None if leader.is_worth_collecting(node) else self.best_feature(leader, index, n_tried)
        if winner is None:  # the leader searches alone
            splits = self.team.map(lambda _: self.search(leader, index), [None])[0]
        else:
            leader.splitter.try_feature(winner, &best)
            splits = leader.accept(index, best)
        if splits:
            with nogil:
                leader.divide(index)
        return splits

    cdef best_feature(self, Builder leader, Py_ssize_t index, Py_ssize_t n_tried):
        """Of those that the node draws first. None if none of them splits it."""
        drawn = [leader.next_feature(&leader.sapling.nodes[index], step) for step in range(n_tried)]
        leader.forget_draws()
        shares = zip(self.idle, np.array_split(drawn, min(self.team.size, n_tried)))
        found = self.team.map(lambda share: self.try_features(share[0], leader, index, share[1]), shares)
        winner, merit = None, -INFINITY
        for feature, feature_merit in zip(drawn, np.concatenate(found).tolist()):
            if feature_merit > merit + tie_margin(leader.splitter.tally):
                winner, merit = feature, feature_merit
        return winner

    def search(self, Builder builder, Py_ssize_t index):
        cdef bint found
        with nogil:
            found = builder.search(index)
        return found

    def try_features(self, Builder builder, Builder leader, Py_ssize_t index, const Py_ssize_t[::1] features):
        """The best merit so far after each feature, in one of the leader's nodes."""
        cdef double[::1] merits = np.full(features.shape[0], -INFINITY)
        cdef Node node = leader.sapling.nodes[index]
        cdef bint is_loaded = builder is leader
        cdef Py_ssize_t i
        cdef Split split = node.split
        with nogil:
            builder.splitter.scanner.min_weight = leader.splitter.scanner.min_weight
            builder.splitter.scanner.bounds, builder.splitter.seed = node.bounds, node.seed
            if not is_loaded:
                builder.splitter.load(leader.sample.rows + node.start, node.count, leader.sample.weights)
            for i in range(features.shape[0]):
                if self.team.is_interrupted():
                    break
                builder.splitter.try_feature(features[i], &split)
                merits[i] = split.merit
        return np.asarray(merits)

    cdef grow_branches(self, Builder leader, list branches):
        """Largest first, so that the threads finish together."""
        cdef Sapling trunk = leader.sapling
        cdef Sample sample = leader.sample
        leader.sapling = Sapling(self.targets)
        branches.reverse()

        def grow_branch(_):
            cdef Builder builder = self.idle.pop()
            index = branches.pop()
            cdef Node node = trunk.nodes[index]
            builder.begin(sample)
            builder.sapling.add_node(node.start, node.count, node.depth, node.seed)
            builder.sapling.nodes[0].bounds = node.bounds
            with nogil:
                builder.grow()
            trunk.graft(index, builder.sapling)
            builder.sapling = Sapling(self.targets)
            self.idle.append(builder)

        self.team.map(grow_branch, range(len(branches)))
        cdef Harvest harvest = self.new_harvest()
        with nogil:
            harvest.add(trunk)
        return harvest.take()


cdef Order read_order(const double[::1] weights, const Py_ssize_t[::1] features, uint64_t seed) except *:
    """The caller keeps the arrays alive."""
    return Order(&weights[0], &features[0], features.shape[0], seed)

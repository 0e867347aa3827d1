"""Path-dependent Shapley values of trees, by quadrature, on vectors of rows.

Let feature i be known with chance t_i. At a split on a known feature a row goes its own way, and otherwise both ways,
in the shares of the cover. If F is the expected leaf, i's Shapley value is the integral of dF/dt_i along
t_1 = t_2 = ... = t from 0 to 1 (Owen, 1972). That is a polynomial, which Gauss-Legendre points integrate exactly.

A row that has arrived at a split goes left with the chance `left_share + known(t) * pull`, where

    known(t) = t / (t + (1 - t) * passing)   is the chance that the feature is known, given that arrival, and
    pull = goes_left - left_share,           or zero if the row has left its own way at a split on this feature.

So the split adds `reach * (left value - right value) * known'(t) * pull` to dF/dt_i. One pass finds the chance `reach`
on the way down and the expected values on the way up. These are probabilities and averages, so depth costs no accuracy.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.bitset cimport has_bit
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles
from fastml._native.common.table cimport Table
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.tour cimport Fork, Tour, share_of

import math
from functools import cache

import numpy as np


cdef extern from "inlining.h":
    pass

cdef enum:
    MOST_VECTORS = 8  # of rows, in a block
    BLOCK_BYTES = 1 << 22
    FORKS_BETWEEN_CHECKS = 256


cdef struct Rule:
    Py_ssize_t size
    const double* points  # both padded to whole vectors
    const double* weights

cdef struct Level:
    # The split at one level of the current path. Below, v is a vector of rows, q a point and k one of a leaf's values.
    const Fork* fork
    double* known     # [q]
    double* slope     # [q]: the derivative of `known`, times the point's weight
    double* settled   # [side, k]: the value of a child whose leaves all agree on it, and otherwise NaN
    Doubles* pull     # [v]
    Doubles* follows  # [side, v]: one where the row's own way leads there, at every split so far on this feature
    Doubles* reach    # [v, q]
    Doubles* values   # [side, k, v, q], unless settled

cdef struct Block:
    Py_ssize_t n_vectors, n_values
    Rule rule
    Doubles* columns  # [position, v]
    Doubles* totals   # [output, position, v]
    Level* levels     # level 0 sends everything to the root


@cache
def gauss_legendre(degree):
    """Points in (0, 1) and their weights, for paths with up to `degree` distinct features.

    Half as many points are exact. On long paths fewer do: the error of n is of the order of exp(-2 n² / degree).
    """
    size = max(1, math.ceil(min(degree / 2, 4.5 * math.sqrt(degree))))
    points, weights = np.polynomial.legendre.leggauss(size)
    return size, np.pad([(points + 1) / 2, weights / 2], [(0, 0), (0, DOUBLE_LANES)], "edge")


@cython.final
cdef class Explainer:
    """Safe to share between threads. Takes the tables that a Predictor takes, and groups the trees as that does."""

    cdef Tour tour
    cdef vector[Rule] rules  # for each tree, into arrays that gauss_legendre keeps
    cdef const int32_t[::1] used
    cdef const double[::1] base
    cdef Py_ssize_t most_points

    def __init__(self, store, positions):
        cdef const double[:, ::1] rule
        self.tour, self.base = Tour(store, positions), store.base
        self.used = np.flatnonzero(positions >= 0).astype(np.int32)
        for degree in self.tour.degrees:
            size, rule = gauss_legendre(degree)
            self.rules.push_back(Rule(size, &rule[0, 0], &rule[1, 0]))
            self.most_points = max(self.most_points, size)

    def explain(self, Table table, Py_ssize_t first_tree, Py_ssize_t stop_tree, double[:, :, ::1] out, Team team):
        """Fill out[row, output] with each column's contribution, and then the bias."""
        cdef Explanation call = Explanation(self, table, first_tree, stop_tree, out, team)
        with nogil:
            team.run(<Task>Explanation.explain_block, call, blocks(table.n_rows, call.width * DOUBLE_LANES))


@cython.final
cdef class Explanation:
    """One call's arguments and working memory. Rows never mix, so the width of a block changes no result."""

    cdef Explainer model
    cdef Tour tour
    cdef Table table
    cdef Team team
    cdef Py_ssize_t first_tree, stop_tree, n_used, n_values, width
    cdef double[:, :, ::1] out
    cdef vector[double] bias
    cdef vector[Block] rooms  # for each thread
    cdef Fork above_root
    cdef list memory

    def __init__(self, Explainer model, Table table, first_tree, stop_tree, double[:, :, ::1] out, Team team):
        self.model, self.tour, self.table, self.out, self.team = model, model.tour, table, out, team
        self.first_tree, self.stop_tree, self.memory = first_tree, stop_tree, []
        self.n_used, self.n_values, self.above_root.left_share = model.used.shape[0], self.tour.value.shape[1], 1
        cdef Py_ssize_t vectors = self.n_used * (1 + out.shape[1]) + (self.tour.deepest + 1) * self.level_vectors()
        self.width = min(<Py_ssize_t>MOST_VECTORS, blocks(table.n_rows, DOUBLE_LANES * team.size))
        self.width = max(1, min(self.width, BLOCK_BYTES // (vectors * <Py_ssize_t>sizeof(Doubles))))
        for _ in range(team.size):
            self.rooms.push_back(self.new_room())
        self.sum_bias()

    cdef Py_ssize_t level_vectors(self) noexcept:
        """What a Level holds for each vector of rows."""
        return 3 + (1 + 2 * self.n_values) * self.model.most_points

    cdef Block new_room(self) except *:
        cdef Py_ssize_t i, n_levels = self.tour.deepest + 1, n_points = self.model.most_points, width = self.width
        cdef Py_ssize_t padded = blocks(n_points, DOUBLE_LANES) * DOUBLE_LANES, n_numbers = 2 * (padded + self.n_values)
        cdef Doubles* vectors = self.new_vectors(n_levels * self.level_vectors())
        cdef double* numbers = <double*>allocate(self.memory, n_levels * n_numbers * sizeof(double))
        cdef Block room
        room.n_values, room.levels = self.n_values, <Level*>allocate(self.memory, n_levels * sizeof(Level))
        room.columns, room.totals = self.new_vectors(self.n_used), self.new_vectors(self.out.shape[1] * self.n_used)
        for i in range(n_levels):
            room.levels[i] = Level(
                &self.above_root, numbers, numbers + padded, numbers + 2 * padded,
                vectors, vectors + width, vectors + 3 * width, vectors + (3 + n_points) * width,
            )
            numbers, vectors = numbers + n_numbers, vectors + self.level_vectors() * width
        memset(room.levels.known, 0, padded * sizeof(double))
        for i in range((3 + n_points) * width):  # no pull, but every row follows and reaches
            room.levels.pull[i] = doubles(i >= width)
        return room

    cdef Doubles* new_vectors(self, Py_ssize_t count) except NULL:
        return <Doubles*>allocate(self.memory, count * self.width * sizeof(Doubles))

    cdef int sum_bias(self) except -1:
        cdef Py_ssize_t tree, k
        self.bias.assign(&self.model.base[0], &self.model.base[0] + self.out.shape[1])
        for tree in range(self.first_tree, self.stop_tree):
            for k in range(self.n_values):
                self.bias[self.first_output(tree) + k] += self.tour.means[tree, k]
        return 0

    cdef inline Py_ssize_t first_output(self, Py_ssize_t tree) noexcept nogil:
        return (tree - self.first_tree) * self.n_values % self.out.shape[1]

    cdef void explain_block(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * self.width * DOUBLE_LANES, tree
        cdef Py_ssize_t count = min(self.width * DOUBLE_LANES, self.table.n_rows - start)
        cdef Block block = self.rooms[thread]
        block.n_vectors = blocks(count, DOUBLE_LANES)
        self.read(&block, start, count)
        memset(<void*>block.totals, 0, self.out.shape[1] * self.n_used * block.n_vectors * sizeof(Doubles))
        for tree in range(self.first_tree, self.stop_tree):
            block.rule = self.model.rules[tree]
            if block.n_vectors == block.n_values == 1:  # constants take most of the loops out of a single row's work
                self.add_tree(Block(1, 1, block.rule, block.columns, block.totals, block.levels), tree, thread)
            else:
                self.add_tree(block, tree, thread)
            if self.team.stopped.load():
                return
        self.write(&block, start, count)

    cdef void read(self, const Block* block, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t position
        cdef Doubles* column
        for position in range(self.n_used):
            column = block.columns + position * block.n_vectors
            column[block.n_vectors - 1] = doubles(NAN)
            self.table.read(self.model.used[position], start, count, <double*>column)

    cdef inline void add_tree(self, Block block, Py_ssize_t tree, int thread) noexcept nogil:
        cdef Py_ssize_t index, level, following
        cdef Py_ssize_t stop = self.tour.starts[tree + 1], stride = self.n_used * block.n_vectors
        cdef Doubles* totals = block.totals + self.first_output(tree) * stride
        cdef const Fork* forks = self.tour.forks.data()
        for index in range(self.tour.starts[tree], stop):
            if index % FORKS_BETWEEN_CHECKS == 0 and self.team.should_stop(thread):
                return
            descend(&block, forks + index, &self.tour.value[0, 0])
            following = forks[index + 1].level if index + 1 < stop else 1
            for level in range(forks[index].level, following - 1, -1):
                ascend(&block, block.levels + level, totals, stride)

    cdef void write(self, const Block* block, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t row, k, position, n_columns = self.out.shape[2] - 1, stride = block.n_vectors * DOUBLE_LANES
        cdef const double* totals = <const double*>block.totals
        cdef double* out
        for row in range(count):
            for k in range(self.out.shape[1]):
                out = &self.out[start + row, k, 0]
                memset(out, 0, n_columns * sizeof(double))
                for position in range(self.n_used):
                    out[self.model.used[position]] = totals[(k * self.n_used + position) * stride + row]
                out[n_columns] = self.bias[k]


cdef inline void descend(const Block* block, const Fork* fork, const double* value) noexcept nogil:
    cdef Level* level = block.levels + fork.level
    cdef Py_ssize_t side, k, row
    level.fork = fork
    find_known(level, block.rule)
    find_pull(block, level)
    find_reach(level, level - 1, block.n_vectors, block.rule.size)
    for side in range(2):
        row = max(fork.value_rows[side], 0)  # a child that is a split will overwrite this
        for k in range(block.n_values):
            level.settled[side * block.n_values + k] = value[row * block.n_values + k]


cdef inline void find_known(Level* level, Rule rule) noexcept nogil:
    cdef double passing = level.fork.passing
    cdef Doubles t, inverse
    cdef Py_ssize_t i, q
    for i in range(blocks(rule.size, DOUBLE_LANES)):
        q = i * DOUBLE_LANES
        t = load_doubles(rule.points + q)
        inverse = doubles(1) / (t * (1 - passing) + passing)
        (t * inverse).store(level.known + q)
        (load_doubles(rule.weights + q) * passing * inverse * inverse).store(level.slope + q)


cdef inline void find_pull(const Block* block, Level* level) noexcept nogil:
    cdef const Fork* fork = level.fork
    cdef Py_ssize_t v, n_vectors = block.n_vectors
    cdef const Doubles* column = block.columns + fork.position * n_vectors
    cdef const Doubles* followed = block.levels[fork.earlier].follows + fork.earlier_side * n_vectors
    cdef Doubles left, so_far
    for v in range(n_vectors):
        so_far = followed[v]
        left = so_far * goes_left(fork, column[v])
        level.follows[v], level.follows[n_vectors + v] = left, so_far - left
        level.pull[v] = left - so_far * fork.left_share


cdef inline Doubles goes_left(const Fork* fork, Doubles x) noexcept nogil:
    """One or zero."""
    cdef double[DOUBLE_LANES] codes
    cdef Py_ssize_t lane
    cdef Doubles left
    if fork.is_categorical:
        x.max(doubles(0)).store(codes)  # a gap becomes zero
        for lane in range(DOUBLE_LANES):
            codes[lane] = not has_bit(fork.test.right_categories, <Py_ssize_t>codes[lane])
        left = load_doubles(codes)
    else:
        left = doubles(1).where(x <= fork.test.threshold, doubles(0))
    return left.where(x == x, doubles(fork.missing_left))


cdef inline void find_reach(
    Level* level, const Level* parent, Py_ssize_t n_vectors, Py_ssize_t n_points
) noexcept nogil:
    cdef double share = share_of(parent.fork, level.fork.side), sign = 1 - 2 * level.fork.side
    cdef const double* known = parent.known
    cdef const Doubles* above = parent.reach
    cdef Doubles* reach = level.reach
    cdef Py_ssize_t v, q
    cdef Doubles pull
    for v in range(n_vectors):
        pull = parent.pull[v]
        pull = pull * sign
        for q in range(n_points):
            reach[v * n_points + q] = (pull * known[q] + share) * above[v * n_points + q]


cdef inline void ascend(const Block* block, const Level* level, Doubles* totals, Py_ssize_t stride) noexcept nogil:
    """Credit the split's feature, and hand its expected values to its parent."""
    cdef Py_ssize_t k, slot, n_values = block.n_values, size = block.n_vectors * block.rule.size
    cdef const Level* parent = level - 1
    totals += level.fork.position * block.n_vectors
    for k in range(n_values):
        slot = level.fork.side * n_values + k
        if level.settled[k] == level.settled[n_values + k]:  # as for most classes in most of a deep tree
            parent.settled[slot] = level.settled[k]
            continue
        parent.settled[slot] = NAN
        merge(block, level, k, parent.values + slot * size, totals + k * stride)


cdef inline void merge(
    const Block* block, const Level* level, Py_ssize_t k, Doubles* merged, Doubles* totals
) noexcept nogil:
    cdef Py_ssize_t v, q, i, n_vectors = block.n_vectors, n_points = block.rule.size, other = block.n_values + k
    cdef Doubles left_constant = doubles(level.settled[k]), right_constant = doubles(level.settled[other])
    cdef bint left_varies = level.settled[k] != level.settled[k]
    cdef bint right_varies = level.settled[other] != level.settled[other]
    cdef Doubles* lefts = level.values + k * n_vectors * n_points
    cdef Doubles* rights = level.values + other * n_vectors * n_points
    cdef const Doubles* reach = level.reach
    cdef const double* known = level.known
    cdef const double* slope = level.slope
    cdef double left_share = level.fork.left_share
    cdef Doubles pull, right, gap, integral
    for v in range(n_vectors):
        pull, integral = level.pull[v], doubles(0)
        for q in range(n_points):
            i = v * n_points + q
            right = rights[i] if right_varies else right_constant
            gap = (lefts[i] if left_varies else left_constant) - right
            merged[i] = right + (pull * known[q] + left_share) * gap
            integral = integral + reach[i] * slope[q] * gap
        totals[v] = totals[v] + pull * integral

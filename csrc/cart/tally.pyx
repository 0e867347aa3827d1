"""One node's rows: their statistics side by side, their totals, and their sums by bin.

Numbers are centred on the node's mean, so that a large offset costs no precision.
"""

cimport cython
from libc.math cimport fabs, log
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair

from fastml._native.cart.targets cimport ABSOLUTE, LABELS, SCALAR, SQUARES, Targets
from fastml._native.common.quantile cimport Weighted, select_quantile
from fastml._native.common.simd cimport DOUBLE_LANES, Pair


@cython.final
cdef class Tally:
    def __init__(self, Targets targets):
        self.targets = targets
        self.value.resize(targets.width)
        self.total.resize(targets.stride)

    cdef int load(self, const uint32_t* rows, Py_ssize_t count, const double* weights) except -1 nogil:
        """`weights` is indexed by row, and positive in these rows."""
        cdef Py_ssize_t d, size = (count + DOUBLE_LANES) * (1 if self.targets.form == LABELS else self.targets.stride)
        self.rows, self.count = rows, count
        if <Py_ssize_t>self.of_rows.size() < size:
            self.of_rows.resize(size)
            self.labels.resize(count if self.targets.form == LABELS else 0)
        if self.targets.form == SCALAR:
            self.load_scalars(weights)
        elif self.targets.form == LABELS:
            self.load_labels(weights)
        else:
            self.impurity, self.is_pure = 0, True
            for d in range(self.targets.width):
                self.load_vectors(d, weights)
        self.total[self.targets.stride - 1] = self.weight
        return 0

    cdef void load_scalars(self, const double* weights) noexcept nogil:
        cdef const double* y = &self.targets.y[0, 0]
        cdef const uint32_t* rows = self.rows
        cdef Pair* pairs = <Pair*>self.of_rows.data()
        cdef double first = y[rows[0]], shift, deviation, weight, squares = 0, centred = 0
        cdef Pair sums = Pair.of(0, 0)
        cdef double lowest = 0, highest = 0
        cdef Py_ssize_t i, count = self.count
        for i in range(count):
            deviation, weight = y[rows[i]] - first, weights[rows[i]]
            pairs[i] = Pair.of(deviation, weight)
            sums += Pair.of(weight * deviation, weight)
            lowest, highest = min(lowest, deviation), max(highest, deviation)
        shift = sums.g() / sums.h()
        for i in range(count if lowest < highest else 0):
            deviation, weight = pairs[i].g() - shift, pairs[i].h()
            pairs[i] = Pair.of(weight * deviation, weight)
            centred += weight * deviation
            squares += weight * deviation * deviation
        self.weight, self.impurity, self.is_pure = sums.h(), squares, lowest == highest
        self.lowest, self.highest = lowest - shift, highest - shift
        self.total[0] = centred
        self.value[0] = first + shift
        if self.targets.is_classes:  # plain quotients, so that equal counts give equal shares
            self.value[0] = (first * sums.h() + sums.g()) / sums.h()
            self.other_share = ((1 - first) * sums.h() - sums.g()) / sums.h()

    cdef void load_labels(self, const double* weights) noexcept nogil:
        cdef const int32_t* labels = &self.targets.labels[0]
        cdef double* total = self.total.data()
        cdef double weight = 0, impurity = 0, share
        cdef Py_ssize_t i, present = 0
        memset(total, 0, self.targets.stride * sizeof(double))
        for i in range(self.count):
            self.labels[i], self.of_rows[i] = labels[self.rows[i]], weights[self.rows[i]]
            total[self.labels[i]] += self.of_rows[i]
        for i in range(self.targets.width):
            weight += total[i]
            present += total[i] > 0
        for i in range(self.targets.width):
            share = self.value[i] = total[i] / weight
            if self.targets.impurity == SQUARES:
                impurity += total[i] * (1 - share)
            elif 0 < share < 1:
                impurity -= total[i] * log(share)
        self.weight, self.impurity, self.is_pure = weight, impurity, present == 1

    cdef int load_vectors(self, Py_ssize_t d, const double* weights) except -1 nogil:
        cdef Py_ssize_t i, stride = self.targets.stride
        cdef double first = self.targets.y[self.rows[0], d], total = 0, weight = 0, y, w, centre
        self.spare.resize(self.count)
        for i in range(self.count):
            y, w = self.targets.y[self.rows[i], d], weights[self.rows[i]]
            self.spare[i] = Weighted(y, w)
            total, weight = total + w * (y - first), weight + w
            self.is_pure &= y == first
        centre = (first * weight + total) / weight if self.targets.is_classes else first + total / weight
        if self.targets.impurity == ABSOLUTE:
            centre = select_quantile(self.spare.data(), self.count, 0.5, False)
        self.weight, self.value[d], self.total[d] = weight, centre, 0
        for i in range(self.count):
            y, w = self.targets.y[self.rows[i], d], weights[self.rows[i]]
            if self.targets.impurity == SQUARES or self.targets.impurity == ABSOLUTE:
                y -= centre
                self.impurity += w * (y * y if self.targets.impurity == SQUARES else fabs(y))
            elif y > 0:
                self.impurity += w * y * log(y / centre)
            self.of_rows[i * stride + d], self.of_rows[i * stride + stride - 1] = w * y, w
            self.total[d] += w * y
        return self.rank_values(d) if self.targets.impurity == ABSOLUTE else 0

    cdef int rank_values(self, Py_ssize_t d) except -1 nogil:
        cdef Py_ssize_t i, count = self.count, stride = self.targets.stride
        self.order.resize(count)
        self.ranks.resize(self.targets.width * count)
        self.links.resize(self.targets.width * (count + 2))
        for i in range(count):
            self.order[i] = pair[double, uint32_t](self.targets.y[self.rows[i], d] - self.value[d], i)
        sort(self.order.begin(), self.order.end())
        cdef Link* links = &self.links[d * (count + 2) + 1]
        for i in range(count):
            links[i].value, links[i].weight = self.order[i].first, self.of_rows[(self.order[i].second + 1) * stride - 1]
            self.ranks[d * count + self.order[i].second] = i + 1
        return 0

    cdef int fill_bins(
        self, Py_ssize_t n_bins, const uint32_t* bins, const uint32_t* positions, Py_ssize_t count, bint counted
    ) except -1 nogil:
        """Add the row at positions[i], or else at i, to bins[i]. If `counted`, also count each bin's rows."""
        cdef Py_ssize_t i, d, at, stride = self.targets.stride
        self.make_room_for(n_bins)
        cdef const double* of_rows = self.of_rows.data()
        cdef const int32_t* labels = self.labels.data()
        cdef double* of_bins = self.of_bins.data()
        cdef int32_t* counts = self.bin_counts.data()
        memset(of_bins, 0, n_bins * stride * sizeof(double))
        if self.targets.form == SCALAR:
            for i in range(count):
                (<Pair*>of_bins)[bins[i]] += (<const Pair*>of_rows)[positions[i] if positions else i]
        elif self.targets.form == LABELS:
            for i in range(count):
                at = positions[i] if positions else i
                of_bins[bins[i] * stride + labels[at]] += of_rows[at]
                of_bins[bins[i] * stride + stride - 1] += of_rows[at]
        else:
            for i in range(count):
                at = positions[i] if positions else i
                for d in range(stride):
                    of_bins[bins[i] * stride + d] += of_rows[at * stride + d]
        if counted:
            memset(counts, 0, n_bins * sizeof(int32_t))
            for i in range(count):
                counts[bins[i]] += 1
        return 0

    cdef double effective_count(self) noexcept nogil:
        """How many rows of equal weight would be as noisy as these (Kish, 1965)."""
        cdef Py_ssize_t i, stride = 1 if self.targets.form == LABELS else self.targets.stride
        cdef double share, squares = 0
        for i in range(self.count):
            share = self.of_rows[i * stride + stride - 1] / self.weight
            squares += share * share
        return 1 / squares

    cdef int make_room_for(self, Py_ssize_t n_bins) except -1 nogil:
        if <Py_ssize_t>self.bin_counts.size() < n_bins:
            self.of_bins.resize(n_bins * self.targets.stride)
            self.bin_counts.resize(n_bins)
        return 0

    cdef void put_rest_in(self, Py_ssize_t rest, Py_ssize_t n_bins) noexcept nogil:
        """Give an empty bin all the rows that the other, counted, bins lack."""
        cdef Py_ssize_t index, d, stride = self.targets.stride, count = self.count
        cdef double left_over
        for d in range(stride):
            left_over = self.total[d]
            for index in range(n_bins):
                left_over -= self.of_bins[index * stride + d]
            self.of_bins[rest * stride + d] = left_over
        for index in range(n_bins):
            count -= self.bin_counts[index]
        self.bin_counts[rest] = count

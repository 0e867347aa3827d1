"""The best place to cut an ordered sequence of rows or bins.

A sweep moves the items to the left child one by one, and notes each child's term wherever the key changes. A child's
score, which is its impurity negated, is that term: divided by its weight for SQUARES, and as it is otherwise.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from fastml._native.cart.deviations cimport Chain, median, remove_value, whole_chain
from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport ABSOLUTE, ENTROPY, LABELS, POISSON, SCALAR, SQUARES, Targets, x_log_x
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Pair, Pairs, doubles, load_doubles
from fastml._native.common.sort cimport index_of, key_of
from fastml._native.common.team cimport blocks


cdef struct Notes:
    Pair* terms
    double* left_weights
    uint32_t* lasts
    const uint64_t* items
    Py_ssize_t first, count


@cython.final
cdef class Scanner:
    def __init__(self, Tally tally, Py_ssize_t min_rows):
        self.tally, self.targets, self.min_rows = tally, tally.targets, min_rows
        self.left.resize(tally.targets.stride)

    cdef int scan(self, Sequence sequence, Py_ssize_t first, double to_beat, Cut* cut) except -1 nogil:
        """Find the earliest best cut from item `first` on, if its gain is above `to_beat`. Returns whether it is."""
        cdef double parent, top, margin = tie_margin(self.tally)
        cdef Py_ssize_t best = 0
        if <Py_ssize_t>self.lasts.size() < sequence.count + DOUBLE_LANES:
            self.terms.resize(sequence.count + DOUBLE_LANES)
            self.left_weights.resize(sequence.count + DOUBLE_LANES)
            self.scores.resize(sequence.count + DOUBLE_LANES)
            self.lasts.resize(sequence.count + DOUBLE_LANES)
        if self.direction:
            self.predictions.resize(self.lasts.size())
        self.find_range(sequence, first)
        if self.targets.form == SCALAR:
            parent = self.sweep_scalars(sequence)
        elif self.targets.form == LABELS and sequence.of_rows:
            parent = self.sweep_labels(sequence)
        elif self.targets.impurity == ABSOLUTE:
            parent = self.sweep_deviations(sequence)
        else:
            parent = self.sweep_vectors(sequence)
        if self.direction:
            if self.targets.impurity != ABSOLUTE:
                self.sweep_means(sequence)
            self.refuse_disorder()
        top = self.score_candidates()
        if not top - parent > to_beat:
            return False
        while self.scores[best] < top - margin:
            best += 1
        cut[0] = Cut(top - parent, self.lasts[best], self.left_weights[best])
        return True

    cdef void find_range(self, Sequence sequence, Py_ssize_t first) noexcept nogil:
        """Leave min_rows on each side."""
        cdef Py_ssize_t left = 0, right = 0
        self.first, self.stop = self.min_rows - 1, sequence.count - self.min_rows
        if self.min_rows > 1 and not sequence.of_rows:
            self.first, self.stop = -1, sequence.count
            while left < self.min_rows:
                self.first += 1
                left += self.tally.bin_counts[index_of(sequence.items[self.first])]
            while right < self.min_rows:
                self.stop -= 1
                right += self.tally.bin_counts[index_of(sequence.items[self.stop])]
        self.first = max(self.first, first)

    cdef double sweep_scalars(self, Sequence sequence) noexcept nogil:
        """Each sweep returns the parent's score."""
        cdef const Pair* pairs = <Pair*>statistics(self.tally, sequence)
        cdef double total = self.tally.total[0]
        cdef Pair left = Pair.of(0, 0)
        cdef Notes notes = begin(self, sequence)
        cdef Py_ssize_t i
        for i in range(self.stop):
            left += pairs[index_of(sequence.items[i])]
            note(&notes, i, left.g() * left.g(), (total - left.g()) * (total - left.g()), left.h())
        self.n_candidates = notes.count
        return total * total / self.tally.weight

    cdef double sweep_labels(self, Sequence sequence) noexcept nogil:
        """A row changes one class's sum, so the cost does not grow with the number of classes."""
        cdef const double* total = self.tally.total.data()
        cdef const double* weights = self.tally.of_rows.data()
        cdef const int32_t* labels = self.tally.labels.data()
        cdef double* left = self.left.data()
        cdef double w, before, rest, left_weight = 0, left_term = 0, right_term = 0, whole = self.tally.weight
        cdef Notes notes = begin(self, sequence)
        cdef Py_ssize_t i, label
        cdef bint squares = self.targets.impurity == SQUARES
        for label in range(self.targets.width):
            left[label] = 0
            right_term += total[label] * total[label] if squares else x_log_x(self.targets, total[label])
        cdef double parent = right_term / whole if squares else right_term - x_log_x(self.targets, whole)
        for i in range(self.stop):
            label, w = labels[index_of(sequence.items[i])], weights[index_of(sequence.items[i])]
            before, rest = left[label], total[label] - left[label]
            left[label] = before + w
            left_weight += w
            if squares:
                left_term += w * (2 * before + w)
                right_term -= w * (2 * rest - w)
                note(&notes, i, left_term, right_term, left_weight)
            else:
                left_term += x_log_x(self.targets, before + w) - x_log_x(self.targets, before)
                right_term -= x_log_x(self.targets, rest) - x_log_x(self.targets, rest - w)
                note(
                    &notes, i, left_term - x_log_x(self.targets, left_weight),
                    right_term - x_log_x(self.targets, whole - left_weight), left_weight,
                )
        self.n_candidates = notes.count
        return parent

    cdef double sweep_vectors(self, Sequence sequence) noexcept nogil:
        cdef const double* source = statistics(self.tally, sequence)
        cdef const double* total = self.tally.total.data()
        cdef const double* item
        cdef double* left = self.left.data()
        cdef Py_ssize_t i, v, stride = self.targets.stride
        cdef Notes notes = begin(self, sequence)
        cdef double left_weight = 0
        cdef Pair terms
        memset(left, 0, stride * sizeof(double))
        cdef double parent = vector_terms(self.targets, left, 0, total, self.tally.weight).h()
        for i in range(self.stop):
            item = source + index_of(sequence.items[i]) * stride
            for v in range(stride // DOUBLE_LANES):
                (load_doubles(left + v * DOUBLE_LANES) + load_doubles(item + v * DOUBLE_LANES)).store(
                    left + v * DOUBLE_LANES
                )
            left_weight += item[stride - 1]
            terms = vector_terms(self.targets, left, left_weight, total, self.tally.weight)
            note(&notes, i, terms.g(), terms.h(), left_weight)
        self.n_candidates = notes.count
        return parent / self.tally.weight if self.targets.impurity == SQUARES else parent

    cdef double sweep_deviations(self, Sequence sequence) noexcept nogil:
        """Medians do not add up, so this takes rows only, and a pass from each end."""
        cdef Py_ssize_t i, d, step, side, slot, count = sequence.count, stride = self.targets.stride
        cdef Notes notes = begin(self, sequence)
        cdef double* deviations = <double*>self.terms.data()  # left of and right of the cut after each item
        cdef double left_weight = 0
        cdef const uint32_t* ranks
        cdef Chain chain
        memset(deviations, 0, count * sizeof(Pair))
        for d in range(self.targets.width):
            ranks = &self.tally.ranks[d * count]
            for side in range(2):
                chain = whole_chain(&self.tally.links[d * (count + 2)], count, self.tally.weight, self.tally.total[d])
                for step in range(count - 1):
                    i = step if side else count - 1 - step
                    slot = 2 * i + 1 if side else 2 * (i - 1)
                    deviations[slot] += remove_value(&chain, ranks[index_of(sequence.items[i])])
                    if self.direction:
                        (<double*>self.predictions.data())[slot] = self.tally.value[0] + median(&chain)
        for i in range(self.stop):
            left_weight += self.tally.of_rows[index_of(sequence.items[i]) * stride + stride - 1]
            note(&notes, i, -deviations[2 * i], -deviations[2 * i + 1], left_weight)
        self.n_candidates = notes.count
        return -self.tally.impurity

    cdef void sweep_means(self, Sequence sequence) noexcept nogil:
        """Of the one target, or of the second class's indicator."""
        cdef const double* source = statistics(self.tally, sequence)
        cdef Py_ssize_t i, at, d = self.targets.width - 1, stride = self.targets.stride
        cdef double left = 0, weight = 0, total = self.tally.total[d], whole = self.tally.weight
        cdef double centre = self.tally.value[0] if self.targets.form == SCALAR else 0
        for i in range(self.stop):
            at = index_of(sequence.items[i])
            if self.targets.form == LABELS and sequence.of_rows:
                left, weight = left + source[at] * self.tally.labels[at], weight + source[at]
            else:
                left, weight = left + source[at * stride + d], weight + source[at * stride + stride - 1]
            self.predictions[i] = Pair.of(centre + left / weight, centre + (total - left) / (whole - weight))

    cdef void refuse_disorder(self) noexcept nogil:
        """Empty the left child of each candidate that would break the order, so that scoring refuses it."""
        cdef Py_ssize_t i
        cdef double left, right
        for i in range(self.n_candidates):
            left, right = self.predictions[self.lasts[i]].g(), self.predictions[self.lasts[i]].h()
            if self.direction < 0:
                left, right = right, left
            if not self.bounds.low <= left <= right <= self.bounds.high:
                self.left_weights[i] = 0

    cdef double score_candidates(self) noexcept nogil:
        cdef Doubles left, right, scores, refused = doubles(-INFINITY), top = refused
        cdef Doubles whole = doubles(self.tally.weight)
        cdef double least = max(self.min_weight, DBL_MIN)
        cdef bint squares = self.targets.impurity == SQUARES
        cdef double* left_weights = self.left_weights.data()
        cdef const Pair* all_terms = self.terms.data()
        cdef double* out = self.scores.data()
        cdef Py_ssize_t i
        cdef Pairs terms
        doubles(0).store(left_weights + self.n_candidates)  # the last vector's spare lanes are refused
        for i in range(blocks(self.n_candidates, DOUBLE_LANES)):
            terms, left = Pairs.load(all_terms + i * DOUBLE_LANES), load_doubles(left_weights + i * DOUBLE_LANES)
            right = whole - left
            if squares:
                scores = (terms.g * right + terms.h * left) / (left * right)
            else:
                scores = terms.g + terms.h
            scores = scores.where(left.min(right) >= least, refused)
            scores.store(out + i * DOUBLE_LANES)
            top = scores.max(top)
        return top.largest()


cdef inline double* statistics(Tally tally, Sequence sequence) noexcept nogil:
    return tally.of_rows.data() if sequence.of_rows else tally.of_bins.data()


cdef inline Notes begin(Scanner scanner, Sequence sequence) noexcept nogil:
    return Notes(
        scanner.terms.data(), scanner.left_weights.data(), scanner.lasts.data(), sequence.items, scanner.first, 0
    )


cdef inline void note(Notes* notes, Py_ssize_t i, double left, double right, double left_weight) noexcept nogil:
    """Always written, and kept only if a cut may follow item i."""
    notes.terms[notes.count] = Pair.of(left, right)
    notes.left_weights[notes.count], notes.lasts[notes.count] = left_weight, i
    notes.count += (key_of(notes.items[i]) != key_of(notes.items[i + 1])) & (i >= notes.first)


cdef inline Pair vector_terms(
    Targets targets, const double* left, double left_weight, const double* total, double whole
) noexcept nogil:
    cdef Doubles sums, rest, left_squares = doubles(0), right_squares = doubles(0)
    cdef double right, left_term = 0, right_term = 0, left_sum = 0, right_sum = 0
    cdef Py_ssize_t d
    if targets.impurity == SQUARES:
        for d in range(targets.stride // DOUBLE_LANES):
            sums = load_doubles(left + d * DOUBLE_LANES)
            rest = load_doubles(total + d * DOUBLE_LANES) - sums
            left_squares, right_squares = left_squares + sums * sums, right_squares + rest * rest
        return Pair.of(left_squares.sum(), right_squares.sum())
    for d in range(targets.width):
        right = total[d] - left[d]
        if targets.impurity == ENTROPY:
            left_term, left_sum = left_term + x_log_x(targets, left[d]), left_sum + left[d]
            right_term, right_sum = right_term + x_log_x(targets, right), right_sum + right
        elif total[d] > 0:  # under POISSON, no child may predict zero
            left_term += left[d] * log(left[d] / left_weight) if left[d] > 0 else -INFINITY
            right_term += right * log(right / (whole - left_weight)) if right > 1e-12 * total[d] else -INFINITY
    if targets.impurity == POISSON:
        return Pair.of(left_term, right_term)
    return Pair.of(
        left_term - (left_sum * log(left_weight) if left_weight > 0 else 0),
        right_term - (right_sum * log(whole - left_weight) if whole > left_weight else 0),
    )

"""Sums of gradient and hessian by bin, for some rows and one panel.

Each pair is first rounded to a whole multiple of a power of two, chosen so that every sum fits in a double's 53 bits.
Sums are then exact: their order cannot matter, and a parent minus one child is exactly the other child. A feature's
implicit bin is left for whoever needs it to fill in.
"""

cimport cython
from libc.math cimport frexp, ldexp
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.simd cimport Pair
from fastml._native.trees.binned cimport PANEL_STRIPES, STRIPE_CODES, BinnedTable, Feature, FeatureList, Panel
from fastml._native.trees.codes cimport Code
from fastml._native.trees.partition cimport Span


cdef enum:
    BLOCK_ROWS = 4096
    STRIPE_WORDS = 2 * BLOCK_ROWS + 8  # room for wide codes, and a line to keep stripes out of each other's cache sets
    LOOK_AHEAD = 24


@cython.final
cdef class HistogramBuilder:
    def __init__(self, BinnedTable table, int threads):
        cdef Panel panel
        self.table = table
        self.wanted_columns.resize(table.columns.size())
        self.block_gradients.resize(threads * BLOCK_ROWS)
        self.block_stripes.resize(threads * PANEL_STRIPES * STRIPE_WORDS)
        self.room = 64 + max([panel.stop_feature - panel.first_feature for panel in table.panels])
        self.held.resize(threads * self.room)
        self.is_held.resize(threads * self.room)

    cdef void begin_tree(self, const Pair* gradients, Pair magnitude, const uint8_t* wanted) noexcept nogil:
        """`magnitude` is the sum of the absolute gradients. Only the `wanted` table columns need histograms."""
        cdef Py_ssize_t index
        cdef const Feature* feature
        self.gradients = gradients
        self.rounder = Pair.of(rounder(magnitude.g()), rounder(magnitude.h()))
        self.wanted_columns.assign(self.wanted_columns.size(), False)
        for index in range(<Py_ssize_t>self.table.features.size()):
            feature = &self.table.features[index]
            if feature.column >= 0 and wanted[feature.index]:
                self.wanted_columns[feature.column] = True

    cdef FeatureList list_held(
        self, const Panel* panel, const Span* spans, Py_ssize_t n_spans, int thread
    ) noexcept nogil:
        """The features of a sparse panel that any of these rows stores."""
        cdef int* held = &self.held[thread * self.room]
        cdef uint8_t* is_held = &self.is_held[thread * self.room]
        cdef Py_ssize_t index, i, entry, row, place, count = 0, first = panel.first_feature
        for index in range(n_spans):
            for i in range(spans[index].count):
                row = spans[index].rows[i]
                for entry in range(panel.row_starts[row], panel.row_starts[row + 1]):
                    held[count] = panel.owners[panel.slots[entry]]
                    place = held[count] - first
                    count += not is_held[place]
                    is_held[place] = True
        for i in range(count):
            is_held[held[i] - first] = False
        return FeatureList(held, count)

    cdef void build(
        self, const Panel* panel, const FeatureList* held, const Span* spans, Py_ssize_t n_spans, int thread, Pair* out
    ) noexcept nogil:
        """Given the features that the rows hold, it leaves the others' bins as they were."""
        cdef Py_ssize_t index
        cdef const Feature* feature
        memset(<void*>out, 0, (1 if held else panel.layer_slots) * sizeof(Pair))
        for index in range(held.count if held else 0):
            feature = &self.table.features[held.numbers[index]]
            memset(<void*>(out + feature.slot), 0, feature.n_codes * sizeof(Pair))
        if panel.row_starts:
            for index in range(n_spans):
                self.add_sparse(panel, spans[index], out)
        else:
            self.add_dense(panel, spans, n_spans, thread, out)

    cdef void add_dense(
        self, const Panel* panel, const Span* spans, Py_ssize_t n_spans, int thread, Pair* out
    ) noexcept nogil:
        """Copy a block of scattered rows together, then sum it a stripe at a time so that the sums stay in L1."""
        cdef Pair* gradients = &self.block_gradients[thread * BLOCK_ROWS]
        cdef uint64_t* stripes = &self.block_stripes[thread * PANEL_STRIPES * STRIPE_WORDS]
        cdef Py_ssize_t index, filled = 0
        cdef Span rest, piece
        for index in range(n_spans):
            rest = spans[index]
            while rest.count:
                piece = Span(rest.rows, min(rest.count, BLOCK_ROWS - filled))
                rest = Span(rest.rows + piece.count, rest.count - piece.count)
                if self.table.wide:
                    out[0] += gather(self, panel, piece, gradients + filled, <uint16_t*>(stripes + 2 * filled))
                else:
                    out[0] += gather(self, panel, piece, gradients + filled, <uint8_t*>(stripes + filled))
                filled += piece.count
                if filled == BLOCK_ROWS:
                    self.add_block(panel, filled, thread, out)
                    filled = 0
        self.add_block(panel, filled, thread, out)

    cdef void add_block(self, const Panel* panel, Py_ssize_t count, int thread, Pair* out) noexcept nogil:
        cdef const Pair* gradients = &self.block_gradients[thread * BLOCK_ROWS]
        cdef Pair* histograms[STRIPE_CODES]
        cdef uint64_t* codes
        cdef int stripe, place, column
        for stripe in range(panel.n_stripes):
            for place in range(STRIPE_CODES):
                column = panel.stripe_starts[stripe] + place
                histograms[place] = NULL
                if column < panel.stripe_starts[stripe + 1] and self.wanted_columns[column]:
                    histograms[place] = out + self.table.columns[column].slot
            codes = &self.block_stripes[(thread * PANEL_STRIPES + stripe) * STRIPE_WORDS]
            if self.table.wide:
                add_stripe(<uint16_t*>codes, gradients, count, histograms)
            else:
                add_stripe(<uint8_t*>codes, gradients, count, histograms)

    cdef void add_sparse(self, const Panel* panel, Span span, Pair* out) noexcept nogil:
        cdef const uint32_t* slots = panel.slots
        cdef const Py_ssize_t* starts = panel.row_starts
        cdef Py_ssize_t i, entry
        cdef Pair pair
        for i in range(span.count):
            prefetch(starts + span.rows[i + LOOK_AHEAD])
            prefetch(self.gradients + span.rows[i + LOOK_AHEAD])
            pair = self.gradients[span.rows[i]] + self.rounder - self.rounder
            out[0] += pair
            for entry in range(starts[span.rows[i]], starts[span.rows[i] + 1]):
                out[slots[entry]] += pair


cdef double rounder(double magnitude) noexcept nogil:
    """Adding this to a smaller number and taking it off again rounds it to about 2^-51 of `magnitude`."""
    cdef int exponent
    frexp(magnitude, &exponent)
    return ldexp(3, exponent)


cdef inline Pair gather(
    HistogramBuilder builder, const Panel* panel, Span span, Pair* gradients, Code* stripes
) noexcept nogil:
    """Copy out the rows' rounded gradients and their codes, stripe by stripe. Returns their total."""
    cdef const Pair* source = builder.gradients
    cdef const uint64_t* rows = <const uint64_t*>panel.rows
    cdef const uint64_t* row
    cdef Pair pair, rounder = builder.rounder, total = Pair.of(0, 0)
    cdef Py_ssize_t i, stripe, word, n_stripes = panel.n_stripes, words = sizeof(Code)
    if not rows:
        return gather_from_columns(builder, panel, span, gradients, stripes)
    for i in range(span.count):
        prefetch(source + span.rows[i + LOOK_AHEAD])
        prefetch(rows + span.rows[i + LOOK_AHEAD] * n_stripes * words)
        pair = source[span.rows[i]] + rounder - rounder
        row = rows + span.rows[i] * n_stripes * words
        gradients[i] = pair
        total += pair
        for stripe in range(PANEL_STRIPES):
            if stripe < n_stripes:
                for word in range(words):
                    (<uint64_t*>stripes)[stripe * STRIPE_WORDS + i * words + word] = row[stripe * words + word]
    return total


cdef Pair gather_from_columns(
    HistogramBuilder builder, const Panel* panel, Span span, Pair* gradients, Code* stripes
) noexcept nogil:
    cdef Pair total = Pair.of(0, 0)
    cdef Py_ssize_t i, stripe, column
    cdef Code* codes
    cdef Code* out
    for i in range(span.count):
        gradients[i] = builder.gradients[span.rows[i]] + builder.rounder - builder.rounder
        total += gradients[i]
    for stripe in range(panel.n_stripes):
        out = <Code*>(<uint64_t*>stripes + stripe * STRIPE_WORDS)
        for column in range(panel.stripe_starts[stripe], panel.stripe_starts[stripe + 1]):
            codes = <Code*>builder.table.columns[column].codes
            for i in range(span.count):
                out[i * STRIPE_CODES] = codes[span.rows[i]]
            out += 1
    return total


cdef void add_stripe(Code* codes, const Pair* gradients, Py_ssize_t count, Pair** histograms) noexcept nogil:
    cdef Pair* sums[STRIPE_CODES]
    cdef Py_ssize_t i, place
    cdef Pair pair
    for place in range(STRIPE_CODES):
        sums[place] = histograms[place]
    for i in range(count):
        pair = gradients[i]
        for place in range(STRIPE_CODES):
            if sums[place]:
                sums[place][codes[i * STRIPE_CODES + place]] += pair

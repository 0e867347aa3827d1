"""The best split of one node on one feature.

Rows are counted into bins where the keys span few enough, and sorted where they do not and no shortcut applies. With
`max_bins`, a large node compares its features with neighbouring keys merged until the node's own range fits.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, nextafterf, sqrt
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.algorithm cimport rotate

from fastml._native.cart.categories cimport bin_categories, note_sides, rank_categories
from fastml._native.cart.drawn cimport Drawn, draw_threshold, side_key
from fastml._native.cart.listing cimport find_listed, focus, is_worth_listing
from fastml._native.cart.ranks cimport RankedColumn, RankedTable, threshold_between, value_of
from fastml._native.cart.scanner cimport Cut, Scanner, Sequence, tie_margin
from fastml._native.cart.shortcuts cimport (
    TINY_ROWS, RowCut, cut_after, cut_tiny_node, listed_cut_reaches, mark_promising_bins,
)
from fastml._native.cart.tally cimport Tally
from fastml._native.cart.targets cimport ABSOLUTE, LABELS, SCALAR, Targets
from fastml._native.common.random cimport random_fraction
from fastml._native.common.simd cimport DOUBLE_LANES, Pair
from fastml._native.common.sort cimport bit_length, index_of, key_of, keyed, sort_keyed
from fastml._native.trees.chance cimport chance_choices
from fastml._native.trees.midpoint cimport cut_between


cdef enum:
    BIN_VALUES_PER_ROW = 6  # counting beats sorting up to this many statistics in bins for each row
    FEWEST_BOUNDED_ROWS = 96
    MOST_BOUNDED_BINS = 4096
    MANY_CATEGORIES = 256
    MOST_RANKINGS = 8       # with more than two classes, categories are ranked by one class's share at a time


@cython.final
cdef class Splitter:
    def __init__(self, RankedTable table, Targets targets, Py_ssize_t min_rows, Py_ssize_t max_bins, directions=()):
        self.table, self.tally, self.max_bins = table, Tally(targets), max_bins
        self.scanner = Scanner(self.tally, min_rows)
        self.directions = directions
        self.listing.position_of_row.resize(table.n_rows if table.table.is_sparse else 0)

    cdef int load(self, const uint32_t* rows, Py_ssize_t count, const double* weights) except -1 nogil:
        if <Py_ssize_t>self.bins.size() < count:
            self.keys.resize(count + DOUBLE_LANES)
            self.bins.resize(count)
            self.positions.resize(count + 1)
            self.items.resize(count + 2)
            self.spare.resize(count + 2)
        focus(&self.listing, rows, count)
        return self.tally.load(rows, count, weights)

    cdef int try_feature(self, Py_ssize_t feature, Split* best) except -1 nogil:
        """Replace `best` if the feature does better. Returns whether the feature varies in the node."""
        cdef RankedColumn* column = &self.table.columns[feature]
        cdef Sequence sequence
        cdef Py_ssize_t count = self.tally.count
        self.scanner.direction = 0 if self.directions.empty() else self.directions[feature]
        cdef bint has_shortcuts = self.tally.targets.form == SCALAR and not self.scanner.direction
        cdef bint adds_up = self.tally.targets.impurity != ABSOLUTE
        cdef KeyRange keys
        if column.categorical:
            return self.try_subsets(feature, best)
        if is_worth_listing(&self.listing, column) and adds_up:
            return self.try_listed(feature, best)
        self.gather(feature, &keys)
        if keys.lowest == keys.missing or (keys.lowest == keys.highest and not keys.has_gaps):
            return False
        if self.is_random:
            return self.try_random(feature, keys, best)
        if has_shortcuts and count <= TINY_ROWS and self.scanner.min_rows == 1 and not keys.has_gaps:
            self.try_tiny(feature, keys, best)
            return True
        if adds_up and 0 < self.max_bins < count and not column.is_thin:
            self.count_rows(keys, shift_to_fit(keys, self.max_bins), &sequence)
        elif has_shortcuts and count > FEWEST_BOUNDED_ROWS and keys.highest - keys.lowest > count // 2:
            return self.try_bounded(feature, keys, best)
        elif adds_up and (keys.highest - keys.lowest) * self.tally.targets.stride <= BIN_VALUES_PER_ROW * count:
            self.count_rows(keys, 0, &sequence)
        else:
            sequence = self.sort_rows(keys.lowest)
        self.try_thresholds(feature, sequence, best)
        return True

    cdef int sharpen(self, Split* best) except -1 nogil:
        """Search the winning feature again without bins: a cut just off a sharp boundary would leave a sliver."""
        cdef RankedColumn* column = &self.table.columns[best.feature]
        cdef Py_ssize_t max_bins = self.max_bins
        if 0 < max_bins < min(self.tally.count, <Py_ssize_t>column.missing) and not column.categorical:
            self.max_bins = 0
            self.try_feature(best.feature, best)
            self.max_bins = max_bins
        return 0

    cdef int gather(self, Py_ssize_t feature, KeyRange* span) except -1 nogil:
        cdef uint32_t* keys = self.keys.data()
        cdef Py_ssize_t i, count = self.tally.count
        cdef uint32_t missing = self.table.columns[feature].missing, lowest = missing, highest = 0, known = 0
        self.read_keys(feature, keys)
        for i in range(count):
            lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
        for i in range(count if highest == missing else 0):
            known = max(known, keys[i] & -<uint32_t>(keys[i] != missing))
        span[0] = KeyRange(lowest, known if highest == missing else highest, missing, highest == missing)
        return 0

    cdef const RankedColumn* values_of(self, Py_ssize_t feature) noexcept nogil:
        """What the keys that were last gathered stand for."""
        return &self.ranker.node if self.table.columns[feature].is_raw else &self.table.columns[feature]

    cdef double place_threshold(self, const Split* split, uint32_t below, uint32_t above) noexcept nogil:
        """Between two of the keys that were last gathered. NaN leaves it to be looked up in the table later."""
        cdef const RankedColumn* column = self.values_of(split.feature)
        cdef double cut
        if self.is_random and above < column.missing:
            cut = cut_between(split.drawn, nextafterf(<float>split.drawn, INFINITY))
            return cut if value_of(column, below) <= cut < value_of(column, above) else split.drawn
        return threshold_between(column, below, above) if self.table.columns[split.feature].is_raw else NAN

    cdef int try_random(self, Py_ssize_t feature, KeyRange keys, Split* best) except -1 nogil:
        cdef uint32_t* sides = self.keys.data()
        cdef Drawn drawn = self.draw(feature, keys.lowest, keys.highest, sides)
        cdef Py_ssize_t i, count = self.tally.count
        cdef Sequence sequence
        cdef RowCut cut
        if self.tally.targets.form == SCALAR and not keys.has_gaps:
            cut = cut_after(self.tally, sides, drawn.last_left)
            if cut.gain <= best.merit + tie_margin(self.tally):
                return True
            if self.scanner.min_rows == 1 and not self.scanner.direction:
                if min(cut.left_weight, self.tally.weight - cut.left_weight) >= max(self.scanner.min_weight, DBL_MIN):
                    best[0] = split_at(self.tally, feature, cut, drawn.threshold)
                return True
        for i in range(count):
            sides[i] = side_key(sides[i], drawn, keys.missing)
        if self.tally.targets.impurity == ABSOLUTE:
            sequence = self.sort_rows(0)
        else:
            self.count_rows(KeyRange(0, keys.highest > drawn.last_left, keys.missing, keys.has_gaps), 0, &sequence)
        return self.try_drawn(feature, sequence, drawn, best)

    cdef int try_random_listed(self, Py_ssize_t feature, Py_ssize_t count, Split* best) except -1 nogil:
        """On the column's sorted items."""
        cdef RankedColumn* column = &self.table.columns[feature]
        cdef uint64_t* items = self.items.data()
        cdef uint32_t lowest = key_of(items[0]), highest = 0
        cdef Sequence sequence
        cdef Py_ssize_t i
        if count < self.tally.count:
            lowest, highest = min(lowest, column.common), column.common
        for i in range(count):
            highest = highest if key_of(items[i]) == column.missing else max(highest, key_of(items[i]))
        cdef Drawn drawn = self.draw(feature, lowest, highest, NULL)
        for i in range(count):
            items[i] = keyed(side_key(key_of(items[i]), drawn, column.missing), index_of(items[i]))
        self.bin_listed(side_key(column.common, drawn, column.missing), count, &sequence)
        return self.try_drawn(feature, sequence, drawn, best)

    cdef Drawn draw(self, Py_ssize_t feature, uint32_t lowest, uint32_t highest, const uint32_t* keys) noexcept nogil:
        cdef double share = random_fraction(self.seed, self.table.n_columns + feature)
        return draw_threshold(self.values_of(feature), share, lowest, highest, keys, self.tally.count)

    cdef int try_drawn(self, Py_ssize_t feature, Sequence sides, Drawn drawn, Split* best) except -1 nogil:
        cdef double before = best.merit
        self.try_thresholds(feature, sides, best)
        if best.merit > before:
            best.last_left, best.drawn = drawn.highest if best.last_left else drawn.last_left, drawn.threshold
        return True

    cdef void try_tiny(self, Py_ssize_t feature, KeyRange keys, Split* best) noexcept nogil:
        cdef double margin = tie_margin(self.tally), least = max(self.scanner.min_weight, DBL_MIN)
        cdef RowCut cut
        if cut_tiny_node(self.tally, self.keys.data(), keys.highest, least, best.merit + margin, margin, &cut):
            best[0] = split_at(self.tally, feature, cut, NAN)

    cdef int try_bounded(self, Py_ssize_t feature, KeyRange keys, Split* best) except -1 nogil:
        """An exact search that counts rows into coarse bins, and sorts only the bins that could hold a better cut."""
        cdef Py_ssize_t count = self.tally.count
        # A bin's bound is loose by its own rows, while gains stand out by the square root of all of them.
        cdef int shift = shift_to_fit(keys, min(count // 4, <Py_ssize_t>(12 * sqrt(count)), MOST_BOUNDED_BINS))
        cdef Py_ssize_t n_bins = ((keys.highest - keys.lowest) >> shift) + 1, marked
        cdef Split coarse = best[0]
        cdef Sequence sequence
        self.count_rows(keys, shift, &sequence)
        self.try_thresholds(feature, sequence, &coarse)
        cdef double floor = coarse.merit - 2 * tie_margin(self.tally)
        self.promising.clear()
        self.promising.resize(n_bins + 1)
        marked = mark_promising_bins(self.tally, n_bins, Pair.of(0, 0), floor, self.promising.data())
        if keys.has_gaps:
            marked += mark_promising_bins(
                self.tally, n_bins, (<Pair*>self.tally.of_bins.data())[n_bins], floor, self.promising.data()
            )
        if not marked:
            best[0] = coarse
            return True
        self.open_up_bins(&sequence, n_bins + 1)
        self.try_thresholds(feature, sequence, best)
        return True

    cdef Py_ssize_t open_up_bins(self, Sequence* sequence, Py_ssize_t n_bins) except -1 nogil:
        """Replace each promising bin by its rows, as bins of one row."""
        cdef const uint8_t* promising = self.promising.data()
        cdef const uint32_t* bins = self.bins.data()
        cdef uint32_t* opened = self.positions.data()
        cdef Py_ssize_t i, n_opened = 0, count = 0
        for i in range(self.tally.count):
            opened[n_opened] = i
            n_opened += promising[bins[i]]
        for i in range(sequence.count):
            self.items[count] = self.items[i]
            count += not promising[index_of(self.items[i])]
        self.tally.make_room_for(n_bins + n_opened)
        for i in range(n_opened):
            (<Pair*>self.tally.of_bins.data())[n_bins + i] = (<Pair*>self.tally.of_rows.data())[opened[i]]
            self.tally.bin_counts[n_bins + i] = 1
            self.items[count + i] = keyed(self.keys[opened[i]], n_bins + i)
        sequence.count = count + n_opened
        sort_keyed(self.items.data(), sequence.count, self.spare.data())
        return 0

    cdef int count_rows(self, KeyRange keys, int shift, Sequence* sequence) except -1 nogil:
        """Into bins of 2^shift keys, and one more for gaps."""
        cdef const uint32_t* row_keys = self.keys.data()
        cdef uint32_t* bins = self.bins.data()
        cdef uint32_t gap_bin = ((keys.highest - keys.lowest) >> shift) + 1
        cdef Py_ssize_t i, listed, count = self.tally.count
        for i in range(count):
            bins[i] = gap_bin if row_keys[i] == keys.missing else (row_keys[i] - keys.lowest) >> shift
        self.tally.fill_bins(gap_bin + 1, bins, NULL, count, self.scanner.min_rows > 1)
        listed = self.list_bins(gap_bin, keys.lowest, shift)
        self.items[listed - 1] = keyed(keys.highest, gap_bin - 1)
        self.items[listed] = keyed(keys.missing, gap_bin)
        sequence[0] = Sequence(self.items.data(), listed + keys.has_gaps, False)
        return 0

    cdef Sequence sort_rows(self, uint32_t lowest) noexcept nogil:
        """Keys are sorted from zero, which leaves the fewest bits to sort."""
        cdef uint64_t* items = self.items.data()
        cdef const uint32_t* keys = self.keys.data()
        cdef Py_ssize_t i, count = self.tally.count
        for i in range(count):
            items[i] = keyed(keys[i] - lowest, i)
        sort_keyed(items, count, self.spare.data())
        for i in range(count):
            items[i] += keyed(lowest, 0)
        return Sequence(items, count, True)

    cdef Py_ssize_t list_bins(self, Py_ssize_t n_bins, uint32_t lowest, int shift) noexcept nogil:
        """An item for each bin that has rows, under the highest key that it could hold."""
        cdef Py_ssize_t index, count = 0, stride = self.tally.targets.stride
        cdef const double* weights = self.tally.of_bins.data() + stride - 1
        cdef uint64_t* items = self.items.data()
        for index in range(n_bins):
            items[count] = keyed(lowest + ((index + 1) << shift) - 1, index)
            count += weights[index * stride] > 0
        return count

    cdef int read_keys(self, Py_ssize_t feature, uint32_t* keys) except -1 nogil:
        """One for each of the rows that the listing is focused on."""
        cdef RankedColumn* column = &self.table.columns[feature]
        cdef Py_ssize_t i, count = self.listing.count
        if column.is_raw:
            return self.table.rank_rows(feature, self.listing.rows, count, keys, &self.ranker)
        if not is_worth_listing(&self.listing, column):
            self.table.gather(feature, self.listing.rows, count, keys)
            return 0
        for i in range(count):
            keys[i] = column.common
        for i in range(find_listed(&self.listing, self.table, feature, self.items.data())):
            keys[index_of(self.items[i])] = key_of(self.items[i])
        return 0

    cdef int try_listed(self, Py_ssize_t feature, Split* best) except -1 nogil:
        """Only the listed rows are visited."""
        cdef RankedColumn* column = &self.table.columns[feature]
        cdef uint64_t* items = self.items.data()
        cdef Py_ssize_t count = find_listed(&self.listing, self.table, feature, items)
        cdef Sequence sequence
        if count > 1 and not self.listing.is_collected:
            sort_keyed(items, count, self.spare.data())
        if count == 0 or (count == self.tally.count and key_of(items[0]) == key_of(items[count - 1])):
            return False
        if self.tally.targets.form == SCALAR and key_of(items[count - 1]) != column.missing:
            if not listed_cut_reaches(self.tally, items, count, column.common, best.merit + tie_margin(self.tally) / 2):
                return True
        if self.is_random:
            return self.try_random_listed(feature, count, best)
        self.bin_listed(column.common, count, &sequence)
        self.try_thresholds(feature, sequence, best)
        return True

    cdef int bin_listed(self, uint32_t common, Py_ssize_t count, Sequence* sequence) except -1 nogil:
        """A bin for each key of the sorted items. The rows that they leave out form one more, found by subtraction."""
        cdef uint64_t* items = self.items.data()
        cdef Py_ssize_t i = count, n_bins = 0, filled = 0, rest = -1
        cdef uint64_t item
        if count < self.tally.count:
            while i and key_of(items[i - 1]) > common:
                items[i] = items[i - 1]
                i -= 1
            items[i] = keyed(common, 0)
            count += 1
        for i in range(count):
            item = items[i]
            if n_bins == 0 or key_of(item) != key_of(items[n_bins - 1]):
                items[n_bins] = keyed(key_of(item), n_bins)
                n_bins += 1
            if key_of(item) == common:
                rest = n_bins - 1
            else:
                self.keys[filled], self.positions[filled] = n_bins - 1, index_of(item)
                filled += 1
        self.tally.fill_bins(n_bins, self.keys.data(), self.positions.data(), filled, True)
        if rest >= 0:
            self.tally.put_rest_in(rest, n_bins)
        sequence[0] = Sequence(items, n_bins, False)
        return 0

    cdef int try_thresholds(self, Py_ssize_t feature, Sequence sequence, Split* best) except -1 nogil:
        """Gaps sort last. Any that the node has are then tried on the left too."""
        cdef uint64_t* end = sequence.items + sequence.count
        cdef Py_ssize_t gaps = 0, side
        cdef Cut cut
        while key_of(end[-1 - gaps]) == self.table.columns[feature].missing:
            gaps += 1
        for side in range(2 if gaps else 1):
            if side:
                rotate(sequence.items, end - gaps, end)
            if self.scanner.scan(sequence, side * gaps, best.merit + tie_margin(self.tally), &cut):
                best[0] = Split(
                    cut.gain, cut.gain, cut.left_weight, feature, self.scanner.n_candidates,
                    key_of(sequence.items[cut.last]), side if gaps else 2 * cut.left_weight > self.tally.weight, NAN,
                )
        return 0

    cdef int try_subsets(self, Py_ssize_t feature, Split* best) except -1 nogil:
        cdef Py_ssize_t d, tried = 0, count = self.tally.count
        cdef bint is_labels = self.tally.targets.form == LABELS
        cdef Sequence sequence
        cdef Cut cut
        self.read_keys(feature, self.keys.data())
        bin_categories(&self.categories, self.table.columns[feature].missing, self.keys.data(), count, self.bins.data())
        cdef Py_ssize_t n_present = self.categories.present.size()
        if n_present < 2:
            return False
        self.tally.fill_bins(n_present, self.bins.data(), NULL, count, self.scanner.min_rows > 1)
        cdef double chance = self.chance_gain(feature, n_present)
        for d in range(1 if is_labels and self.tally.targets.width == 2 else self.tally.targets.width):
            if (is_labels and self.tally.total[d] == 0) or tried == MOST_RANKINGS:
                continue
            tried += 1
            rank_categories(&self.categories, self.tally, d, self.items.data())
            sequence = Sequence(self.items.data(), n_present, False)
            if self.tally.targets.impurity == ABSOLUTE:
                sequence = self.rows_of_bins(sequence)
            if self.scanner.scan(sequence, 0, best.merit + chance + tie_margin(self.tally), &cut):
                best[0] = Split(
                    cut.gain - chance, cut.gain, cut.left_weight, feature, self.scanner.n_candidates,
                    key_of(sequence.items[cut.last]), 2 * cut.left_weight > self.tally.weight, NAN,
                )
                best.missing_left = note_sides(&self.categories, best.last_left, best.missing_left)
        return True

    cdef Sequence rows_of_bins(self, Sequence bins) noexcept nogil:
        """Each row, under the place of its bin in the sequence."""
        cdef Py_ssize_t i
        for i in range(bins.count):
            self.positions[index_of(bins.items[i])] = i
        for i in range(self.tally.count):
            self.keys[i] = self.positions[self.bins[i]]
        return self.sort_rows(0)

    cdef double chance_gain(self, Py_ssize_t feature, Py_ssize_t n_present) noexcept nogil:
        """A column with very many categories sets nearly every row of a small node apart, so none of them is free."""
        cdef bint has_many = self.table.columns[feature].categorical and (
            self.table.columns[feature].missing > MANY_CATEGORIES
        )
        cdef Py_ssize_t choices = n_present - 1 if has_many else chance_choices(n_present)
        return choices * self.tally.impurity / self.tally.effective_count() if choices else 0


cdef inline Split split_at(Tally tally, Py_ssize_t feature, RowCut cut, double drawn) noexcept nogil:
    """Of a node without gaps, which will follow the heavier child."""
    cdef bint missing_left = 2 * cut.left_weight > tally.weight
    return Split(cut.gain, cut.gain, cut.left_weight, feature, 0, cut.last_left, missing_left, drawn)


cdef inline int shift_to_fit(KeyRange keys, uint32_t n_bins) noexcept nogil:
    """The fewest low bits to drop from the keys so that they span at most n_bins."""
    return bit_length((keys.highest - keys.lowest) // n_bins)

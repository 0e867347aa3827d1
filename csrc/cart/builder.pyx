"""One thread's work on a CART tree. A node's draws depend only on its seed, so any thread would grow the same."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t
from libc.string cimport memcpy
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.cart.listing cimport collect, focus
from fastml._native.cart.ranks cimport RankedColumn, RankedTable
from fastml._native.cart.sapling cimport Node, Sapling
from fastml._native.cart.scanner cimport clipped, tie_margin
from fastml._native.cart.scramble cimport BATCH, Scramble, numbers_from, scramble, step_of
from fastml._native.cart.splitter cimport Split, Splitter
from fastml._native.cart.targets cimport Targets
from fastml._native.common.bitset cimport has_bit
from fastml._native.common.heap cimport priority_queue
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.parting cimport part_rows
from fastml._native.common.random cimport random_below, random_bits
from fastml._native.common.sort cimport index_of, key_of, keyed, sort_keyed
from fastml._native.common.team cimport Team


cdef enum:
    WATCHED_ROWS = 256   # smaller nodes are over too soon to look for Ctrl-C
    MOST_SHUFFLED = 128  # so few features have too few bits to scramble well
    DRAW_STEPS = 4       # drawing a column, against collecting an entry, against a step along a column
    CACHED_ENTRIES = 1 << 18


@cython.final
cdef class Builder:
    def __init__(self, RankedTable table, Targets targets, rules, Team team):
        self.table, self.team, self.sapling = table, team, Sapling(targets)
        self.splitter = Splitter(table, targets, rules.min_samples_leaf, rules.max_bins, rules.directions)
        self.splitter.is_random = rules.is_random
        self.max_depth, self.max_leaves, self.max_features = rules.max_depth, rules.max_leaf_nodes, rules.max_features
        self.min_rows_to_split = max(rules.min_samples_split, 2 * rules.min_samples_leaf)
        self.min_weight_share, self.min_gain_share = rules.min_weight_fraction_leaf, rules.min_gain

    cdef int begin(self, Sample sample) except -1 nogil:
        cdef Py_ssize_t place
        self.sample = sample
        self.splitter.scanner.min_weight = self.min_weight_share * sample.weight
        self.features.assign(sample.features, sample.features + sample.n_features)
        self.unlisted.clear()
        self.place_of.clear()
        self.place_of.resize(self.table.by_row.first_codes.size(), sample.n_features)
        for place in reversed(range(0 if self.place_of.empty() else sample.n_features)):
            self.place_of[sample.features[place]] = place
            if not self.table.columns[sample.features[place]].is_listed:
                self.unlisted.push_back(place)
        self.sapling.clear()
        return 0

    cdef int grow(self) except -1 nogil:
        """Grow the sapling from its root, depth first, which keeps a node's rows in cache for its children."""
        cdef vector[Py_ssize_t] waiting = vector[Py_ssize_t](1, 0)
        cdef Py_ssize_t index
        if self.max_leaves:
            return self.grow_best_first()
        while not waiting.empty():
            index = waiting.back()
            waiting.pop_back()
            if self.open(index) and self.search(index):
                self.divide(index)
                waiting.push_back(self.sapling.nodes[index].left + 1)
                waiting.push_back(self.sapling.nodes[index].left)
        return 0

    cdef int grow_best_first(self) except -1 nogil:
        cdef priority_queue[pair[double, Py_ssize_t]] splittable  # (merit, minus the node's number)
        cdef Py_ssize_t index, first_new = 0
        while True:
            for index in range(first_new, <Py_ssize_t>self.sapling.nodes.size()):
                if self.open(index) and self.search(index):
                    splittable.push(pair[double, Py_ssize_t](self.sapling.nodes[index].split.merit, -index))
            first_new = self.sapling.nodes.size()
            if splittable.empty() or (first_new + 1) // 2 >= self.max_leaves:
                return 0
            self.divide(-splittable.top().second)
            splittable.pop()

    cdef int open(self, Py_ssize_t index) except -1 nogil:
        """Load a node and describe it. Returns whether it may be split."""
        cdef Node* node = &self.sapling.nodes[index]
        self.splitter.load(self.sample.rows + node.start, node.count, self.sample.weights)
        self.splitter.scanner.bounds, self.splitter.seed = node.bounds, node.seed
        self.sapling.describe(index, self.splitter.tally)
        return not self.splitter.tally.is_pure and node.count >= self.min_rows_to_split and node.depth < self.max_depth

    cdef int search(self, Py_ssize_t index) except -1 nogil:
        """Try max_features features in random order, and more until one varies. Returns whether there is a split."""
        cdef Node* node = &self.sapling.nodes[index]
        cdef double perfect = node.impurity - tie_margin(self.splitter.tally)
        cdef Split best = node.split
        cdef bint varies = False
        cdef Py_ssize_t tried, n_draws = self.max_features, n_features = self.features.size()
        if self.is_worth_collecting(node):
            n_draws = self.draw_held(node)
            n_features = self.drawn.size()
        for tried in range(n_features):
            if best.merit >= perfect or (varies and tried >= n_draws):
                break
            if node.count >= WATCHED_ROWS and self.team.is_interrupted():
                best.merit = -INFINITY
                break
            varies |= self.splitter.try_feature(self.next_feature(node, tried), &best)
        self.forget_draws()
        return self.accept(index, best)

    cdef bint is_worth_collecting(self, const Node* node) noexcept nogil:
        """Whether to find the columns that the node holds, in place of drawing among all and walking along each."""
        cdef double n_entries = self.table.by_row.codes.size(), n_features = self.features.size()
        if n_entries == 0 or n_features <= MOST_SHUFFLED:
            return False
        cdef double own = n_entries * node.count / self.table.n_rows
        cdef double n_draws = min(max(self.max_features, n_features / own), n_features)
        cdef double cost_of_draws = n_draws * (DRAW_STEPS + (n_entries / DRAW_STEPS + own) / self.table.n_columns)
        return own <= min(cost_of_draws, max(<double>CACHED_ENTRIES, n_entries / 8))

    cdef Py_ssize_t draw_held(self, const Node* node) except -1 nogil:
        """Draw at once, in the usual order, the features that the node holds. Returns how many max_features covers."""
        cdef Scramble order = scramble(node.seed, self.features.size())
        cdef Py_ssize_t i, count, n_draws = 0
        cdef uint32_t column, place
        collect(&self.splitter.listing, self.table)
        self.held.clear()
        for place in self.unlisted:
            self.held.push_back(keyed(step_of(order, place), self.features[place]))
        for column in self.splitter.listing.columns:
            place = self.place_of[column]
            while place < order.count and self.features[place] == column:
                self.held.push_back(keyed(step_of(order, place), column))
                place += 1
        count = self.held.size()
        self.held.resize(2 * count)
        sort_keyed(self.held.data(), count, self.held.data() + count)
        for i in range(count):
            self.drawn.push_back(index_of(self.held[i]))
            n_draws += key_of(self.held[i]) < self.max_features
        return n_draws

    cdef Py_ssize_t next_feature(self, const Node* node, Py_ssize_t step) except -1 nogil:
        if <size_t>step == self.drawn.size():
            if self.features.size() > MOST_SHUFFLED:
                self.draw_scrambled(node)
            else:
                self.draw_shuffled(node)
        return self.drawn[step]

    cdef int draw_shuffled(self, const Node* node) except -1 nogil:
        """One step of a Fisher-Yates shuffle."""
        cdef Py_ssize_t step = self.drawn.size()
        cdef Py_ssize_t pick = step + random_below(node.seed, step, self.features.size() - step)
        self.swaps.push_back(pick)
        self.features[step], self.features[pick] = self.features[pick], self.features[step]
        self.drawn.push_back(self.features[step])
        return 0

    cdef int draw_scrambled(self, const Node* node) except -1 nogil:
        """One of many columns costs less to try than to fetch from memory, so a batch of them is sent for at once."""
        cdef uint32_t[BATCH] places
        cdef Py_ssize_t i, first = self.drawn.size(), row = self.sample.rows[node.start]
        cdef const RankedColumn* column
        numbers_from(scramble(node.seed, self.features.size()), first, places)
        for i in range(BATCH):
            self.drawn.push_back(self.features[places[i]])
            prefetch(&self.table.columns[self.drawn.back()])
            prefetch(&self.table.columns[self.drawn.back()].is_raw)
        for i in range(first, first + BATCH):
            column = &self.table.columns[self.drawn[i]]
            prefetch(<void*>column.rows.data() if column.is_listed else <void*>(column.keys + row * column.width))
        return 0

    cdef void forget_draws(self) noexcept nogil:
        cdef Py_ssize_t step, pick
        for step in reversed(range(<Py_ssize_t>self.swaps.size())):
            pick = self.swaps[step]
            self.features[step], self.features[pick] = self.features[pick], self.features[step]
        self.swaps.clear()
        self.drawn.clear()

    cdef int accept(self, Py_ssize_t index, Split split) except -1 nogil:
        """Keep the splitter's latest winner if it gains enough."""
        cdef double least = self.min_gain_share * self.sample.weight
        if split.merit == -INFINITY:
            return False
        self.splitter.sharpen(&split)
        if least and split.gain + tie_margin(self.splitter.tally) < least:
            return False
        self.sapling.nodes[index].split = split
        cdef const RankedColumn* column = &self.table.columns[split.feature]
        if column.categorical:
            self.sapling.keep_sides(index, self.splitter.categories.sides.data(), column.missing)
        return True

    cdef int divide(self, Py_ssize_t index) except -1 nogil:
        cdef Node node = self.sapling.nodes[index]
        cdef RankedColumn* column = &self.table.columns[node.split.feature]
        cdef uint32_t* rows = self.sample.rows + node.start
        cdef uint32_t* keys = self.splitter.keys.data()
        cdef Py_ssize_t i, n_left
        if <Py_ssize_t>self.parted.size() < node.count:
            self.parted.resize(node.count)
            self.sides.resize(node.count)
        focus(&self.splitter.listing, rows, node.count)
        self.splitter.read_keys(node.split.feature, keys)
        if not column.categorical:
            self.mark_threshold_sides(&self.sapling.nodes[index], keys)
        for i in range(node.count if column.categorical else 0):
            if keys[i] == column.missing:
                self.sides[i] = not node.split.missing_left
            else:
                self.sides[i] = has_bit(&self.sapling.sets[node.sides], keys[i])
        n_left = part_rows(rows, node.count, <uint8_t*>NULL, self.sides.data(), self.parted.data())
        memcpy(rows, self.parted.data(), node.count * sizeof(uint32_t))
        self.sapling.nodes[index].left = self.sapling.nodes.size()
        self.sapling.add_node(node.start, n_left, node.depth + 1, random_bits(~node.seed, 0))
        self.sapling.add_node(node.start + n_left, node.count - n_left, node.depth + 1, random_bits(~node.seed, 1))
        return 0 if self.splitter.directions.empty() else self.bound_children(&self.sapling.nodes[index])

    cdef int bound_children(self, Node* node) except -1 nogil:
        """Below a split on a constrained feature, no prediction may cross the midpoint of the two children's."""
        cdef Node* children = &self.sapling.nodes[node.left]
        cdef int side, direction = self.splitter.directions[node.split.feature]
        cdef double middle = 0
        children[0].bounds = children[1].bounds = node.bounds
        if direction:
            for side in range(2):
                self.splitter.load(self.sample.rows + children[side].start, children[side].count, self.sample.weights)
                middle += clipped(self.splitter.tally.value.back(), node.bounds) / 2
            children[direction < 0].bounds.high = children[direction > 0].bounds.low = middle
        return 0

    cdef void mark_threshold_sides(self, Node* node, const uint32_t* keys) noexcept nogil:
        cdef uint32_t missing = self.table.columns[node.split.feature].missing, last_left = node.split.last_left
        cdef uint32_t right, below = 0, above = UINT32_MAX, gaps_left = node.split.missing_left
        cdef uint8_t* sides = self.sides.data()
        cdef Py_ssize_t i, count = node.count
        for i in range(count):
            right = keys[i] > last_left
            below, above = max(below, keys[i] & (right - 1)), min(above, keys[i] | (right - 1))
            sides[i] = right ^ (gaps_left & (keys[i] == missing))
        node.below, node.above = below, above
        node.threshold = self.splitter.place_threshold(&node.split, below, above)

"""Finds the best splits of a batch of nodes, in parallel over nodes, panels of features and, if need be, rows.

One task builds a panel's histogram, subtracts it from the parent's and searches both, while they are in cache. Among
peers, a batch's histograms are all built and pooled first, and no choice may depend on this peer's own rows.
"""

cimport cython
from libc.math cimport ceil
from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from libcpp.mutex cimport mutex
from libcpp.numeric cimport iota
from libcpp.vector cimport vector

from fastml._native.common.bitset cimport bitset_bytes
from fastml._native.common.simd cimport DOUBLE_LANES, Pair
from fastml._native.common.team cimport Task, Team
from fastml._native.trees.binned cimport BinnedTable, Feature, FeatureList, Panel
from fastml._native.trees.column_sampler cimport ColumnSampler
from fastml._native.trees.exchange cimport Exchange
from fastml._native.trees.histograms cimport HistogramBuilder
from fastml._native.trees.partition cimport Partition, Span
from fastml._native.trees.presorted cimport Presorted
from fastml._native.trees.splits cimport Search, SplitFinder, is_better

cdef double POOL_BYTES = 96e6         # past this, children are built from their rows rather than by subtraction
cdef double MOST_PIECE_STEPS = 5e7    # keeps Ctrl-C prompt
cdef double SHORT_PIECE_STEPS = 5e5   # longer work is cut finer, so that an idle thread can help
cdef Py_ssize_t PIECES_PER_THREAD = 4
cdef double MERGE_STEPS = 4           # for each slot
cdef double LISTING_STEPS = 32        # for each stored code, against one for each slot that it spares


cdef enum:
    STRETCHES = 8


@cython.final
cdef class Evaluator:
    def __init__(self, BinnedTable table, Partition partition, ColumnSampler sampler, rules, Team team, add_up):
        self.exchange = None if add_up is None else Exchange(table, add_up)
        self.table, self.partition, self.sampler, self.team = table, partition, sampler, team
        self.builder = HistogramBuilder(table, team.size)
        self.finder = SplitFinder(table, rules, team.size)
        self.presorted = Presorted(table, team)
        self.sorted_codes.resize(team.size * self.finder.room)
        if table.n_layers > 1:
            self.counter = HistogramBuilder(table, team.size)
            self.ones.resize(table.n_rows, Pair.of(0, 1))
        self.scratch.resize(team.size * table.most_panel_slots)
        self.hands.resize(team.size)
        self.stretch_locks = vector[mutex](STRETCHES)
        self.live_numbers.resize(table.features.size())
        self.set_bytes = max([0] + [
            bitset_bytes(table.features[index].n_bins)
            for index in range(table.features.size()) if table.features[index].categorical
        ])

    cdef int begin_tree(self, const Pair* gradients, Pair magnitude) except -1 nogil:
        cdef size_t index
        self.builder.begin_tree(gradients, magnitude, self.sampler.of_tree.data())
        if self.counter is not None:
            self.counter.begin_tree(self.ones.data(), Pair.of(0, self.table.n_rows), self.sampler.of_tree.data())
        self.presorted.begin_tree(self.partition.marks, self.sampler.of_tree.data())
        self.revive_features()
        self.nodes.clear()
        self.free_histograms.clear()
        for index in range(self.pool.size()):
            self.free_histograms.push_back(self.pool[index].data())
        return 0

    cdef int revive_features(self) except -1 nogil:
        cdef Panel panel
        iota(self.live_numbers.begin(), self.live_numbers.end(), 0)
        self.live.clear()
        for panel in self.table.panels:
            self.live.push_back(
                FeatureList(self.live_numbers.data() + panel.first_feature, panel.stop_feature - panel.first_feature)
            )
        return 0

    cdef int add_children(self, Py_ssize_t parent) except -1 nogil:
        """Queue the children of a node that has just been divided."""
        cdef Node* node = &self.nodes[parent]
        cdef Py_ssize_t small = node.left, large = node.left + 1
        if self.presorted.n_features and (self.nodes[small].searched or self.nodes[large].searched):
            self.presorted.plan_division(parent, node.left)
        if (
            self.nodes[small].n_rows > self.nodes[large].n_rows if self.exchange is None
            else self.nodes[small].total.h() > self.nodes[large].total.h()
        ):
            small, large = large, small
        if node.histogram and self.nodes[large].searched:
            self.nodes[large].histogram = node.histogram
            node.histogram = NULL
            return self.add_job(small, large)
        self.release(node)
        if self.nodes[large].searched:
            self.add_job(large, -1)
        if self.nodes[small].searched:
            self.add_job(small, -1)
        return 0

    cdef int add_job(self, Py_ssize_t built, Py_ssize_t derived) except -1 nogil:
        cdef Py_ssize_t position = 2 * self.jobs.size()
        self.jobs.push_back(Job(built, derived, 1))
        self.sampler.prepare(position, self.nodes[built].depth, self.nodes[built].seed)
        if derived >= 0:
            self.sampler.prepare(position + 1, self.nodes[derived].depth, self.nodes[derived].seed)
        return 0

    cdef int run(self) except -1 nogil:
        """Do the queued jobs, leaving each node's best split in it."""
        cdef double steps = self.plan_pieces()
        cdef Node* node
        cdef Job job
        self.right_categories.resize(self.nodes.size() * self.set_bytes)
        self.team.run(<Task>Evaluator.run_piece, self, self.pieces.size(), steps)
        if self.exchange is not None and self.jobs.size():
            self.search_with_peers()
        if self.presorted.n_features:
            self.presorted.divide(self.partition.row_sides.data())
            self.team.run(<Task>Evaluator.search_sorted, self, 2 * self.jobs.size() * self.presorted.n_features)
        for job in self.jobs:
            node = &self.nodes[job.built]
            if not (node.split.feature and self.is_worth_keeping(node)):
                self.release(node)
            if job.derived >= 0:
                node = &self.nodes[job.derived]
                if not (node.split.feature and self.is_worth_keeping(node)):
                    self.release(node)
        self.jobs.clear()
        return 0

    cdef double plan_pieces(self) except -1 nogil:
        """Cut the jobs into tasks, give histograms to the nodes that need one, and return the work in all."""
        cdef Py_ssize_t index, rows = 0
        cdef Node* node
        self.arrived.clear()
        self.arrived.resize(self.jobs.size() * self.table.panels.size() * (STRETCHES + 1))
        for index in range(<Py_ssize_t>self.jobs.size()):
            node = &self.nodes[self.jobs[index].built]
            rows += node.n_rows
            self.jobs[index].pieces = self.count_pieces(node.n_rows)
            if self.jobs[index].pieces > 1 or self.exchange is not None or (self.is_worth_keeping(node) and (
                self.free_histograms.size() or self.pool.size() * self.table.n_slots * sizeof(Pair) < POOL_BYTES
            )):
                node.histogram = self.take_histogram()
        self.deal_pieces()
        return rows * self.table.cost + 4.0 * self.jobs.size() * self.table.n_slots

    cdef Py_ssize_t count_pieces(self, Py_ssize_t n_rows) noexcept nogil:
        """A thread is quickest on the shards that it partitions, as long as they outweigh merging its histogram."""
        cdef double steps = n_rows * self.table.cost / self.table.panels.size()
        cdef Py_ssize_t worthwhile = <Py_ssize_t>(n_rows * self.table.cost / (MERGE_STEPS * self.table.n_slots))
        cdef Py_ssize_t pieces = max(1, min(worthwhile, self.team.size))
        if self.team.size > 1:
            pieces *= max(1, min(PIECES_PER_THREAD, <Py_ssize_t>(steps / (pieces * SHORT_PIECE_STEPS))))
        return min(max(pieces, <Py_ssize_t>ceil(steps / MOST_PIECE_STEPS)), self.partition.n_shards)

    cdef int deal_pieces(self) except -1 nogil:
        """Order the tasks so that each falls in the share of the thread that holds its rows, or else its panel."""
        cdef Py_ssize_t job, panel, piece, pieces, thread, longest = 0
        cdef Py_ssize_t threads = self.team.size, n_panels = self.table.panels.size()
        for thread in range(threads):
            self.hands[thread].clear()
        for job in range(<Py_ssize_t>self.jobs.size()):
            pieces = self.jobs[job].pieces
            for panel in range(n_panels):
                for piece in range(pieces):
                    thread = piece * threads // pieces
                    if pieces < threads:
                        thread = (thread + panel * threads // n_panels + job * (n_panels < threads)) % threads
                    self.hands[thread].push_back(Piece(job, panel, piece))
                    longest = max(longest, <Py_ssize_t>self.hands[thread].size())
        self.pieces.clear()
        for thread in range(threads):
            self.hands[thread].resize(longest, Piece(-1, 0, 0))  # shares are equally long
            self.pieces.insert(self.pieces.end(), self.hands[thread].begin(), self.hands[thread].end())
        return 0

    cdef bint is_worth_keeping(self, const Node* node) noexcept nogil:
        """Summing a few rows again is quicker than storing and subtracting a long histogram."""
        if self.exchange is not None:
            return node.has_heirs and self.pool.size() * self.exchange.n_shared * sizeof(Pair) < POOL_BYTES
        return node.has_heirs and node.n_rows * self.table.cost > self.table.n_slots

    cdef Pair* take_histogram(self) except NULL nogil:
        cdef Pair* histogram
        if self.free_histograms.empty():
            self.pool.resize(self.pool.size() + 1)
            self.pool.back().resize(self.table.n_slots)
            return self.pool.back().data()
        histogram = self.free_histograms.back()
        self.free_histograms.pop_back()
        return histogram

    cdef int release(self, Node* node) except -1 nogil:
        if node.histogram:
            self.free_histograms.push_back(node.histogram)
            node.histogram = NULL
        return 0

    cdef void run_piece(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Piece piece = self.pieces[task]
        if piece.job < 0:
            return
        cdef Job job = self.jobs[piece.job]
        cdef const Panel* panel = &self.table.panels[piece.panel]
        cdef Py_ssize_t first = piece.index * self.partition.n_shards // job.pieces
        cdef Py_ssize_t stop = (piece.index + 1) * self.partition.n_shards // job.pieces
        cdef Pair* scratch = &self.scratch[thread * self.table.most_panel_slots]
        cdef Pair* built = scratch
        if self.nodes[job.built].histogram:
            built = self.nodes[job.built].histogram + panel.slot
        cdef const Span* spans = self.partition.spans_of(job.built) + first
        cdef Pair* part = built if job.pieces == 1 else scratch
        cdef FeatureList listed
        cdef FeatureList* held = NULL
        if self.holds_few(job.built, panel):
            listed, held = self.builder.list_held(panel, spans, stop - first, thread), &listed
        self.builder.build(panel, held, spans, stop - first, thread, part)
        if self.counter is not None:
            self.counter.build(panel, held, spans, stop - first, thread, part + panel.layer_slots)
        if (job.pieces == 1 or self.merge(piece, scratch, built)) and self.exchange is None:
            self.search_job(piece, built, held, thread)

    cdef bint holds_few(self, Py_ssize_t index, const Panel* panel) noexcept nogil:
        """Whether to clear, search and subtract only the sparse features that a node's rows store."""
        cdef const Node* node = &self.nodes[index]
        if not panel.row_starts or node.histogram or index == 0:
            return False
        return node.n_rows * panel.cost * LISTING_STEPS < panel.layer_slots

    cdef int search_with_peers(self) except -1 nogil:
        cdef Job job
        self.built.clear()
        for job in self.jobs:
            self.built.push_back(self.nodes[job.built].histogram)
        pool(self.exchange, self.built)
        return self.team.run(<Task>Evaluator.search_pooled, self, self.jobs.size() * self.table.panels.size())

    cdef void search_pooled(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Piece piece = Piece(task // self.table.panels.size(), task % self.table.panels.size(), 0)
        self.search_job(piece, self.built[piece.job] + self.table.panels[piece.panel].slot, NULL, thread)

    cdef void search_job(self, Piece piece, Pair* built, FeatureList* held, int thread) noexcept nogil:
        cdef Job job = self.jobs[piece.job]
        cdef const Panel* panel = &self.table.panels[piece.panel]
        cdef FeatureList* live = &self.live[piece.panel]
        cdef Pair* derived
        self.search(job.built, 2 * piece.job, panel, built, held if held else live, thread)
        if job.derived >= 0:
            derived = self.nodes[job.derived].histogram + panel.slot
            self.subtract(panel, held, built, derived)
            self.search(job.derived, 2 * piece.job + 1, panel, derived, live, thread)

    cdef void subtract(self, const Panel* panel, const FeatureList* held, const Pair* part, Pair* whole) noexcept nogil:
        cdef const Feature* feature
        cdef Py_ssize_t _layer, i
        for _layer in range(self.table.n_layers):
            subtract_slots(part, 0, 1 if held else panel.layer_slots, whole)
            for i in range(held.count if held else 0):
                feature = &self.table.features[held.numbers[i]]
                subtract_slots(part, feature.slot, feature.slot + feature.n_codes, whole)
            part, whole = part + panel.layer_slots, whole + panel.layer_slots

    cdef bint merge(self, Piece piece, const Pair* part, Pair* whole) noexcept nogil:
        """Add one piece's sums to its node's, and say whether that was the last piece.

        Each thread starts on a different stretch of the histogram, so that they seldom wait for each other.
        """
        cdef int* arrived = &self.arrived[(piece.job * self.table.panels.size() + piece.panel) * (STRETCHES + 1)]
        cdef Py_ssize_t turn, stretch, start, n_slots = self.table.panels[piece.panel].n_slots
        cdef Py_ssize_t n_pieces = self.jobs[piece.job].pieces
        for turn in range(STRETCHES):
            stretch = (piece.index * STRETCHES // n_pieces + turn) % STRETCHES
            start = stretch * n_slots // STRETCHES
            self.stretch_locks[stretch].lock()
            add_slots(part, start, (stretch + 1) * n_slots // STRETCHES, arrived[stretch] == 0, whole)
            arrived[stretch] += 1
            self.stretch_locks[stretch].unlock()
        self.lock.lock()
        arrived[STRETCHES] += 1
        cdef bint last = arrived[STRETCHES] == n_pieces
        self.lock.unlock()
        return last

    cdef void search(
        self, Py_ssize_t index, Py_ssize_t position, const Panel* panel, Pair* histogram, FeatureList* features,
        int thread
    ) noexcept nogil:
        cdef Node* node = &self.nodes[index]
        cdef Search found
        if index == 0 and panel.slot == 0:
            node.total = histogram[0]
        if not node.searched:
            return
        allowed = self.sampler.allowed(position, node.depth)
        found = self.finder.search(panel, histogram, node.bounds, features, allowed, index == 0, thread)
        self.offer(index, &found)

    cdef void search_sorted(self, Py_ssize_t task, int thread) noexcept nogil:
        """One node of the batch by one sorted feature."""
        cdef Py_ssize_t position = task % (2 * self.jobs.size()), column = task // (2 * self.jobs.size()), count
        cdef Py_ssize_t index = self.jobs[position // 2].derived if position % 2 else self.jobs[position // 2].built
        cdef const Feature* feature = &self.table.sorted_features[column]
        cdef uint32_t* codes = &self.sorted_codes[thread * self.finder.room]
        if index < 0 or not self.nodes[index].searched:
            return
        cdef Node* node = &self.nodes[index]
        if not self.sampler.allowed(position, node.depth)[feature.index]:
            return
        cdef Search found = self.finder.begin(node.total, node.n_rows, node.bounds, thread)
        count = self.presorted.sum_by_value(
            index, node.n_rows, column, self.builder.gradients, self.builder.rounder, node.total, found.candidates,
            codes,
        )
        if self.counter is not None:
            self.presorted.sum_by_value(
                index, node.n_rows, column, self.ones.data(), Pair.of(0, 0), Pair.of(0, node.n_rows),
                found.candidates + found.layer, codes,
            )
        # The gaps' bin moves out of the way of the candidates' padding.
        found.missing = found.candidates + count + DOUBLE_LANES
        found.candidates[count + DOUBLE_LANES] = found.candidates[count]
        found.candidates[found.layer + count + DOUBLE_LANES] = found.candidates[found.layer + count]
        if self.finder.try_bins(&found, feature, found.candidates, count):
            found.best.last_left, found.best.first_right = codes[found.best.last_left], codes[found.best.last_left + 1]
            self.offer(index, &found)

    cdef void offer(self, Py_ssize_t index, const Search* found) noexcept nogil:
        cdef Node* node = &self.nodes[index]
        if not found.best.feature:
            return
        self.lock.lock()
        if is_better(found.best.merit, found.best.feature, &node.split):
            node.split = found.best
            if found.best.feature.categorical:
                memcpy(&self.right_categories[index * self.set_bytes], found.right_categories, self.set_bytes)
        self.lock.unlock()


cdef inline void add_slots(
    const Pair* part, Py_ssize_t start, Py_ssize_t stop, bint is_first, Pair* whole
) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(start, stop):
        whole[slot] = part[slot] if is_first else whole[slot] + part[slot]


cdef inline void subtract_slots(const Pair* part, Py_ssize_t start, Py_ssize_t stop, Pair* whole) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(start, stop):
        whole[slot] -= part[slot]


cdef int pool(Exchange exchange, const vector[Pair*]& histograms) except -1 with gil:
    return exchange.pool(histograms)

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.mutex cimport mutex
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair
from fastml._native.common.team cimport Team
from fastml._native.trees.binned cimport BinnedTable, FeatureList, Panel
from fastml._native.trees.column_sampler cimport ColumnSampler
from fastml._native.trees.exchange cimport Exchange
from fastml._native.trees.gain cimport Bounds
from fastml._native.trees.histograms cimport HistogramBuilder
from fastml._native.trees.partition cimport Partition
from fastml._native.trees.presorted cimport Presorted
from fastml._native.trees.splits cimport Search, Split, SplitFinder


cdef struct Node:
    Pair total
    Bounds bounds
    int depth
    bint searched        # whether it may be split, and so is searched for a split
    bint has_heirs       # whether its children may be split, and so could use its histogram
    uint64_t seed
    Py_ssize_t n_rows
    Py_ssize_t left      # 0 in a leaf; the right child is left + 1
    Pair* histogram      # kept for its children, or NULL
    Split split
    double threshold     # once it is split
    double worth         # in pruning: what its subtree gains, less the price of its splits


cdef struct Job:
    Py_ssize_t built     # the node whose rows are summed
    Py_ssize_t derived   # its sibling, found by subtraction from the parent's histogram, or -1
    Py_ssize_t pieces    # the tasks that share its rows in each panel


cdef struct Piece:
    Py_ssize_t job, panel, index


@cython.final
cdef class Evaluator:
    cdef BinnedTable table
    cdef Team team
    cdef Partition partition
    cdef ColumnSampler sampler
    cdef HistogramBuilder builder
    cdef HistogramBuilder counter          # of rows, where hessians do not count them and a rule needs that
    cdef vector[Pair] ones
    cdef Presorted presorted
    cdef vector[uint32_t] sorted_codes     # for each thread
    cdef SplitFinder finder
    cdef Exchange exchange                 # among peers; otherwise None
    cdef vector[Pair*] built
    cdef vector[Node] nodes
    cdef vector[uint8_t] right_categories  # set_bytes for each node
    cdef Py_ssize_t set_bytes
    cdef vector[Job] jobs
    cdef vector[Piece] pieces
    cdef vector[vector[Piece]] hands       # the pieces dealt to each thread
    cdef vector[int] arrived               # for each job and panel: the pieces merged into each stretch, and into all
    cdef vector[FeatureList] live          # for each panel, the features that may yet split a node of this tree
    cdef vector[int] live_numbers
    cdef vector[vector[Pair]] pool
    cdef vector[Pair*] free_histograms
    cdef vector[Pair] scratch              # one panel's histogram for each thread
    cdef mutex lock
    cdef vector[mutex] stretch_locks

    cdef int begin_tree(self, const Pair* gradients, Pair magnitude) except -1 nogil
    cdef int revive_features(self) except -1 nogil
    cdef int add_job(self, Py_ssize_t built, Py_ssize_t derived) except -1 nogil
    cdef int add_children(self, Py_ssize_t parent) except -1 nogil
    cdef int run(self) except -1 nogil
    cdef double plan_pieces(self) except -1 nogil
    cdef Py_ssize_t count_pieces(self, Py_ssize_t n_rows) noexcept nogil
    cdef int deal_pieces(self) except -1 nogil
    cdef bint is_worth_keeping(self, const Node* node) noexcept nogil
    cdef Pair* take_histogram(self) except NULL nogil
    cdef int release(self, Node* node) except -1 nogil
    cdef void run_piece(self, Py_ssize_t task, int thread) noexcept nogil
    cdef int search_with_peers(self) except -1 nogil
    cdef void search_pooled(self, Py_ssize_t task, int thread) noexcept nogil
    cdef bint holds_few(self, Py_ssize_t index, const Panel* panel) noexcept nogil
    cdef void search_job(self, Piece piece, Pair* built, FeatureList* held, int thread) noexcept nogil
    cdef void subtract(self, const Panel* panel, const FeatureList* held, const Pair* part, Pair* whole) noexcept nogil
    cdef bint merge(self, Piece piece, const Pair* part, Pair* whole) noexcept nogil
    cdef void search(
        self, Py_ssize_t index, Py_ssize_t position, const Panel* panel, Pair* histogram, FeatureList* features,
        int thread
    ) noexcept nogil
    cdef void search_sorted(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void offer(self, Py_ssize_t index, const Search* found) noexcept nogil

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.common.table cimport Table
from fastml._native.common.team cimport Team
from fastml._native.trees.codes cimport Codes


cdef enum:
    STRIPE_CODES = 8   # a stripe's columns are summed in one pass; their histograms about fill the L1 cache
    PANEL_STRIPES = 4  # a panel's histograms fit in the L2 cache
    SPARSE = -1        # in place of a dense column
    SORTED = -2


cdef struct Feature:
    int index            # its column in the user's table
    int n_bins, n_codes  # as in CodedColumn
    bint categorical
    int implicit         # the code that is not stored and is found by subtraction, or -1
    int column           # the dense column that holds it, SPARSE or SORTED
    int base             # added to its codes in that column
    int panel
    Py_ssize_t slot      # where its codes start in the panel's histogram
    const double* values  # what each code stands for, where splits are exact; otherwise NULL


cdef struct DenseColumn:
    int first_feature, stop_feature
    int n_codes
    Py_ssize_t slot
    uint8_t* codes


cdef struct Panel:
    int first_feature, stop_feature
    Py_ssize_t slot, n_slots    # its part of a node's histogram; its own slot 0 holds the node's total
    Py_ssize_t layer_slots      # where rows are counted too, their counts follow in a second layer of this size
    double cost                 # codes in a row
    int n_stripes
    int[PANEL_STRIPES + 1] stripe_starts  # dense columns
    uint8_t* rows               # dense: for each row, STRIPE_CODES codes for each stripe; NULL in a lean table
    Py_ssize_t* row_starts      # sparse: compressed rows of ascending slots; NULL in a dense panel
    uint32_t* slots
    int* owners                 # sparse: the feature of each slot


cdef struct FeatureList:
    int* numbers  # places in BinnedTable.features, all of one panel
    Py_ssize_t count


cdef struct SortedList:
    const uint64_t* entries
    Py_ssize_t start, count  # its place among all the lists' entries


@cython.final
cdef class BinnedTable:
    cdef readonly Py_ssize_t n_rows
    cdef readonly double cost  # codes in a row
    cdef readonly object n_categories
    cdef Py_ssize_t n_table_columns, n_slots, most_panel_slots, n_sorted_entries
    cdef int most_codes
    cdef bint wide, is_lean
    cdef vector[Feature] features
    cdef vector[DenseColumn] columns
    cdef vector[Panel] panels
    cdef const double[::1] cuts
    cdef const Py_ssize_t[::1] cut_starts
    cdef readonly int n_layers
    cdef const double[::1] bin_values
    cdef bint middle_goes_right
    cdef Table source                     # where any feature is sorted
    cdef vector[Feature] sorted_features  # with these, as Presorted describes them:
    cdef vector[SortedList] sorted_lists
    cdef Codes codes  # only while building
    cdef list memory

    cdef int keep_codes(self) except -1
    cdef int lay_out_codes(self, Team team) except -1
    cdef Panel* open_panel(self) except NULL
    cdef int add_feature(self, Py_ssize_t index, int column, int base, bint has_implicit) except -1
    cdef int add_column(self, list members) except -1
    cdef int add_dense_panels(self, list columns) except -1
    cdef int add_sparse_panels(self, list features) except -1
    cdef int add_sorted_features(self, Table table, exact) except -1
    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef void fill_column(self, Py_ssize_t column, int thread) noexcept nogil
    cdef void fill_sparse_panel(self, Py_ssize_t panel, int thread) noexcept nogil
    cdef void fill_dense_rows(self, Py_ssize_t task, int thread) noexcept nogil
    cdef double threshold(self, const Feature* feature, int last_left, int first_right) noexcept nogil

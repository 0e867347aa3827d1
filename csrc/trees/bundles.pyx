"""Exclusive feature bundling: features that are never uncommon in the same row share a column, with nothing lost."""

from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from fastml._native.trees.codes cimport CodedColumn, Codes, get_code, row_of

import numpy as np


cdef enum:
    MAX_BUNDLES = 64     # a bit each, so that one pass over a feature tests it against all of them
    BUNDLE_CODES = 256   # code 0 means that every member has its common value
    THIN = 8             # a column is thin when fewer than one row in THIN is uncommon
    FEWEST_THIN = 16     # fewer thin columns than this are quicker to treat like any other


def plan_columns(Codes codes):
    """Group the features that vary: (the features of each dense column, the features to store sparsely)."""
    cdef Py_ssize_t[:, ::1] sizes = np.empty((2, codes.columns.size()), np.intp)
    cdef size_t index
    for index in range(codes.columns.size()):
        sizes[0, index], sizes[1, index] = codes.columns[index].uncommon, codes.columns[index].n_codes
    uncommon, n_codes = np.asarray(sizes)
    varying = np.flatnonzero(n_codes > 1)
    small = varying[(n_codes[varying] < BUNDLE_CODES // 2) & (uncommon[varying] <= codes.n_rows // 2)]
    bundles = bundle(codes, small[np.argsort(-uncommon[small], kind="stable")])
    alone = np.setdiff1d(varying, [feature for members in bundles for feature in members])

    counts = uncommon.tolist()
    dense, thin = [], []
    for members in [[feature] for feature in alone.tolist()] + bundles:
        is_thin = THIN * sum([counts[feature] for feature in members]) < codes.n_rows
        (thin if is_thin else dense).append(members)
    if len(thin) < FEWEST_THIN:
        return dense + thin, []
    return dense, [feature for members in thin for feature in members]


cdef list bundle(Codes codes, const Py_ssize_t[::1] candidates):
    """Put each candidate in the first bundle that has room for its codes and none of its rows."""
    cdef vector[uint64_t] occupied = vector[uint64_t](codes.n_rows if candidates.shape[0] else 0)
    cdef vector[int] used_codes = vector[int](MAX_BUNDLES, 1)
    cdef CodedColumn column
    cdef uint64_t closed
    cdef int index
    members = [[] for _ in range(MAX_BUNDLES)]
    for feature in candidates:
        column = codes.columns[feature]
        with nogil:
            closed = bundles_in_rows(column, codes.wide, occupied.data())
            for index in range(MAX_BUNDLES):
                if not (closed >> index) & 1 and used_codes[index] + column.n_codes <= BUNDLE_CODES:
                    used_codes[index] += column.n_codes
                    occupy_rows(column, codes.wide, occupied.data(), <uint64_t>1 << index)
                    break
            else:
                continue
        members[index].append(feature)
    return [features for features in members if features]


cdef uint64_t bundles_in_rows(CodedColumn column, bint wide, const uint64_t* occupied) noexcept nogil:
    cdef uint64_t found = 0
    cdef Py_ssize_t i
    for i in range(column.stored):
        found |= occupied[row_of(column, i)] & -<uint64_t>(get_code(column.codes, i, wide) != column.common)
    return found


cdef void occupy_rows(CodedColumn column, bint wide, uint64_t* occupied, uint64_t bit) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(column.stored):
        occupied[row_of(column, i)] |= bit & -<uint64_t>(get_code(column.codes, i, wide) != column.common)

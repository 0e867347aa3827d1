# Single instructions that the compiler offers on every processor.

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)
    int leading_zeros "__builtin_clzll"(uint64_t)
    int trailing_zeros "__builtin_ctzll"(uint64_t)
    int count_ones "__builtin_popcountll"(uint64_t)

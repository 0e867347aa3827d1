# Sets of small integers, a bit each, in little-endian bit order.

from libc.stdint cimport uint8_t


cdef inline Py_ssize_t bitset_bytes(Py_ssize_t members) noexcept nogil:
    return (members + 7) >> 3


cdef inline bint has_bit(const uint8_t* bits, Py_ssize_t member) noexcept nogil:
    return (bits[member >> 3] >> (member & 7)) & 1


cdef inline void put_bit(uint8_t* bits, Py_ssize_t member, bint present) noexcept nogil:
    bits[member >> 3] = bits[member >> 3] & ~(1 << (member & 7)) | (present << (member & 7))

# Counter-based random numbers (SplitMix64): a draw depends on its seed and index alone, never on thread order.

from libc.stdint cimport uint64_t


cdef inline uint64_t random_bits(uint64_t seed, uint64_t index) noexcept nogil:
    """Draw number `index` of the stream `seed`. A draw can seed a stream of its own."""
    cdef uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline double random_fraction(uint64_t seed, uint64_t index) noexcept nogil:
    """Uniform on [0, 1)."""
    return <long long>(random_bits(seed, index) >> 11) * (1.0 / 9007199254740992.0)


cdef inline Py_ssize_t random_below(uint64_t seed, uint64_t index, Py_ssize_t limit) noexcept nogil:
    return <Py_ssize_t>(random_fraction(seed, index) * limit)

# A stable sort of 32-bit keys, each with a 32-bit index packed below it.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastml._native.common.intrinsics cimport leading_zeros, trailing_zeros
from fastml._native.common.simd cimport VECTOR_BYTES, Vec


cdef enum:
    MOST_COUNTED = 2 * VECTOR_BYTES + 32  # up to here, comparing every pair of keys beats a radix sort
    MOST_DIGIT_BITS = 11


cdef inline uint64_t keyed(uint32_t key, uint32_t index) noexcept nogil:
    return <uint64_t>key << 32 | index


cdef inline uint32_t key_of(uint64_t item) noexcept nogil:
    return item >> 32


cdef inline uint32_t index_of(uint64_t item) noexcept nogil:
    return <uint32_t>item


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - leading_zeros(value) if value else 0


cdef inline uint32_t float_key(float value) noexcept nogil:
    """An integer that sorts as the number does."""
    cdef uint32_t bits
    value += <float>0  # turns -0.0 into 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (<uint32_t>(<int32_t>bits >> 31) | <uint32_t>1 << 31)


cdef inline void sort_keyed(uint64_t* items, Py_ssize_t count, uint64_t* spare) noexcept nogil:
    if count <= MOST_COUNTED:
        sort_by_counting(items, count)
    else:
        sort_by_digits(items, count, spare)


cdef inline void sort_by_counting(uint64_t* items, Py_ssize_t count) noexcept nogil:
    """An item's place is the number of smaller keys, which vectors count with no branches."""
    cdef int32_t[MOST_COUNTED + VECTOR_BYTES] keys, places
    cdef uint64_t[MOST_COUNTED] unsorted
    cdef uint8_t[MOST_COUNTED] ties
    cdef Py_ssize_t i, first = 0, lanes = Vec[int32_t].lanes()
    cdef Vec[int32_t] some, more, below_some, below_more
    memset(ties, 0, sizeof(ties))
    for i in range(count):
        unsorted[i], keys[i] = items[i], key_of(items[i]) ^ <uint32_t>1 << 31  # vectors compare with sign
    while first < count:
        some, more = Vec[int32_t].load(keys + first), Vec[int32_t].load(keys + first + lanes)
        below_some = below_more = Vec[int32_t].all(0)
        for i in range(count):
            below_some, below_more = below_some.count(some > keys[i]), below_more.count(more > keys[i])
        below_some.store(places + first)
        below_more.store(places + first + lanes)
        first += 2 * lanes
    for i in range(count):
        items[places[i] + ties[places[i]]] = unsorted[i]
        ties[places[i]] += 1


cdef inline void sort_by_digits(uint64_t* items, Py_ssize_t count, uint64_t* spare) noexcept nogil:
    """Least significant digit first, over only the bits in which the keys differ."""
    cdef uint64_t differing = 0
    cdef uint64_t* source = items
    cdef Py_ssize_t i
    for i in range(count):
        differing |= items[i] ^ items[0]
    differing = keyed(key_of(differing), 0)
    if not differing:
        return
    cdef int shift = trailing_zeros(differing), bits = bit_length(differing) - shift
    cdef int passes = (bits - 1) // min(bit_length(count), <int>MOST_DIGIT_BITS) + 1
    cdef int digit_bits = (bits - 1) // passes + 1
    for i in range(passes):
        scatter_by_digit(source, count, shift + i * digit_bits, digit_bits, spare)
        source, spare = spare, source
    if source != items:
        memcpy(items, source, count * sizeof(uint64_t))


cdef inline void scatter_by_digit(
    const uint64_t* items, Py_ssize_t count, int shift, int bits, uint64_t* out
) noexcept nogil:
    cdef uint32_t[1 << MOST_DIGIT_BITS] places
    cdef uint32_t size, passed = 0
    cdef uint64_t item, digit, mask = (1 << bits) - 1
    cdef Py_ssize_t i
    memset(places, 0, sizeof(uint32_t) << bits)
    for i in range(count):
        places[items[i] >> shift & mask] += 1
    for i in range(1 << bits):
        size, places[i] = places[i], passed
        passed += size
    for i in range(count):
        item = items[i]
        digit = item >> shift & mask
        out[places[digit]] = item
        places[digit] += 1

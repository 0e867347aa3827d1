# A random order of the numbers below a count, in which both a step's number and a number's step are found at once.
#
# Each round permutes the numbers of so many bits. One that ends up beyond the count is scrambled again.

from libc.stdint cimport uint32_t, uint64_t

from fastml._native.common.random cimport random_bits
from fastml._native.common.sort cimport bit_length


cdef enum:
    BATCH = 32
    ROUNDS = 3
    KEY_BITS = 16
    FACTOR = 0x0E8B2F51
    INVERSE = -0x61C8864F  # of the factor, modulo 2^32


cdef struct Scramble:
    uint64_t key
    uint32_t count, mask
    int shift  # at least half of the bits, so that x ^= x >> shift undoes itself


cdef inline Scramble scramble(uint64_t seed, uint32_t count) noexcept nogil:
    cdef int bits = bit_length(count - 1)
    return Scramble(random_bits(seed, 0), count, (<uint64_t>1 << bits) - 1, (bits + 1) // 2)


cdef inline void numbers_from(Scramble order, uint32_t step, uint32_t* numbers) noexcept nogil:
    """Those of the next BATCH steps, side by side. Steps past the last repeat its number."""
    cdef uint32_t[BATCH] x
    cdef uint32_t highest = order.count
    cdef int i
    for i in range(BATCH):
        x[i] = permuted(order, min(step + <uint32_t>i, order.count - 1))
    while highest >= order.count:
        highest = 0
        for i in range(BATCH):
            x[i] ^= (x[i] ^ permuted(order, x[i])) & -<uint32_t>(x[i] >= order.count)
            numbers[i], highest = x[i], max(highest, x[i])


cdef inline uint32_t permuted(Scramble order, uint32_t x) noexcept nogil:
    cdef int turn
    for turn in range(ROUNDS):
        x = (x + <uint32_t>(order.key >> KEY_BITS * turn)) * <uint32_t>FACTOR & order.mask
        x ^= x >> order.shift
    return x


cdef inline uint32_t step_of(Scramble order, uint32_t x) noexcept nogil:
    cdef int turn
    while True:
        for turn in reversed(range(ROUNDS)):
            x ^= x >> order.shift
            x = x * <uint32_t>INVERSE - <uint32_t>(order.key >> KEY_BITS * turn) & order.mask
        if x < order.count:
            return x

# The weighted absolute deviation from the median, of a set of values that shrinks one at a time.
#
# The values are sorted once and linked in that order, so taking one out moves the median only a step or so.

from libc.stdint cimport uint32_t


cdef struct Link:
    double value, weight
    uint32_t before, after


cdef struct Chain:
    Link* links      # in order of value, between two that are only there to mark the ends
    uint32_t end
    uint32_t middle  # the lower half runs up to and including this one
    double weight    # of the lower half, less that of the upper
    double total     # the same for weighted values


cdef inline Chain whole_chain(Link* links, uint32_t count, double weight, double total) noexcept nogil:
    cdef uint32_t rank
    for rank in range(count + 2):
        links[rank].before, links[rank].after = rank - 1, rank + 1
    return Chain(links, count + 1, 0, -weight, -total)


cdef inline void add_to_lower(Chain* chain, uint32_t rank, double times) noexcept nogil:
    chain.weight += times * chain.links[rank].weight
    chain.total += times * chain.links[rank].weight * chain.links[rank].value


cdef inline double remove_value(Chain* chain, uint32_t rank) noexcept nogil:
    """Returns the new deviation. The lower half is the lightest with half the weight, so it ends in a median."""
    cdef Link* links = chain.links
    cdef uint32_t before = links[rank].before, after = links[rank].after
    add_to_lower(chain, rank, 2 * <int>(rank > chain.middle) - 1)
    links[before].after, links[after].before = after, before
    if rank == chain.middle:
        chain.middle = before
    while (chain.weight < 0 or chain.middle == 0) and links[chain.middle].after != chain.end:
        chain.middle = links[chain.middle].after
        add_to_lower(chain, chain.middle, 2)
    while chain.weight >= 2 * links[chain.middle].weight and links[chain.middle].before != 0:
        add_to_lower(chain, chain.middle, -2)
        chain.middle = links[chain.middle].before
    return links[chain.middle].value * chain.weight - chain.total


cdef inline double median(const Chain* chain) noexcept nogil:
    """Midway between the halves if they weigh the same."""
    cdef const Link* middle = &chain.links[chain.middle]
    if middle.after == chain.end or chain.weight > 0:
        return middle.value
    return (middle.value + chain.links[middle.after].value) / 2

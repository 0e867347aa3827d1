from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

ctypedef fused Item:
    uint8_t
    int32_t
    int64_t
    double


cdef inline drain(vector[Item]& items, dtype):
    """Move a vector's items into a new NumPy array."""
    from numpy import empty
    array = empty(items.size(), dtype)
    cdef uint8_t[::1] memory = array.view("u1")
    if items.size():
        memcpy(&memory[0], items.data(), memory.shape[0])
    items.clear()
    return array


cdef inline int move_all(vector[Item]& source, vector[Item]& destination) except -1 nogil:
    destination.insert(destination.end(), source.begin(), source.end())
    source.clear()
    return 0

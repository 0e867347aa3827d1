cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector


cdef extern from "numpy/arrayobject.h":
    int PyArray_ImportNumPyAPI() except -1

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


cdef inline void* allocate(list owner, Py_ssize_t size) except NULL:
    """Memory that starts on a cache line and lives as long as the list. NumPy's comes in huge pages."""
    cdef cnp.npy_intp padded = size + 64
    PyArray_ImportNumPyAPI()  # does nothing after a module's first call
    cdef cnp.ndarray block = cnp.PyArray_EMPTY(1, &padded, cnp.NPY_UINT8, False)
    owner.append(block)
    return <void*>(<size_t>cnp.PyArray_BYTES(block) + 63 & ~<size_t>63)

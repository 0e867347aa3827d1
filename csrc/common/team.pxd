cimport cython
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

# A method `cdef void name(self, Py_ssize_t task, int thread) noexcept nogil`, cast to this type.
ctypedef void (*Task)(object owner, Py_ssize_t task, int thread) noexcept nogil


@cython.final
cdef class Team:
    cdef readonly int size
    cdef vector[Py_ssize_t] taken    # how many tasks of each thread's share have been started
    cdef atomic[int] working         # threads that are still on a task of the current run
    cdef atomic[long long] busy_nanoseconds
    cdef atomic[int] stopped         # set together with `error`
    cdef object error
    cdef Team outer
    cdef double next_signal_check

    cdef int run(self, Task task, object owner, Py_ssize_t count, double steps=*) except -1 nogil
    cdef void run_in_parallel(self, Task task, object owner, Py_ssize_t count, int threads) noexcept nogil
    cdef void take_tasks(self, Task task, object owner, Py_ssize_t count, int threads, int thread) noexcept nogil
    cdef bint should_stop(self, int thread) noexcept nogil
    cdef bint is_interrupted(self) noexcept nogil
    cdef int check(self) except -1 nogil
    cdef void stop(self, error) noexcept


cdef inline Py_ssize_t blocks(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """How many blocks of `size` it takes to cover `count`."""
    return (count + size - 1) // size

"""The one parallel loop: OpenMP threads that take numbered tasks, stop on Ctrl-C and give way on a busy machine."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, threadid
from libc.math cimport INFINITY


cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define BUILT_WITH_OPENMP 1
    #else
    #include <chrono>
    #define BUILT_WITH_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_get_thread_num() 0
    #define omp_get_wtime() std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count()
    #endif
    """
    const bint BUILT_WITH_OPENMP
    int omp_get_max_threads()
    int omp_get_thread_num()
    double omp_get_wtime()

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    Py_ssize_t fetch_and_add "__sync_fetch_and_add"(Py_ssize_t*, Py_ssize_t)

cdef enum:
    COUNTER_SPACING = 16  # keeps each thread's counter on cache lines of its own

cdef double FEWEST_PARALLEL_STEPS = 8000  # below this, meeting at a barrier costs more than it saves
cdef double SIGNAL_CHECK_SECONDS = 0.05
cdef double STALL_SECONDS = 0.001
cdef double BACK_OFF_PER_STALL = 10

# When another process holds a core, each barrier waits out a time slice, which can slow a fit a hundredfold.
# After such a stall the whole process uses half the threads for a while. Results never depend on the count.
cdef double crowded_until = 0
cdef int threads_while_crowded = 1

HAS_OPENMP = BUILT_WITH_OPENMP


def openmp_thread_limit():
    """The limit set by OMP_NUM_THREADS or threadpoolctl, or else the number of cores."""
    return omp_get_max_threads()


@cython.final
cdef class Team:
    """Runs one loop at a time, so each fit or predict call makes a team of its own.

    A team of one that works inside a task of an `outer` team stops when that does.
    """

    def __init__(self, int size, Team outer=None):
        self.size, self.outer = size, outer
        self.taken.resize(size * COUNTER_SPACING)
        self.next_signal_check = omp_get_wtime() + SIGNAL_CHECK_SECONDS

    def map(self, function, items):
        """[function(item) for item in items], for a function that spends its time without the GIL."""
        cdef Calls calls = Calls(self, function, list(items))
        cdef Py_ssize_t count = len(calls.items)
        with nogil:
            self.run(<Task>Calls.call, calls, count)
        return calls.items

    cdef int run(self, Task task, object owner, Py_ssize_t count, double steps=INFINITY) except -1 nogil:
        """Call task(owner, i, thread) for every i below count. `steps` estimates their inner-loop iterations."""
        cdef int thread, threads = self.size if count > 1 and steps >= FEWEST_PARALLEL_STEPS else 1
        if threads > 1 and omp_get_wtime() < crowded_until:
            threads = min(threads, threads_while_crowded)
        for thread in range(threads):
            self.taken[thread * COUNTER_SPACING] = 0
        if threads > 1:
            self.run_in_parallel(task, owner, count, threads)
        else:
            self.take_tasks(task, owner, count, 1, 0)
        return raise_error(self) if self.should_stop(0) else 0

    cdef void run_in_parallel(self, Task task, object owner, Py_ssize_t count, int threads) noexcept nogil:
        global crowded_until, threads_while_crowded
        cdef double start = omp_get_wtime(), joined = start, stall
        self.busy_nanoseconds.store(0)
        with parallel(num_threads=threads):
            joined = omp_get_wtime()
            self.working.fetch_add(1)
            self.take_tasks(task, owner, count, threads, threadid())
            self.working.fetch_sub(1)
            self.busy_nanoseconds.fetch_add(<long long>(1e9 * (omp_get_wtime() - joined)))
            # Only the calling thread can see Ctrl-C, so it keeps watch until the others are done.
            while threadid() == 0 and self.working.load() and not self.should_stop(0):
                sched_yield()
        stall = omp_get_wtime() - start - 1e-9 * self.busy_nanoseconds.load()
        if stall > STALL_SECONDS:
            threads_while_crowded = threads // 2
            crowded_until = omp_get_wtime() + min(BACK_OFF_PER_STALL * stall, 1.0)

    cdef void take_tasks(self, Task task, object owner, Py_ssize_t count, int threads, int thread) noexcept nogil:
        """A thread starts on its own share, whose data it touched last time and has in cache, and then helps others."""
        cdef Py_ssize_t index, share, turn
        for turn in range(threads):
            share = (thread + turn) % threads
            while not self.should_stop(thread):
                index = share * count // threads + fetch_and_add(&self.taken[share * COUNTER_SPACING], 1)
                if index >= (share + 1) * count // threads:
                    break
                task(owner, index, thread)

    cdef bint should_stop(self, int thread) noexcept nogil:
        """Whether the run was interrupted or has failed. A long task asks this now and then."""
        if self.outer is not None:
            return self.outer.is_interrupted()
        if thread == 0 and omp_get_wtime() > self.next_signal_check:
            check_signals(self)
            self.next_signal_check = omp_get_wtime() + SIGNAL_CHECK_SECONDS
        return self.stopped.load()

    cdef bint is_interrupted(self) noexcept nogil:
        """should_stop, for code that map() has called."""
        return self.should_stop(omp_get_thread_num())

    def raise_if_stopped(self):
        """For a long Python function that map() has called."""
        self.check()

    cdef int check(self) except -1 nogil:
        """Raise if the run was interrupted. For code outside run(), or that map() has called."""
        return raise_error(self) if self.is_interrupted() else 0

    cdef void stop(self, error) noexcept:
        if not self.stopped.exchange(True):
            self.error = error


# A function that holds a Python object takes the GIL on every call, so these two stand apart from the loop.

cdef void check_signals(Team team) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        team.stop(error)


cdef int raise_error(Team team) except -1 with gil:
    raise team.error or InterruptedError  # an inner team leaves the reason to its outer one


@cython.final
cdef class Calls:
    """Replaces each item by a Python function's result for it."""

    cdef Team team
    cdef object function
    cdef list items

    def __init__(self, Team team, function, list items):
        self.team, self.function, self.items = team, function, items

    cdef void call(self, Py_ssize_t index, int thread) noexcept nogil:
        with gil:
            try:
                self.items[index] = self.function(self.items[index])
            except BaseException as error:
                self.team.stop(error)

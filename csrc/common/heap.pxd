# std::priority_queue. Cython's own declaration does not say that push can throw, so a failed allocation would abort.

cdef extern from "<queue>" namespace "std" nogil:
    cdef cppclass priority_queue[T]:
        priority_queue() except +
        bint empty()
        size_t size()
        T& top()
        void push(T&) except +
        void pop()
        void swap(priority_queue&)

from cython cimport floating
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t


cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES
        DOUBLE_LANES

    cdef cppclass Mask[T]:
        Mask[T] operator&(Mask[T])
        Mask[T] operator|(Mask[T])
        uint32_t bits()

    cdef cppclass Vec[T]:
        @staticmethod
        int lanes()

        @staticmethod
        Vec[T] all(T)

        @staticmethod
        Vec[T] load(const T*)

        @staticmethod
        Vec[T] convert(const void*)  # from an array of another numeric type

        @staticmethod
        Vec[T] load_some(const T*, long)

        @staticmethod
        Vec[T] counting()

        void store(T*)
        void store_some(T*, long)
        void store_converted(void*)
        Vec[T] operator+(Vec[T])
        Vec[T] operator+(T)
        Vec[T] operator-(Vec[T])
        Vec[T] operator-(T)
        Vec[T] operator-()
        Vec[T] operator*(Vec[T])
        Vec[T] operator*(T)
        Vec[T] operator/(Vec[T])
        Vec[T] operator/(T)
        Mask[T] operator<(Vec[T])
        Mask[T] operator<(T)
        Mask[T] operator<=(Vec[T])
        Mask[T] operator<=(T)
        Mask[T] operator==(Vec[T])
        Mask[T] operator==(T)
        Mask[T] operator>(Vec[T])
        Mask[T] operator>(T)
        Mask[T] operator>=(Vec[T])
        Mask[T] operator>=(T)
        Vec[T] where(Mask[T], Vec[T])
        uint32_t bits_at_most(Vec[T])
        Vec[T] count(Mask[T])
        Vec[T] min(Vec[T])
        Vec[T] max(Vec[T])
        Vec[T] clip(T, T)
        Vec[T] abs()
        Vec[T] unfused()
        Vec[T] sqrt()
        Vec[T] after(Vec[T])
        Vec[T] evens(Vec[T])
        Vec[T] odds(Vec[T])
        T first()
        T sum()
        T largest()
        T smallest()

    double rounded(double)
    double larger(double, double)
    void add_to_doubles(Vec[double], double*)
    void add_to_doubles(Vec[float], double*)
    bint can_fuse_pairs()
    Vec[int32_t] add_pair_products(Vec[int32_t], Vec[int32_t], Vec[int32_t], bint fused)
    Vec[double] exponent_of(Vec[double])
    Vec[float] power_of_two(Vec[float])
    Vec[double] power_of_two(Vec[double])
    Mask[int8_t] is_member(Vec[int8_t], const uint8_t*)
    int part_eight(const uint32_t*, unsigned, uint32_t*, uint32_t*)

    cdef cppclass Pair:
        @staticmethod
        Pair of(double, double)

        double g()
        double h()
        Pair operator+(Pair)
        Pair operator-(Pair)

    cdef cppclass Pairs:
        Vec[double] g, h

        @staticmethod
        Pairs of(Vec[double], Vec[double])

        @staticmethod
        Pairs all(Pair)

        @staticmethod
        Pairs load(const Pair*)

        void store(Pair*)
        Pairs operator+(Pairs)
        Pairs operator-(Pairs)

ctypedef Vec[double] Doubles
ctypedef Vec[float] Floats
ctypedef Vec[int32_t] Words
ctypedef Vec[int8_t] Bytes


cdef inline Doubles doubles(double value) noexcept nogil:
    return Vec[double].all(value)


cdef inline Doubles load_doubles(const double* values) noexcept nogil:
    return Vec[double].load(values)


cdef inline Doubles some_doubles(const double* values, Py_ssize_t count) noexcept nogil:
    return Vec[double].load_some(values, count)


cdef inline floating dot(const floating* a, const floating* b, Py_ssize_t count) noexcept nogil:
    cdef Vec[floating] even = Vec[floating].all(0), odd = even
    cdef Py_ssize_t i = 0, lanes = Vec[floating].lanes()
    while i + 2 * lanes <= count:
        even = even + Vec[floating].load(a + i) * Vec[floating].load(b + i)
        odd = odd + Vec[floating].load(a + i + lanes) * Vec[floating].load(b + i + lanes)
        i += 2 * lanes
    if i + lanes <= count:
        even, i = even + Vec[floating].load(a + i) * Vec[floating].load(b + i), i + lanes
    cdef floating total = (even + odd).sum()
    while i < count:
        total, i = total + a[i] * b[i], i + 1
    return total


cdef inline Py_ssize_t first_best(Doubles values, Doubles places) noexcept nogil:
    """The lowest of the places whose value is the largest."""
    return <Py_ssize_t>places.where(values == values.largest(), doubles(1e300)).smallest()

from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t, uint64_t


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

        void store(T*)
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
        Vec[T] count(Mask[T])
        Vec[T] min(Vec[T])
        Vec[T] max(Vec[T])
        Vec[T] clip(T, T)
        Vec[T] abs()
        Vec[T] unfused()
        Vec[T] sqrt()
        Vec[T] after(Vec[T])
        T first()
        T sum()
        T largest()
        T smallest()

    double rounded(double)
    double larger(double, double)
    Vec[int32_t] add_pair_products(Vec[int32_t], Vec[int32_t], Vec[int32_t])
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


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)
    int leading_zeros "__builtin_clzll"(uint64_t)
    int trailing_zeros "__builtin_ctzll"(uint64_t)
    int count_ones "__builtin_popcountll"(uint64_t)

ctypedef Vec[double] Doubles
ctypedef Vec[float] Floats
ctypedef Vec[int32_t] Words
ctypedef Vec[int8_t] Bytes


cdef inline Doubles doubles(double value) noexcept nogil:
    return Vec[double].all(value)


cdef inline Doubles load_doubles(const double* values) noexcept nogil:
    return Vec[double].load(values)

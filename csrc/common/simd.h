// Vectors as wide as the instruction set being compiled for, on GCC/Clang vector extensions.
#ifndef FASTML_SIMD_H  // Clang would take Cython's copy of this file for another, despite `#pragma once`
#define FASTML_SIMD_H
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#if defined(__SSE2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
enum { DOUBLE_LANES = VECTOR_BYTES / 8 };

// Names an x86 intrinsic or type at this width: X86(sqrt_pd), X86_TYPE(d).
#if defined(__AVX512F__)
#define X86(name) _mm512_##name
#define X86_TYPE(kind) __m512##kind
#elif defined(__AVX2__)
#define X86(name) _mm256_##name
#define X86_TYPE(kind) __m256##kind
#elif defined(__SSE2__)
#define X86(name) _mm_##name
#define X86_TYPE(kind) __m128##kind
#endif

// The value itself, hidden from the optimiser so that a product is not fused with the sum that follows.
template <class T> inline T rounded(T value) {
#if defined(__SSE2__)
    asm("" : "+v"(value));
#elif defined(__aarch64__)
    asm("" : "+w"(value));
#else
    asm("" : "+m"(value));
#endif
    return value;
}

// The larger of two numbers, never by a branch.
inline double larger(double a, double b) {
#if defined(__SSE2__)
    return _mm_cvtsd_f64(_mm_max_sd(_mm_set1_pd(a), _mm_set1_pd(b)));
#else
    return __builtin_fmax(a, b);
#endif
}

// The outcome of a comparison, lane by lane.
template <class T> struct Mask {
    typedef T Values __attribute__((vector_size(VECTOR_BYTES)));
    decltype(Values{} < Values{}) raw;

    Mask operator&(Mask other) const { return {raw & other.raw}; }
    Mask operator|(Mask other) const { return {raw | other.raw}; }

    // A bit for each lane of four or eight bytes.
    uint32_t bits() const {
#if defined(__AVX512F__)
        return sizeof(T) == 8 ? _mm512_movepi64_mask((__m512i)raw) : _mm512_movepi32_mask((__m512i)raw);
#elif defined(X86)
        return sizeof(T) == 8 ? X86(movemask_pd)((X86_TYPE(d))raw) : X86(movemask_ps)((X86_TYPE())raw);
#else
        uint32_t set = 0;
        for (size_t lane = 0; lane < VECTOR_BYTES / sizeof(T); lane++) set |= (raw[lane] & 1) << lane;
        return set;
#endif
    }
};

template <class T> struct Vec {
    typedef T Raw __attribute__((vector_size(VECTOR_BYTES)));
    typedef T Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
    static constexpr auto EVERY_LANE = std::make_index_sequence<VECTOR_BYTES / sizeof(T)>();
    Raw raw;

    static constexpr int lanes() { return VECTOR_BYTES / sizeof(T); }
    static Vec all(T value) { return {value - Raw{}}; }
    static Vec counting() {
        Vec numbers;
        for (int lane = 0; lane < lanes(); lane++) numbers.raw[lane] = lane;
        return numbers;
    }
    static Vec load(const T* from) { return {*(const Unaligned*)from}; }
    void store(T* to) const { *(Unaligned*)to = raw; }
    // For the end of an array, where fewer than a vector's worth may be left. The other lanes are zero.
    static Vec load_some(const T* from, long count) {
        if (count >= lanes()) return load(from);
        Vec some = {};
        for (int lane = 0; lane < count; lane++) some.raw[lane] = from[lane];
        return some;
    }
    void store_some(T* to, long count) const {
        if (count >= lanes()) return store(to);
        for (int lane = 0; lane < count; lane++) to[lane] = raw[lane];
    }
    template <class Other> static Vec convert(const Other* from) {
        typedef Other Source __attribute__((vector_size(sizeof(Other) * lanes()), aligned(1), may_alias));
#if defined(__AVX512F__)
        if constexpr (std::is_same_v<Other, float> && std::is_same_v<T, double>)  // GCC would convert by halves
            return {_mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from))};
#endif
        return {__builtin_convertvector(*(const Source*)from, Raw)};
    }
    template <class Other> void store_converted(Other* to) const {
        typedef Other Target __attribute__((vector_size(sizeof(Other) * lanes()), aligned(1), may_alias));
        *(Target*)to = __builtin_convertvector(raw, Target);
    }

#define VEC_OPERATOR(Result, op) \
    Result operator op(Vec other) const { return {raw op other.raw}; } \
    Result operator op(T other) const { return {raw op other}; }
    VEC_OPERATOR(Vec, +) VEC_OPERATOR(Vec, -) VEC_OPERATOR(Vec, *) VEC_OPERATOR(Vec, /)
    VEC_OPERATOR(Mask<T>, <) VEC_OPERATOR(Mask<T>, <=) VEC_OPERATOR(Mask<T>, ==)
    VEC_OPERATOR(Mask<T>, >) VEC_OPERATOR(Mask<T>, >=)
#undef VEC_OPERATOR
    Vec operator-() const { return {-raw}; }
    void operator+=(Vec other) { raw += other.raw; }

    // This vector in the lanes where the mask holds, and `otherwise` in the rest.
    Vec where(Mask<T> mask, Vec otherwise) const { return {mask.raw ? raw : otherwise.raw}; }
    // (*this <= other).bits(), which GCC would take out of AVX-512's mask registers and put back in.
    uint32_t bits_at_most(Vec other) const {
#if defined(__AVX512F__)
        if constexpr (std::is_same_v<T, double>) return _mm512_cmp_pd_mask(raw, other.raw, _CMP_LE_OQ);
#endif
        return (*this <= other).bits();
    }
    // For integers: one more in the lanes where the mask holds.
    Vec count(Mask<T> mask) const { return {raw - mask.raw}; }
    Vec min(Vec other) const { return {raw < other.raw ? raw : other.raw}; }
    Vec max(Vec other) const { return {raw > other.raw ? raw : other.raw}; }
    Vec clip(T low, T high) const { return max(all(low)).min(all(high)); }
    Vec abs() const {
        typedef decltype(raw < raw) Bits;
        return {(Raw)((Bits)raw & ~(Bits)all(-T(0)).raw)};
    }
    Vec unfused() const { return {rounded(raw)}; }
    Vec sqrt() const {
#if defined(__AVX512F__)
        if constexpr (sizeof(T) == 8) return {_mm512_maskz_sqrt_pd(0xFF, raw)};
        else return {_mm512_maskz_sqrt_ps(0xFFFF, raw)};
#endif
        Vec roots;
        for (int lane = 0; lane < lanes(); lane++) roots.raw[lane] = __builtin_sqrt(raw[lane]);
        return roots;
    }

    // Every lane moved up by one, with the last lane of `before` in front.
    Vec after(Vec before) const { return before.template from<lanes() - 1>(*this, EVERY_LANE); }
    Vec evens(Vec next) const { return from<0, 2>(next, EVERY_LANE); }
    Vec odds(Vec next) const { return from<1, 2>(next, EVERY_LANE); }
    // These lanes from `start` on, followed by those of `next`.
    template <size_t start, size_t step = 1, size_t... lane> Vec from(Vec next, std::index_sequence<lane...>) const {
#if defined(__clang__)
        return {__builtin_shufflevector(raw, next.raw, (start + step * lane)...)};
#else
        return {__builtin_shuffle(raw, next.raw, decltype(raw < raw){(start + step * lane)...})};
#endif
    }

    T first() const { return raw[0]; }
    T sum() const { return fold([](Vec a, Vec b) { return a + b; }); }
    T largest() const { return fold([](Vec a, Vec b) { return a.max(b); }); }
    T smallest() const { return fold([](Vec a, Vec b) { return a.min(b); }); }
    template <size_t half = lanes() / 2, class Combine> T fold(Combine combine) const {
        if constexpr (half == 0) return raw[0];
        else return combine(*this, from<half>(*this, EVERY_LANE)).template fold<half / 2>(combine);
    }
};

typedef Vec<double> Doubles;
typedef Vec<int8_t> Bytes;
typedef Vec<int32_t> Words;

// Adds every lane to a double of its own.
inline void add_to_doubles(Doubles values, double* totals) { (Doubles::load(totals) + values).store(totals); }
inline void add_to_doubles(Vec<float> values, double* totals) {
    float lanes[2 * DOUBLE_LANES];
    values.store(lanes);
    for (int half = 0; half < 2; half++)
        add_to_doubles(Doubles::convert(lanes + half * DOUBLE_LANES), totals + half * DOUBLE_LANES);
}

// Whether the CPU multiplies and adds pairs in one instruction. The first CPUs with AVX-512 do not.
inline bool can_fuse_pairs() {
#if defined(__AVX512F__)
    return __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

// Each lane of a and b holds two int16. Adds both of their products to the lane of `sums`.
inline Words add_pair_products(Words sums, Words a, Words b, bool fused) {
#if defined(__AVX512F__)
    if (fused) {
        asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));  // GCC copies the intrinsic's sum twice
        return sums;
    }
#endif
#if defined(X86)
    return {sums.raw + (Words::Raw)X86(madd_epi16)((X86_TYPE(i))a.raw, (X86_TYPE(i))b.raw)};
#else
    auto low = [](Words pairs) { return (Words::Raw)((Vec<uint32_t>::Raw)pairs.raw << 16) >> 16; };
    return {sums.raw + low(a) * low(b) + (a.raw >> 16) * (b.raw >> 16)};
#endif
}

// 2^k, given 1.5 * 2^52 + k: that sum holds the integer k in its low bits.
inline Doubles power_of_two(Doubles shifted) {
    return {(Doubles::Raw)(((Vec<uint64_t>::Raw)shifted.raw + 1023) << 52)};
}

// The whole number k for which x / 2^k is in [1, 2), for a positive normal x.
inline Doubles exponent_of(Doubles x) {
    return {(Doubles::Raw)((Vec<uint64_t>::Raw)x.raw >> 52 | 0x4330000000000000) - (4503599627370496.0 + 1023)};
}

// 2^k in float32, given 1.5 * 2^23 + k.
inline Vec<float> power_of_two(Vec<float> shifted) {
    return {(Vec<float>::Raw)(((Vec<uint32_t>::Raw)shifted.raw + 127) << 23)};
}

// table[index] in every lane, for a table of 16 bytes.
inline Bytes lookup(const uint8_t* table, Bytes index) {
#if defined(__AVX512F__)
    __m512i copies = _mm512_maskz_broadcast_i32x4(0xFFFF, _mm_loadu_si128((const __m128i*)table));
    return {(Bytes::Raw)_mm512_shuffle_epi8(copies, (__m512i)index.raw)};
#elif defined(__AVX2__)
    __m256i copies = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*)table));
    return {(Bytes::Raw)_mm256_shuffle_epi8(copies, (__m256i)index.raw)};
#else
    Bytes found;
    for (int lane = 0; lane < Bytes::lanes(); lane++) found.raw[lane] = table[index.raw[lane]];
    return found;
#endif
}

// Which lanes are members of a set of 256 bits, in which bit 0 stands for -128.
inline Mask<int8_t> is_member(Bytes values, const uint8_t* set) {
    static const uint8_t bits[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    Bytes index = {(Bytes::Raw)((Vec<uint16_t>::Raw)values.raw >> 3) & 15};
    Bytes byte = lookup(set, index).where(values < 0, lookup(set + 16, index));
    Bytes bit = lookup(bits, {values.raw & 7});
    return {(byte.raw & bit.raw) == bit.raw};
}

// For each mask of eight bits: the positions of its zeros in order, then those of its ones in reverse.
struct PartingOrders {
    uint8_t of[256][8] = {};
    constexpr PartingOrders() {
        for (int mask = 0; mask < 256; mask++)
            for (int bit = 0, front = 0, back = 7; bit < 8; bit++) of[mask][mask >> bit & 1 ? back-- : front++] = bit;
    }
};

// Writes eight items to both `front` and `back`, those whose bit is clear first. Returns how many those are.
inline int part_eight(const uint32_t* items, unsigned mask, uint32_t* front, uint32_t* back) {
    static constexpr PartingOrders orders;
#if defined(__AVX2__)
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)orders.of[mask]));
    __m256i parted = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i*)items), order);
#else
    uint32_t parted[8];
    for (int i = 0; i < 8; i++) parted[i] = items[orders.of[mask][i]];
#endif
    std::memcpy(front, &parted, 32);
    std::memcpy(back, &parted, 32);
    return 8 - __builtin_popcount(mask);
}

// Two doubles that add in one instruction: a gradient and its hessian.
struct Pair {
    typedef double Raw __attribute__((vector_size(16)));
    Raw raw;

    static Pair of(double g, double h) { return {Raw{g, h}}; }
    double g() const { return raw[0]; }
    double h() const { return raw[1]; }
    Pair operator+(Pair other) const { return {raw + other.raw}; }
    Pair operator-(Pair other) const { return {raw - other.raw}; }
    void operator+=(Pair other) { raw += other.raw; }
    void operator-=(Pair other) { raw -= other.raw; }
};

// A vector's worth of pairs, with the gradients apart from the hessians.
struct Pairs {
    Doubles g, h;

    static Pairs of(Doubles g, Doubles h) { return {g, h}; }
    static Pairs all(Pair pair) { return {Doubles::all(pair.g()), Doubles::all(pair.h())}; }
    Pairs operator+(Pairs other) const { return {g + other.g, h + other.h}; }
    Pairs operator-(Pairs other) const { return {g - other.g, h - other.h}; }

    static Pairs load(const Pair* from) {
#if defined(__AVX512F__)
        __m512d low = _mm512_loadu_pd(from), high = _mm512_loadu_pd(from + 4);
        return {{_mm512_permutex2var_pd(low, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), high)},
                {_mm512_permutex2var_pd(low, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), high)}};
#elif defined(__AVX2__)
        // Loading by halves spares AVX2 its slow shuffles across them.
        __m256d even = _mm256_set_m128d(from[2].raw, from[0].raw), odd = _mm256_set_m128d(from[3].raw, from[1].raw);
        return {{_mm256_unpacklo_pd(even, odd)}, {_mm256_unpackhi_pd(even, odd)}};
#else
        return {{Doubles::Raw{from[0].g(), from[1].g()}}, {Doubles::Raw{from[0].h(), from[1].h()}}};
#endif
    }
    void store(Pair* to) const {
        for (int lane = 0; lane < DOUBLE_LANES; lane++) to[lane] = Pair::of(g.raw[lane], h.raw[lane]);
    }
};

#endif

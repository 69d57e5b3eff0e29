// The compiler's vector types, and the few operations on them that need a particular instruction.

#define TCVN_INLINE [[gnu::always_inline]] inline
#define TCVN_INLINE_LAMBDA __attribute__((always_inline))

constexpr int kLanes = TCVN_LANES;
#if defined(__aarch64__) || TCVN_LANES == 16
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));

template <class T>
TCVN_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

TCVN_INLINE void store(Floats value, float* to) { std::memcpy(to, &value, sizeof value); }

// The first lanes of a vector, at least one. Loads give zero in the others, and stores leave the
// memory there alone, since it may belong to someone else.
class Lanes {
 public:
#if TCVN_LANES == 16
  TCVN_INLINE explicit Lanes(int64_t count) : mask_((1 << std::min<int64_t>(count, kLanes)) - 1) {}
  TCVN_INLINE Floats load(const float* from) const { return _mm512_maskz_loadu_ps(mask_, from); }
  TCVN_INLINE void store(Floats value, float* to) const { _mm512_mask_storeu_ps(to, mask_, value); }

 private:
  __mmask16 mask_;
#else
  TCVN_INLINE explicit Lanes(int64_t count) : count_(std::min<int64_t>(count, kLanes)) {}
  TCVN_INLINE Floats load(const float* from) const {
    if (__builtin_expect(count_ == kLanes, true)) return tcvn::load<Floats>(from);
#if TCVN_LANES == 8
    return _mm256_maskload_ps(from, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count_));
#else
    return Floats{from[0], count_ > 1 ? from[1] : 0, count_ > 2 ? from[2] : 0, 0};
#endif
  }
  TCVN_INLINE void store(Floats value, float* to) const {
    if (__builtin_expect(count_ == kLanes, true)) return tcvn::store(value, to);
#if TCVN_LANES == 8
    _mm256_maskstore_ps(to, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count_), value);
#else
    to[0] = value[0];
    if (count_ > 1) to[1] = value[1];
    if (count_ > 2) to[2] = value[2];
#endif
  }

 private:
  int count_;
#endif
};

TCVN_INLINE Floats load_up_to(const float* from, int64_t count) {
  if (__builtin_expect(count >= kLanes, true)) return load<Floats>(from);
  return count > 0 ? Lanes(count).load(from) : Floats{};
}

TCVN_INLINE void store_up_to(Floats value, float* to, int64_t count) {
  if (__builtin_expect(count >= kLanes, true)) return store(value, to);
  Lanes(count).store(value, to);
}

template <class Visit, int... kIndex>
TCVN_INLINE void visit_each(Visit visit, std::integer_sequence<int, kIndex...>) {
  (visit(kIndex), ...);
}

// Calls visit(0) to visit(kCount - 1), each with a constant.
template <int kCount, class Visit>
TCVN_INLINE void unrolled(Visit visit) {
  visit_each(visit, std::make_integer_sequence<int, kCount>());
}

// Calls visit(first column, count), with a count that the compiler knows for whole vectors.
template <class Visit>
TCVN_INLINE void for_each_vector(int64_t columns, Visit visit) {
  int64_t c = 0;
  for (; c + kLanes <= columns; c += kLanes) visit(c, kLanes);
  if (c < columns) visit(c, static_cast<int>(columns % kLanes));
}

TCVN_INLINE Floats repeat(float value) { return value - Floats{}; }
TCVN_INLINE Floats plus(Floats a, Floats b) { return a + b; }
TCVN_INLINE Floats larger(Floats a, Floats b) { return a > b ? a : b; }
TCVN_INLINE Floats smaller(Floats a, Floats b) { return a < b ? a : b; }

TCVN_INLINE bool any(Ints lanes) {
#if TCVN_LANES == 16
  return _mm512_test_epi32_mask(__m512i(lanes), __m512i(lanes));
#elif TCVN_LANES == 8
  return !_mm256_testz_si256(__m256i(lanes), __m256i(lanes));
#else
  return lanes[0] | lanes[1] | lanes[2] | lanes[3];
#endif
}

// As integers, because a word need not be a float.
TCVN_INLINE Floats repeat_word(const void* word) { return Floats(load<int32_t>(word) + Ints{}); }

// Of the lanes of `a` followed by those of `b`, alternates those from kFirst and from kSecond on.
template <int kFirst, int kSecond, class Vector, size_t... kLane>
TCVN_INLINE Vector interleave(Vector a, Vector b, std::index_sequence<kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, ((kLane % 2 ? kSecond : kFirst) + kLane / 2)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){(kLane % 2 ? kSecond : kFirst) + kLane / 2 ...});
#endif
}

TCVN_INLINE Floats lower_halves(Floats a, Floats b) {
  return interleave<0, kLanes>(a, b, std::make_index_sequence<kLanes>());
}
TCVN_INLINE Floats upper_halves(Floats a, Floats b) {
  return interleave<kLanes / 2, 3 * kLanes / 2>(a, b, std::make_index_sequence<kLanes>());
}

// Combines the lanes of each vector. Vector i's result fills the i-th of kCount equal runs of
// lanes.
template <auto kCombine, int kCount>
TCVN_INLINE Floats across_lanes(Floats (&vectors)[kCount]) {
#pragma GCC unroll 4
  for (int round = 1; round <= __builtin_ctz(kLanes); ++round) {
    const int half = kCount >> round, results = half ? half : 1;
#pragma GCC unroll 8
    for (int i = 0; i < results; ++i) {
      const Floats a = vectors[i], b = vectors[i + half];
      vectors[i] = kCombine(lower_halves(a, b), upper_halves(a, b));
    }
  }
  return vectors[0];
}

// Each perfect shuffle moves one bit from the number of the row to that of the lane.
TCVN_INLINE void transpose(Floats (&rows)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Floats shuffled[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      shuffled[2 * i] = lower_halves(rows[i], rows[i + kLanes / 2]);
      shuffled[2 * i + 1] = upper_halves(rows[i], rows[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = shuffled[i];
  }
}

// sum + a * b
TCVN_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
#if TCVN_LANES == 16
  return _mm512_fmadd_ps(a, b, sum);
#elif TCVN_LANES == 8
  return _mm256_fmadd_ps(a, b, sum);
#elif defined(__aarch64__)
  return vfmaq_f32(sum, a, b);
#else
  return sum + a * b;
#endif
}

// Functions of each value that kernels can apply on the way in. `at` gives one for some columns.
struct Identity {
  TCVN_INLINE Identity at(int64_t, int) const { return {}; }
  TCVN_INLINE Floats operator()(Floats x) const { return x; }
};

struct Activate {
  struct Columns {
    Floats scale, shift, slope;

    TCVN_INLINE Floats operator()(Floats x) const {
      const Floats z = multiply_add(x, scale, shift);
      return z < 0 ? z * slope : z;
    }
  };

  Activation all;

  TCVN_INLINE Columns at(int64_t c, int count) const {
    return {load_up_to(all.scale + c, count), load_up_to(all.shift + c, count),
            load_up_to(all.slope + c, count)};
  }
};

// The compiler's vector types, and the few operations on them that need a particular instruction.

#define TCVN_INLINE [[gnu::always_inline]] inline

constexpr int kLanes = TCVN_LANES;
#if defined(__aarch64__) || TCVN_LANES == 16
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
using Bytes = int8_t __attribute__((vector_size(2 * kLanes)));

template <class T>
TCVN_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Zero beyond the `count` values that are there.
TCVN_INLINE Floats load_up_to(const float* from, int64_t count) {
  if (__builtin_expect(count >= kLanes, true)) return load<Floats>(from);
  Floats value{};
  if (count > 0) std::memcpy(&value, from, count * sizeof(float));
  return value;
}

TCVN_INLINE void store(Floats value, float* to) { std::memcpy(to, &value, sizeof value); }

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

// Each set defines
//   multiply_add(a, b, sum)      sum + a * b
//   widen(bytes)                 loads int8 values as int16
//   add_pair_products(a, b, sum) sum[i] + a[2i] * b[2i] + a[2i + 1] * b[2i + 1]
#if TCVN_LANES == 16

TCVN_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
  return _mm512_fmadd_ps(a, b, sum);
}
TCVN_INLINE Shorts widen(const void* bytes) {
  return Shorts(_mm512_cvtepi8_epi16(load<__m256i>(bytes)));
}
TCVN_INLINE Ints add_pair_products(Shorts a, Shorts b, Ints sum) {
#ifdef TCVN_VNNI
  return Ints(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
#else
  return sum + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#endif
}

#elif TCVN_LANES == 8

TCVN_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
  return _mm256_fmadd_ps(a, b, sum);
}
TCVN_INLINE Shorts widen(const void* bytes) {
  return Shorts(_mm256_cvtepi8_epi16(load<__m128i>(bytes)));
}
TCVN_INLINE Ints add_pair_products(Shorts a, Shorts b, Ints sum) {
  return sum + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

#else

TCVN_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) { return sum + a * b; }
TCVN_INLINE Shorts widen(const void* bytes) {
  return __builtin_convertvector(load<Bytes>(bytes), Shorts);
}
TCVN_INLINE Ints add_pair_products(Shorts a, Shorts b, Ints sum) {
#if defined(__x86_64__) && TCVN_LANES == 4
  return sum + Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  return sum + vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
  for (int i = 0; i < kLanes; ++i) sum[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
  return sum;
#endif
}

#endif

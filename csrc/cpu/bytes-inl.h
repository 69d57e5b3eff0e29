// 8-bit products: rounding rows to bytes, and the dot product of four bytes with four weights.

// Each set defines
//   kByteOffset                  what is added to 0-255 to make a stored activation
//   kPairsSaturate               whether two products are first summed in 16 bits
//   add_quad_products(a, w, sum) sum[i] + a[4i] * w[4i] + ... + a[4i + 3] * w[4i + 3]
// Words and sums travel in vectors of floats, whatever they hold.
#if defined(TCVN_VNNI)

constexpr int kByteOffset = 0;
constexpr bool kPairsSaturate = false;
TCVN_INLINE Floats add_quad_products(Floats a, Floats w, Floats sum) {
  // With the intrinsic, GCC copies every sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(w));
  return sum;
}

#elif TCVN_LANES > 4

constexpr int kByteOffset = 0;
constexpr bool kPairsSaturate = true;
TCVN_INLINE Floats add_quad_products(Floats a, Floats w, Floats sum) {
  // With intrinsics, GCC puts off the additions and runs out of registers.
  Floats products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum), "=&v"(products)
      : "v"(a), "v"(w), "v"(Shorts{} + 1));
  return sum;
}

#elif defined(TCVN_DOTPROD)

constexpr int kByteOffset = -128;  // sdot takes signed bytes on both sides
constexpr bool kPairsSaturate = false;
TCVN_INLINE Floats add_quad_products(Floats a, Floats w, Floats sum) {
  return Floats(vdotq_s32(Ints(sum), int8x16_t(a), int8x16_t(w)));
}

#else

// sum[i] + a[2i] * b[2i] + a[2i + 1] * b[2i + 1]
TCVN_INLINE Ints add_pair_products(Shorts a, Shorts b, Ints sum) {
#if defined(__x86_64__)
  return sum + Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  return vpadalq_s16(sum, a * b);  // a product of two bytes fits
#else
  for (int i = 0; i < kLanes; ++i) sum[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
  return sum;
#endif
}

constexpr int kByteOffset = 0;
constexpr bool kPairsSaturate = false;
TCVN_INLINE Floats add_quad_products(Floats a, Floats w, Floats sum) {
  using Unsigned = uint16_t __attribute__((vector_size(4 * kLanes)));
  const Ints even = add_pair_products(Shorts(a) & 255, Shorts(Unsigned(w) << 8) >> 8, Ints(sum));
  return Floats(add_pair_products(Shorts(Unsigned(a) >> 8), Shorts(w) >> 8, even));
}

#endif

TCVN_INLINE void store_low_bytes(Ints values, uint8_t* to) {
#if TCVN_LANES == 16
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_maskz_cvtepi32_epi8(-1, __m512i(values)));
#elif TCVN_LANES == 8
  const __m256i halves = _mm256_shuffle_epi8(__m256i(values), _mm256_set1_epi32(0x0c080400));
  const Ints bytes = Ints(_mm256_permutevar8x32_epi32(halves, _mm256_set1_epi64x(4ll << 32)));
  std::memcpy(to, &bytes, kLanes);
#else
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  const Bytes bytes = __builtin_convertvector(values, Bytes);
  std::memcpy(to, &bytes, kLanes);
#endif
}

// Several rows at once share the loads of the activation, and the search for their extremes.
template <int kRows>
void quantize_rows(const ConstMatrix& rows, int64_t first, Activate function, float* work,
                   const ByteRows& bytes) {
  const ConstMatrix in = rows;
  const ByteRows out = bytes;
  // Adding this leaves the nearest integer in a float's lowest bits.
  constexpr float kRounder = (3 << 22) + 256 + kByteOffset;
  constexpr int32_t kOnlyInNaN = 1 << 29;
  for (; first + kRows <= in.rows; first += kRows) {
    Floats highest[kRows] = {}, lowest[kRows] = {};  // the range always includes 0
    for_each_vector(in.columns, [&](int64_t c, int count) TCVN_INLINE_LAMBDA {
      const auto apply = function.at(c, count);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Floats value = apply(load_up_to(in[first + r] + c, count));
        store(value, work + (c * kRows + r * kLanes));
        highest[r] = larger(highest[r], value);
        lowest[r] = smaller(lowest[r], value);
      }
    });
#pragma GCC unroll 8
    for (Floats& low : lowest) low = -low;
    const Floats depth = across_lanes<larger>(lowest),
                 span = across_lanes<larger>(highest) + depth + 1e-30f;
    const Floats step = span * (1.0f / UINT8_MAX), factor = UINT8_MAX / span;
    const Floats origin = -depth - kByteOffset * step;
    // Through memory, from where a lane is repeated at no cost.
    alignas(kCacheLine) float lanes[4][kLanes];
    store(step, lanes[0]), store(origin, lanes[1]), store(factor, lanes[2]), store(depth, lanes[3]);
    asm("" : "+m"(lanes));
    Floats factors[kRows], depths[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const int lane = r * kLanes / kRows;
      out.scales[first + r] = {lanes[0][lane], lanes[1][lane]};
      factors[r] = repeat(lanes[2][lane]), depths[r] = repeat(lanes[3][lane]);
    }
    Ints seen{};
    for (int64_t c = 0; c < in.columns; c += kLanes) {
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Floats value = load<Floats>(work + (c * kRows + r * kLanes));
        const auto rounded = Ints(multiply_add(value + depths[r], factors[r], repeat(kRounder)));
        seen |= rounded;
        store_low_bytes(rounded, out.values[first + r] + c);
      }
    }
    // Bytes cannot hold a NaN, and an overflow must not turn into a score.
    if (any(seen & kOnlyInNaN)) std::fill_n(out.scales + first, kRows, ByteScale{NAN, NAN});
  }
  if constexpr (kRows > 1) {
    if (first < in.rows) quantize_rows<kRows / 2>(rows, first, function, work, bytes);
  }
}

void quantize(const ConstMatrix& in, const Activation& activation, const ByteRows& out,
              Buffer& scratch) {
  constexpr int kRows = kRegisters == 32 && kLanes > 4 ? 8 : 4;
  float* work = scratch.reserve<float>(kRows * round_up(in.columns, kLanes));
  quantize_rows<kRows>(in, 0, Activate{activation}, work, out);
}

// A step takes four inputs, and four weights for each column.
struct ByteProduct {
  // The products of the longer forms need two registers of their own.
  static constexpr int kRows = kRegisters == 16 ? 5 : 6;
  static constexpr int kMaxSums = kRegisters == 16 ? 10 : 24;
  static constexpr int kExtraSteps = 2;  // the columns' scales, and their sums of weights
  static constexpr bool kPrefetches = true;

  const ByteRows& in;

  int64_t steps() const { return (in.values.columns + 3) / 4; }
  const uint8_t* row(int64_t index) const { return in.values[index]; }
  TCVN_INLINE static Floats value(const uint8_t* row, int64_t step) {
    return repeat_word(row + 4 * step);
  }
  TCVN_INLINE static Floats accumulate(Floats a, Floats b, Floats sum) {
    return add_quad_products(a, b, sum);
  }
  TCVN_INLINE static Floats start(Floats) { return Floats{}; }
  TCVN_INLINE Floats finish(Floats sum, int64_t index, const float* extras, Floats before) const {
    const auto [step, origin] = in.scales[index];
    const Floats steps = multiply_add(__builtin_convertvector(Ints(sum), Floats), repeat(step),
                                      load<Floats>(extras + kPanelWidth) * origin);
    return multiply_add(steps, load<Floats>(extras), before);
  }
};

void multiply_bytes(const ByteRows& in, Panels weights, const Pairs& pairs, const Target& target) {
  Gemm<ByteProduct>{{in}, weights, pairs, target}.run();
}

constexpr ByteProducts kByteProducts{kPairsSaturate, quantize, multiply_bytes};

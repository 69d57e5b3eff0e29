// The gather-GEMM behind every convolution, linear layer and weight gradient.
//
// A tile keeps a few rows of the result in registers while it runs down one or two panels of
// weights. Each sum is taken in the order of the panel's rows whatever the tile's shape, so a
// row's result does not depend on the rest of the batch.

// Six rows of one panel are twelve sums: more than the eight that hide the latency of two FMA
// units, with four of sixteen registers left for operands.
constexpr int kTileRows = 6;
// A row of a weight gradient takes this many steps at a time, so that their panel stays in L1.
constexpr int kCorrelationDepth = 2048 / kPanelWidth;

// What differs between the products: how operands are read, and how sums start and end.
template <class Format>
struct WordProduct : Format {
  using Sum = Floats;
  static constexpr int kVectorBytes = sizeof(Floats);
  static constexpr int kMaxSums = kRegisters * 3 / 4;
  static constexpr bool kPrefetches = true;

  ConstMatrix in;

  int64_t steps() const { return in.columns; }
  const float* row(int64_t index) const { return in[index]; }
  TCVN_INLINE Floats value(const float* row, int64_t step) const { return repeat_word(row + step); }
  TCVN_INLINE static Floats weights(const char* from) { return load<Floats>(from); }
  TCVN_INLINE static Sum start(const float* out) { return load<Floats>(out); }
  TCVN_INLINE void finish(Sum sum, int64_t, int64_t, float* out) const { store(sum, out); }
};

// The input read down its columns.
template <class Format>
struct TransposedProduct : WordProduct<Format> {
  static constexpr bool kPrefetches = false;

  int64_t steps() const { return this->in.rows; }
  const float* row(int64_t index) const { return this->in.data + index; }
  TCVN_INLINE Floats value(const float* row, int64_t step) const {
    return repeat_word(row + step * this->in.stride);
  }
};

// A step takes two 16-bit inputs and two 8-bit weights for each column.
struct Int8Product {
  using Sum = Ints;
  static constexpr int kVectorBytes = sizeof(Bytes);
  static constexpr int kMaxSums = kRegisters * 3 / 4 - (kRegisters == 16);  // products need one
  static constexpr bool kPrefetches = true;

  QuantizedRows in;
  const float* column_scales;

  int64_t steps() const { return (in.values.columns + 1) / 2; }
  const int16_t* row(int64_t index) const { return in.values[index]; }
  TCVN_INLINE Shorts value(const int16_t* row, int64_t step) const {
    return Shorts(repeat_word(row + 2 * step));
  }
  TCVN_INLINE static Shorts weights(const char* from) { return widen(from); }
  TCVN_INLINE static Sum accumulate(Shorts a, Shorts b, Sum sum) {
    return add_pair_products(a, b, sum);
  }
  TCVN_INLINE static Sum start(const float*) { return Sum{}; }
  TCVN_INLINE void finish(Sum sum, int64_t index, int64_t column, float* out) const {
    const Floats scale = load<Floats>(column_scales + column) * in.scales[index];
    store(multiply_add(__builtin_convertvector(sum, Floats), scale, load<Floats>(out)), out);
  }
};

// Fetches the next weights, a little at every step, while the present ones are in use. With one
// slice a call, waiting for weights would otherwise take longer than the arithmetic.
struct Prefetcher {
  uintptr_t address;
  int64_t bytes_per_vector;  // for each vector of weights that a tile loads
};

template <class Product>
struct Gemm {
  static constexpr int kStepBytes = kPanelVectors * Product::kVectorBytes;

  Product product;
  Panels weights;
  Pairs pairs;
  Matrix out;

  template <int kRows, int kVectors>
  TCVN_INLINE void tile(int64_t first, int64_t column, float* const* to, Prefetcher& ahead) const {
    const Product p = product;
    const int64_t steps = p.steps();
    const char* panel = panel_at(column);
    decltype(p.row(0)) from[kRows];
    typename Product::Sum sums[kRows][kVectors];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      from[r] = p.row(row_at(pairs.from, first + r));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = p.start(to[r] + v * kLanes);
    }
    uintptr_t address = ahead.address;
    const int64_t advance = ahead.bytes_per_vector * kVectors;
#pragma GCC unroll 2
    for (int64_t step = 0; step < steps; ++step, panel += kStepBytes, address += advance) {
#pragma GCC unroll 4
      for (int line = 0; Product::kPrefetches && line < kVectors * Product::kVectorBytes;
           line += kCacheLine) {
        __builtin_prefetch(reinterpret_cast<const void*>(address + line), 0, 2);
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const auto value = p.value(from[r], step);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const char* at = panel + v / kPanelVectors * steps * kStepBytes +
                           v % kPanelVectors * Product::kVectorBytes;
          sums[r][v] = p.accumulate(value, p.weights(at), sums[r][v]);
        }
      }
    }
    ahead.address = address;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const int64_t index = row_at(pairs.from, first + r);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        p.finish(sums[r][v], index, column + v * kLanes, to[r] + v * kLanes);
      }
    }
  }

  // Runs tiles down the pairs [begin, end). A last vector that overhangs the output goes through
  // a copy, because the columns beyond belong to someone else.
  template <int kRows, int kVectors>
  [[gnu::noinline]] void sweep(int64_t begin, int64_t end, int64_t column,
                               Prefetcher& ahead) const {
    constexpr int kWidth = kVectors * kLanes;
    const int64_t present = out.columns - column;
    const bool overhangs = present < kWidth;
    float copies[kRows][kWidth];
    if (overhangs) std::memset(copies, 0, sizeof copies);
    for (int64_t first = begin; first < end; first += kRows) {
      float* to[kRows];
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        to[r] = out[row_at(pairs.to, first + r)] + column;
        if (overhangs) to[r] = std::copy_n(to[r], present, copies[r]) - present;
      }
      tile<kRows, kVectors>(first, column, to, ahead);
      for (int r = 0; overhangs && r < kRows; ++r) {
        std::copy_n(copies[r], present, out[row_at(pairs.to, first + r)] + column);
      }
    }
  }

  // Up to two panels, with tiles as wide as the registers and the columns allow.
  template <int kRows>
  void sweep_rows(int rows, int64_t begin, int64_t end, int64_t column, Prefetcher& ahead) const {
    if (rows < kRows) {
      if constexpr (kRows > 1) sweep_rows<kRows - 1>(rows, begin, end, column, ahead);
      return;
    }
    const int64_t last = std::min(column + 2 * kPanelWidth, out.columns);
    if constexpr (kRows * 2 * kPanelVectors <= Product::kMaxSums) {
      if (last - column > 3 * kLanes)
        return sweep<kRows, 2 * kPanelVectors>(begin, end, column, ahead);
    }
    for (; last - column > kLanes; column += kPanelWidth) {
      sweep<kRows, kPanelVectors>(begin, end, column, ahead);
    }
    if (column < last) sweep<kRows, 1>(begin, end, column, ahead);
  }

  const char* panel_at(int64_t column) const {
    return static_cast<const char*>(weights.data) +
           column / kPanelWidth * product.steps() * kStepBytes;
  }

  void run() const {
    if (pairs.count == 0) return;
    const int rest = pairs.count % kTileRows;
    const int64_t whole = pairs.count - rest;
    const int64_t tiles = whole / kTileRows + (rest > 0);
    for (int64_t column = 0; column < out.columns; column += 2 * kPanelWidth) {
      const int64_t following = column + 2 * kPanelWidth;
      const void* next = following < out.columns ? panel_at(following) : weights.next;
      Prefetcher ahead{reinterpret_cast<uintptr_t>(next ? next : weights.data),
                       next ? (Product::kVectorBytes + tiles - 1) / tiles : 0};
      if (whole > 0) sweep_rows<kTileRows>(kTileRows, 0, whole, column, ahead);
      sweep_rows<kTileRows - 1>(rest, whole, pairs.count, column, ahead);
    }
  }
};

template <class Format>
void multiply(ConstMatrix words, Panels weights, Pairs pairs, Matrix out) {
  Gemm<WordProduct<Format>>{{{}, words}, weights, pairs, out}.run();
}

[[maybe_unused]] void multiply_int8(QuantizedRows in, Panels weights, Pairs pairs, Matrix out) {
  Gemm<Int8Product>{{in, weights.scales}, weights, pairs, out}.run();
}

// The gradient's rows play the part of the weights.
template <class Format>
void correlate(ConstMatrix in, ConstMatrix gradient, Pairs pairs, Matrix out, Buffer& scratch) {
  constexpr int64_t kWidth = 2 * kPanelWidth, kPairsAtOnce = kCorrelationDepth * Format::kValues;
  alignas(kCacheLine) float panels[kCorrelationDepth * kWidth];
  const Matrix words = scratch.matrix(kCorrelationDepth, in.columns);
  for (int64_t first = 0; first < pairs.count; first += kPairsAtOnce) {
    const int64_t count = std::min(+kPairsAtOnce, pairs.count - first);
    const int64_t steps = words_for<Format>(count);
    const auto pack_pairs = [=](ConstMatrix rows, const int32_t* list, auto... destination) {
      if (!list) rows = rows.row_range(first, count);
      pack_rows<Format>(rows, list ? list + first : nullptr, count, destination...);
    };
    pack_pairs(in, pairs.from, words.data, words.stride, kPanelWidth);
    const TransposedProduct<Format> product{{{}, words.row_range(0, steps)}};
    for (int64_t column = 0; column < out.columns; column += kWidth) {
      const int64_t width = std::min(+kWidth, out.columns - column);
      pack_pairs(gradient.column_range(column, width), pairs.to, +panels, kPanelWidth,
                 steps * kPanelWidth);
      Gemm<TransposedProduct<Format>>{
          product, {panels}, {in.columns}, out.column_range(column, width)}
          .run();
    }
  }
}

template <class Format>
constexpr Products kProducts{Format::kValues,  pack<Format>,     pack_transposed<Format>,
                             to_words<Format>, multiply<Format>, correlate<Format>};

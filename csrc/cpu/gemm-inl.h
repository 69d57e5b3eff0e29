// The gather-GEMM behind every convolution, linear layer and weight gradient.
//
// A tile keeps a few rows of the result in registers while it runs down one or two panels of
// weights. Each sum is taken in the order of the panel's rows whatever the tile's shape, so a
// row's result does not depend on the rest of the batch.

// A row of a weight gradient takes this many steps at a time, so that their panel stays in L1.
constexpr int kCorrelationDepth = 2048 / kPanelWidth;

// What differs between the products: how operands are read, and how sums start and end.
template <class Format>
struct WordProduct : Format {
  // Six rows of one panel are twelve sums: more than the eight that hide the latency of two FMA
  // units, with four of sixteen registers left for operands.
  static constexpr int kRows = 6;
  static constexpr int kMaxSums = kRegisters * 3 / 4;
  static constexpr int kExtraSteps = 0;  // what a panel holds behind its weights
  static constexpr bool kPrefetches = true;

  const ConstMatrix& in;

  int64_t steps() const { return in.columns; }
  const float* row(int64_t index) const { return in[index]; }
  TCVN_INLINE Floats value(const float* row, int64_t step) const { return repeat_word(row + step); }
  TCVN_INLINE static Floats start(Floats before) { return before; }
  TCVN_INLINE static Floats finish(Floats sum, int64_t, const float*, Floats) { return sum; }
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

// Fetches the next weights, a little at every step, while the present ones are in use. With one
// slice a call, waiting for weights would otherwise take longer than the arithmetic.
struct Prefetcher {
  uintptr_t address;
  int64_t bytes_per_vector;  // for each vector of weights that a tile loads
};

template <class Product>
struct Gemm {
  Product product;
  Panels weights;
  const Pairs& pairs;
  const Target& target;
  const int32_t* in_order = pairs.from ? nullptr : first_rows(pairs.count);

  // Runs tiles down the pairs [begin, end). Only the last vector can overhang the output.
  template <int kRows, int kVectors>
  [[gnu::noinline]] void sweep(int64_t begin, int64_t end, int64_t column,
                               Prefetcher& ahead) const {
    const Product p = product;
    const int64_t steps = p.steps(), panel_size = (steps + Product::kExtraSteps) * kPanelWidth;
    const Lanes last(target.out.columns - column - (kVectors - 1) * kLanes);
    const auto offset_of = [=](int v) {
      return v / kPanelVectors * panel_size + v % kPanelVectors * kLanes;
    };
    alignas(kCacheLine) static constexpr float kZeros[kVectors * kLanes] = {};
    const Matrix out = target.out.column_range(column, 0);
    ConstMatrix earlier = out;
    if (target.overwrite) earlier = {target.bias ? target.bias + column : kZeros, 0, 0, 0};
    const int32_t* sources = (pairs.from ? pairs.from : in_order) + begin;
    const int32_t* targets = (pairs.to ? pairs.to : in_order) + begin;
    const float* const first_step = panel_at(column);
    const int64_t advance = ahead.bytes_per_vector * kVectors;
    uintptr_t address = ahead.address;
    const auto prefetch = [&]() TCVN_INLINE_LAMBDA {
#pragma GCC unroll 4
      for (int line = 0; line < kVectors * int{sizeof(Floats)}; line += kCacheLine) {
        __builtin_prefetch(reinterpret_cast<const void*>(address + line), 0, 2);
      }
      address += advance;
    };

    for (int64_t left = end - begin; left > 0; left -= kRows, sources += kRows, targets += kRows) {
      const auto before = [&](int r, int v) TCVN_INLINE_LAMBDA {
        const float* at = earlier[targets[r]] + v * kLanes;
        return v + 1 < kVectors ? load<Floats>(at) : last.load(at);
      };
      decltype(p.row(0)) from[kRows];
      Floats sums[kRows][kVectors];
      const auto for_each_sum = [&](auto visit) TCVN_INLINE_LAMBDA {
        unrolled<kRows * kVectors>([&](int i) TCVN_INLINE_LAMBDA {
          visit(i / kVectors, i % kVectors, sums[i / kVectors][i % kVectors]);
        });
      };
      unrolled<kRows>([&](int r) TCVN_INLINE_LAMBDA {
        from[r] = p.row(sources[r]);
        asm("" : "+r"(from[r]));  // or the compiler keeps its terms, in more registers
      });
      for_each_sum([&](int r, int v, Floats& sum)
                       TCVN_INLINE_LAMBDA { sum = p.start(before(r, v)); });
      const float* panel = first_step;
      int64_t step = 0;
      do {
        if (Product::kPrefetches) prefetch();
        for_each_sum([&](int r, int v, Floats& sum) TCVN_INLINE_LAMBDA {
          sum = p.accumulate(p.value(from[r], step), load<Floats>(panel + offset_of(v)), sum);
        });
        panel += kPanelWidth;
      } while (++step < steps);
      for (int extra = 0; extra < Product::kExtraSteps; ++extra) prefetch();
      // Where finishing runs out of registers, GCC would keep sums in memory in the loop too.
      Floats parked[kRows][kVectors];
      for_each_sum([&](int r, int v, Floats& sum) TCVN_INLINE_LAMBDA { parked[r][v] = sum; });
      if (Product::kExtraSteps && (kRows + 3) * kVectors >= kRegisters) asm("" : "+m"(parked));
      for_each_sum([&](int r, int v, Floats& sum) TCVN_INLINE_LAMBDA {
        sum = p.finish(parked[r][v], sources[r], panel + offset_of(v), before(r, v));
      });
      float* to;
      for_each_sum([&](int r, int v, Floats& sum) TCVN_INLINE_LAMBDA {
        if (v == 0) to = out[targets[r]];
        v + 1 < kVectors ? store(sum, to + v * kLanes) : last.store(sum, to + v * kLanes);
      });
    }
    ahead.address = address;
  }

  // Up to two panels, with tiles as wide as the registers and the columns allow.
  template <int kRows>
  void sweep_rows(int rows, int64_t begin, int64_t end, int64_t column, Prefetcher& ahead) const {
    if (rows < kRows) {
      if constexpr (kRows > 1) sweep_rows<kRows - 1>(rows, begin, end, column, ahead);
      return;
    }
    const int64_t last = std::min(column + 2 * kPanelWidth, target.out.columns);
    if constexpr (kRows * 2 * kPanelVectors <= Product::kMaxSums) {
      if (last - column > 3 * kLanes)
        return sweep<kRows, 2 * kPanelVectors>(begin, end, column, ahead);
    }
    for (; last - column > kLanes; column += kPanelWidth) {
      sweep<kRows, kPanelVectors>(begin, end, column, ahead);
    }
    if (column < last) sweep<kRows, 1>(begin, end, column, ahead);
  }

  const float* panel_at(int64_t column) const {
    return static_cast<const float*>(weights.data) +
           column * (product.steps() + Product::kExtraSteps);
  }

  void run() const {
    constexpr int kRows = Product::kRows;
    if (pairs.count == 0) return;
    const int rest = pairs.count % kRows;
    const int64_t whole = pairs.count - rest, columns = target.out.columns;
    const int tiles = std::min<int64_t>(whole / kRows + (rest > 0), sizeof(Floats));
    for (int64_t column = 0; column < columns; column += 2 * kPanelWidth) {
      const int64_t following = column + 2 * kPanelWidth;
      const void* next = following < columns ? panel_at(following) : weights.next;
      Prefetcher ahead{reinterpret_cast<uintptr_t>(next ? next : weights.data),
                       next ? (int{sizeof(Floats)} + tiles - 1) / tiles : 0};
      if (whole > 0) sweep_rows<kRows>(kRows, 0, whole, column, ahead);
      sweep_rows<kRows - 1>(rest, whole, pairs.count, column, ahead);
    }
  }
};

template <class Format>
void multiply(const ConstMatrix& words, Panels weights, const Pairs& pairs, const Target& target) {
  Gemm<WordProduct<Format>>{{{}, words}, weights, pairs, target}.run();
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
    const ConstMatrix packed = words.row_range(0, steps);
    const TransposedProduct<Format> product{{{}, packed}};
    for (int64_t column = 0; column < out.columns; column += kWidth) {
      const int64_t width = std::min(+kWidth, out.columns - column);
      pack_pairs(gradient.column_range(column, width), pairs.to, +panels, kPanelWidth,
                 steps * kPanelWidth);
      Gemm<TransposedProduct<Format>>{
          product, {panels}, {in.columns}, {out.column_range(column, width)}}
          .run();
    }
  }
}

template <class Format>
constexpr Products kProducts{Format::kValues,  pack<Format>,     pack_transposed<Format>,
                             to_words<Format>, multiply<Format>, correlate<Format>};

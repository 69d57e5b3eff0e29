// The two formats of Products, and the packing of operands into them.
//
// A format makes a vector of words either `along` one row or `across` the same columns of
// consecutive rows, and multiplies words. `count` is the number of columns left.

constexpr int kPanelVectors = 2;
constexpr int kPanelWidth = kPanelVectors * kLanes;

struct Float32 {
  static constexpr int kValues = 1;

  TCVN_INLINE static Floats along(const float* row, int64_t count) {
    return load_up_to(row, count);
  }
  TCVN_INLINE static Floats across(const float* first, const float*, int64_t count) {
    return load_up_to(first, count);
  }
  TCVN_INLINE static Floats accumulate(Floats a, Floats b, Floats sum) {
    return multiply_add(a, b, sum);
  }
};

#ifdef TCVN_BFLOAT16
struct Bfloat16 {
  static constexpr int kValues = 2;

  TCVN_INLINE static Floats along(const float* row, int64_t count) {
    return Floats(
        _mm512_cvtne2ps_pbh(load_up_to(row + kLanes, count - kLanes), load_up_to(row, count)));
  }
  TCVN_INLINE static Floats across(const float* first, const float* second, int64_t count) {
    const auto halves = Shorts(_mm512_cvtne2ps_pbh(second ? load_up_to(second, count) : Floats{},
                                                   load_up_to(first, count)));
    return Floats(interleave<0, kLanes>(halves, halves, std::make_index_sequence<2 * kLanes>()));
  }
  TCVN_INLINE static Floats accumulate(Floats a, Floats b, Floats sum) {
    return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
  }
};
#endif

TCVN_INLINE int64_t row_at(const int32_t* list, int64_t i) { return list ? list[i] : i; }

template <class Format>
TCVN_INLINE int64_t words_for(int64_t values) {
  return (values + Format::kValues - 1) / Format::kValues;
}

template <class Format>
void to_words(ConstMatrix in, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    float* y = out[row];
    for (int64_t c = 0; c < in.columns; c += Format::kValues * kLanes, y += kLanes) {
      store(Format::along(x + c, in.columns - c), y);
    }
  }
}

// Makes words across the listed rows, or the first `count`. A step's words go `step_stride`
// after the last step's, and a panel's `panel_stride` after the last panel's.
template <class Format>
TCVN_INLINE void pack_rows(ConstMatrix in, const int32_t* list, int64_t count, float* to,
                           int64_t step_stride, int64_t panel_stride) {
  for (int64_t i = 0; i < count; i += Format::kValues, to += step_stride) {
    const float* first = in[row_at(list, i)];
    const float* second = i + 1 < count ? in[row_at(list, i + 1)] : nullptr;
    for (int64_t c = 0; c < in.columns; c += kLanes) {
      store(Format::across(first + c, second ? second + c : nullptr, in.columns - c),
            to + c / kPanelWidth * panel_stride + c % kPanelWidth);
    }
  }
}

template <class Format>
void pack(ConstMatrix weights, float* panels) {
  pack_rows<Format>(weights, nullptr, weights.rows, panels, kPanelWidth,
                    words_for<Format>(weights.rows) * kPanelWidth);
}

template <class Format>
void pack_transposed(ConstMatrix weights, float* panels) {
  const int64_t steps = words_for<Format>(weights.columns);
  for (int64_t row = 0; row < weights.rows; row += kLanes) {
    float* to = panels + row / kPanelWidth * kPanelWidth * steps + row % kPanelWidth;
    for (int64_t step = 0; step < steps; step += kLanes) {
      const int64_t column = step * Format::kValues;
      Floats block[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        const bool present = row + i < weights.rows;
        block[i] =
            present ? Format::along(weights[row + i] + column, weights.columns - column) : Floats{};
      }
      transpose(block);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (step + i < steps) store(block[i], to + (step + i) * kPanelWidth);
      }
    }
  }
}

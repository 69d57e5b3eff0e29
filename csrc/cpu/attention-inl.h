// Self-attention within one slice. It has a handful of tokens, too few for a matrix product.

TCVN_INLINE void add_scaled(float factor, const float* x, int64_t count, float* y) {
  TCVN_INDEPENDENT
  for (int64_t c = 0; c < count; ++c) y[c] += factor * x[c];
}

// One head's columns of a matrix, indexed by token.
template <class T>
struct HeadView {
  MatrixView<T> matrix;
  const int32_t* rows;

  TCVN_INLINE T* operator[](int64_t token) const { return matrix[row_at(rows, token)]; }
};

// `part` is 0, 1 or 2 for queries, keys or values, and 0 for an output.
template <class T>
TCVN_INLINE HeadView<T> head_of(const Attention& a, MatrixView<T> matrix, int head, int part = 0) {
  const int64_t width = a.qkv.columns / (3 * a.heads);
  return {matrix.column_range((part * a.heads + head) * width, width), a.rows};
}

// exp(x) for x <= 0, to 2e-7 of its value: a power of two, times a Taylor series for the rest.
TCVN_INLINE Floats exp_of_negative(Floats x) {
  constexpr float kRounder = 3 << 22;  // adding it leaves the nearest integer in the lowest bits
  x = larger(repeat(-87), x);
  const Floats shifted = x * 1.44269504f + kRounder, power = shifted - kRounder;
  const Floats rest = x - power * 0.693359375f + power * 2.12194440e-4f;
  Floats series = repeat(1.0f / 5040);
  for (const float term : {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = series * rest + term;
  }
  using Unsigned = uint32_t __attribute__((vector_size(4 * kLanes)));
  return series * Floats((Unsigned(shifted) + 127) << 23);
}

// Heads lie along the lanes, so that the softmax of all of them is one pass over the keys.
template <int kHeads>
void attend_heads(const Attention& a, int first_head, Floats* shares, float* all_weights,
                  Matrix out) {
  constexpr int kSpread = kLanes / kHeads;
  const int64_t width = out.columns / a.heads;
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  const auto queries = head_of(a, a.qkv, first_head, 0), keys = head_of(a, a.qkv, first_head, 1),
             values = head_of(a, a.qkv, first_head, 2);
  for (int64_t i = 0; i < a.count; ++i) {
    Floats largest = repeat(-INFINITY), total{};
    for (int64_t j = 0; j < a.count; ++j) {
      Floats dots[kHeads] = {};
      for_each_vector(width, [&, q = queries[i], k = keys[j]](int64_t c,
                                                              int count) TCVN_INLINE_LAMBDA {
#pragma GCC unroll 8
        for (int h = 0; h < kHeads; ++h) {
          dots[h] += load_up_to(q + h * width + c, count) * load_up_to(k + h * width + c, count);
        }
      });
      shares[j] = across_lanes<plus>(dots);
      largest = larger(largest, shares[j]);
    }
    for (int64_t j = 0; j < a.count; ++j) {
      total += shares[j] = exp_of_negative((shares[j] - largest) * scale);
    }
    const Floats inverse = 1 / total;
    for (int64_t j = 0; j < a.count; ++j) shares[j] *= inverse;

    const auto* share = reinterpret_cast<const float*>(shares);
    float* y = head_of(a, out, first_head)[i];
    for_each_vector(width, [&](int64_t c, int count) TCVN_INLINE_LAMBDA {
      Floats sums[kHeads] = {};
      for (int64_t j = 0; j < a.count; ++j) {
        const float* v = values[j] + c;
#pragma GCC unroll 8
        for (int h = 0; h < kHeads; ++h) {
          sums[h] += share[j * kLanes + h * kSpread] * load_up_to(v + h * width, count);
        }
      }
#pragma GCC unroll 8
      for (int h = 0; h < kHeads; ++h) store_up_to(sums[h], y + h * width + c, count);
    });
    for (int h = 0; all_weights && h < kHeads; ++h) {
      float* weights = all_weights + (first_head + h) * a.head_stride + i * a.query_stride;
      for (int64_t j = 0; j < a.count; ++j) weights[j] = share[j * kLanes + h * kSpread];
    }
  }
}

void attend(const Attention& a, float* weights, Matrix out) {
  constexpr int kMany = std::min(kLanes, 8);
  thread_local Buffer buffer;
  auto* shares = reinterpret_cast<Floats*>(buffer.reserve<float>(a.count * kLanes));
  int head = 0;
  for (; head + kMany <= a.heads; head += kMany) attend_heads<kMany>(a, head, shares, weights, out);
  for (; head + 4 <= a.heads; head += 4) attend_heads<4>(a, head, shares, weights, out);
  for (; head < a.heads; ++head) attend_heads<1>(a, head, shares, weights, out);
}

void attend_backward(const Attention& a, const float* all_weights, ConstMatrix gradient,
                     float* all_weight_gradients, Matrix qkv_gradient) {
  const int64_t width = gradient.columns / a.heads;
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  for (int head = 0; head < a.heads; ++head) {
    const auto queries = head_of(a, a.qkv, head, 0), keys = head_of(a, a.qkv, head, 1),
               values = head_of(a, a.qkv, head, 2);
    const auto d_queries = head_of(a, qkv_gradient, head, 0),
               d_keys = head_of(a, qkv_gradient, head, 1),
               d_values = head_of(a, qkv_gradient, head, 2);
    for (int64_t i = 0; i < a.count; ++i) {
      const int64_t first = head * a.head_stride + i * a.query_stride;
      const float *weights = all_weights + first, *dy = head_of(a, gradient, head)[i];
      float* d_weights = all_weight_gradients + first;
      float mean = 0;
      for (int64_t j = 0; j < a.count; ++j) {
        d_weights[j] += dot(dy, values[j], width);
        mean += weights[j] * d_weights[j];
      }
      for (int64_t j = 0; j < a.count; ++j) {
        const float d_affinity = weights[j] * (d_weights[j] - mean) * scale;
        add_scaled(d_affinity, keys[j], width, d_queries[i]);
        add_scaled(d_affinity, queries[i], width, d_keys[j]);
        add_scaled(weights[j], dy, width, d_values[j]);
      }
    }
  }
}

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

void attend(const Attention& a, float* all_weights, Matrix out) {
  const int64_t width = out.columns / a.heads;
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  for (int head = 0; head < a.heads; ++head) {
    const auto queries = head_of(a, a.qkv, head, 0), keys = head_of(a, a.qkv, head, 1),
               values = head_of(a, a.qkv, head, 2);
    for (int64_t i = 0; i < a.count; ++i) {
      float* weights = all_weights + head * a.head_stride + i * a.query_stride;
      for (int64_t j = 0; j < a.count; ++j) weights[j] = dot(queries[i], keys[j], width);
      const float largest = *std::max_element(weights, weights + a.count);
      float total = 0;
      for (int64_t j = 0; j < a.count; ++j) {
        total += weights[j] = std::exp((weights[j] - largest) * scale);
      }
      float* y = head_of(a, out, head)[i];
      std::fill_n(y, width, 0.0f);
      for (int64_t j = 0; j < a.count; ++j) add_scaled(weights[j] /= total, values[j], width, y);
    }
  }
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

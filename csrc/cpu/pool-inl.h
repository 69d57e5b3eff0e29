// Pooling over the pairs of a rulebook. An output with no input is zero.

template <class Visit>
TCVN_INLINE void for_each_pair(const Rulebook& rules, Visit visit) {
  for (const Rulebook::Group& group : rules.groups()) {
    const Pairs pairs = rules.pairs(group);
    for (int64_t i = 0; i < pairs.count; ++i) visit(pairs.from[i], pairs.to[i]);
  }
}

// The sum and the mean are linear, so their gradient is the same walk in the other direction.
void pool_linear(ConstMatrix in, const Rulebook& rules, Reduction reduction, Direction direction,
                 Matrix out) {
  fill(nullptr, out);
  const auto all_counts = rules.inputs_per_output();
  const int32_t* counts = all_counts.data();
  const bool forward = direction == Direction::kForward;
  for_each_pair(rules, [=](int32_t input, int32_t output) {
    const float* x = in[forward ? input : output];
    float* y = out[forward ? output : input];
    const float weight = reduction == Reduction::kMean ? 1.0f / counts[output] : 1.0f;
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) y[c] += weight * x[c];
  });
}

void pool_max(ConstMatrix in, const Rulebook& rules, Matrix out) {
  const auto counts = rules.inputs_per_output();
  for (int64_t row = 0; row < out.rows; ++row) {
    const bool empty = counts[row] == 0;
    std::fill_n(out[row], out.columns, empty ? 0 : -std::numeric_limits<float>::infinity());
  }
  for_each_pair(rules, [=](int32_t from, int32_t to) {
    const float* x = in[from];
    float* y = out[to];
    for (int64_t c = 0; c < in.columns; ++c) y[c] = ((x[c] > y[c]) | (x[c] != x[c])) ? x[c] : y[c];
  });
}

void pool_max_backward(ConstMatrix in, ConstMatrix out, ConstMatrix gradient, const Rulebook& rules,
                       Matrix in_gradient) {
  Buffer buffer;
  const Matrix ties = buffer.matrix(out.rows, out.columns);
  fill(nullptr, ties);
  fill(nullptr, in_gradient);
  for_each_pair(rules, [=](int32_t from, int32_t to) {
    const float *x = in[from], *y = out[to];
    float* tied = ties[to];
    for (int64_t c = 0; c < in.columns; ++c) tied[c] += x[c] == y[c] ? 1.0f : 0.0f;
  });
  for_each_pair(rules, [=](int32_t from, int32_t to) {
    const float *x = in[from], *y = out[to], *dy = gradient[to], *tied = ties[to];
    float* dx = in_gradient[from];
    for (int64_t c = 0; c < in.columns; ++c) {
      const float share = dy[c] / tied[c];
      dx[c] += x[c] == y[c] ? share : 0.0f;
    }
  });
}

void pool(ConstMatrix in, const Rulebook& rules, Reduction reduction, Matrix out) {
  if (reduction == Reduction::kMax) return pool_max(in, rules, out);
  pool_linear(in, rules, reduction, Direction::kForward, out);
}

void pool_backward(ConstMatrix in, ConstMatrix out, ConstMatrix gradient, const Rulebook& rules,
                   Reduction reduction, Matrix in_gradient) {
  if (reduction == Reduction::kMax) return pool_max_backward(in, out, gradient, rules, in_gradient);
  pool_linear(gradient, rules, reduction, Direction::kReverse, in_gradient);
}

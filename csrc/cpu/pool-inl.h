// Pooling over the pairs of a rulebook. An output with no input is zero.

template <class Visit>
TCVN_INLINE void for_each_pair(const Rulebook& rules, Visit visit) {
  for (const Rulebook::Group& group : rules.groups()) {
    const Pairs pairs = rules.pairs(group);
    for (int64_t i = 0; i < pairs.count; ++i) visit(pairs.from[i], pairs.to[i]);
  }
}

// out[to] = kCombine(the output's weight, function(in[from]), out[to]) for each pair, in kVectors
// vectors of `count` lanes from `column` on. The function stays in registers.
template <auto kCombine, int kVectors, class Function>
TCVN_INLINE void combine_columns(ConstMatrix in, Function function, Pairs pairs,
                                 const float* weights, const int32_t* outputs, int64_t column,
                                 int count, Matrix out) {
  decltype(function.at(0, 0)) apply[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) apply[v] = function.at(column + v * kLanes, count);
  for (int64_t i = 0; i < pairs.count; ++i) {
    const float* x = in[pairs.from[i]] + column;
    float* y = out[pairs.to[i]] + column;
    const Floats weight = repeat(weights ? weights[outputs[i]] : 1);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v, x += kLanes, y += kLanes) {
      store_up_to(kCombine(weight, apply[v](load_up_to(x, count)), load_up_to(y, count)), y, count);
    }
  }
}

template <auto kCombine, class Function>
void combine_pairs(ConstMatrix in, Function function, const Rulebook& rules, Direction direction,
                   const float* weights, Matrix out) {
  constexpr int kMany = kRegisters / 8;
  for (const Rulebook::Group& group : rules.groups()) {
    const Pairs pairs = rules.pairs(group, direction);
    const int32_t* outputs = rules.pairs(group).to;
    int64_t c = 0;
    for (; c + kMany * kLanes <= in.columns; c += kMany * kLanes) {
      combine_columns<kCombine, kMany>(in, function, pairs, weights, outputs, c, kLanes, out);
    }
    for (; c < in.columns; c += kLanes) {
      const int count = std::min<int64_t>(kLanes, in.columns - c);
      combine_columns<kCombine, 1>(in, function, pairs, weights, outputs, c, count, out);
    }
  }
}

// The sum and the mean are linear, so their gradient is the same walk in the other direction.
template <class Function>
void pool_linear(ConstMatrix in, Function function, const Rulebook& rules, Reduction reduction,
                 Direction direction, Matrix out) {
  std::vector<float> weights;
  if (reduction == Reduction::kMean) {
    const auto counts = rules.inputs_per_output();
    weights.assign(counts.begin(), counts.end());
    for (float& weight : weights) weight = 1 / weight;
  }
  fill(nullptr, out);
  const float* shares = weights.empty() ? nullptr : weights.data();
  combine_pairs<multiply_add>(in, function, rules, direction, shares, out);
}

TCVN_INLINE Floats keep_larger(Floats, Floats x, Floats y) { return x != x ? x : larger(x, y); }

template <class Function>
void pool_max(ConstMatrix in, Function function, const Rulebook& rules, Matrix out) {
  const auto counts = rules.inputs_per_output();
  for (int64_t row = 0; row < out.rows; ++row) {
    std::fill_n(out[row], out.columns, counts[row] ? -std::numeric_limits<float>::infinity() : 0);
  }
  combine_pairs<keep_larger>(in, function, rules, Direction::kForward, nullptr, out);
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

template <class Function>
void pool_of(ConstMatrix in, Function function, const Rulebook& rules, Reduction reduction,
             Matrix out) {
  if (reduction == Reduction::kMax) return pool_max(in, function, rules, out);
  pool_linear(in, function, rules, reduction, Direction::kForward, out);
}

void pool(ConstMatrix in, const Rulebook& rules, Reduction reduction, Matrix out) {
  pool_of(in, Identity{}, rules, reduction, out);
}

void activate_and_pool(ConstMatrix in, Activation activation, const Rulebook& rules,
                       Reduction reduction, Matrix out) {
  pool_of(in, Activate{activation}, rules, reduction, out);
}

void pool_backward(ConstMatrix in, ConstMatrix out, ConstMatrix gradient, const Rulebook& rules,
                   Reduction reduction, Matrix in_gradient) {
  if (reduction == Reduction::kMax) return pool_max_backward(in, out, gradient, rules, in_gradient);
  pool_linear(gradient, Identity{}, rules, reduction, Direction::kReverse, in_gradient);
}

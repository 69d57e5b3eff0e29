// Kernels that work along rows. Most are plain loops, which the compiler vectorises.

// The loop's iterations touch different elements, so it needs no test for overlapping arrays.
#ifdef __clang__
#define TCVN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TCVN_INDEPENDENT _Pragma("GCC ivdep")
#endif

void fill(const float* values, Matrix out) {
  for (int64_t row = 0; row < out.rows; ++row) {
    for_each_vector(out.columns, [=, y = out[row]](int64_t c, int count) TCVN_INLINE_LAMBDA {
      store_up_to(values ? load_up_to(values + c, count) : Floats{}, y + c, count);
    });
  }
}

void add(ConstMatrix in, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    for_each_vector(in.columns, [=, y = out[row]](int64_t c, int count) TCVN_INLINE_LAMBDA {
      store_up_to(load_up_to(x + c, count) + load_up_to(y + c, count), y + c, count);
    });
  }
}

void activate(ConstMatrix in, Activation activation, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    for_each_vector(in.columns, [=, y = out[row]](int64_t c, int count) TCVN_INLINE_LAMBDA {
      store_up_to(Activate{activation}.at(c, count)(load_up_to(x + c, count)), y + c, count);
    });
  }
}

void activate_backward(ConstMatrix in, ConstMatrix gradient, Activation activation,
                       const float* mean, ActivationSums sums, Matrix in_gradient) {
  const auto [scale, shift, slope] = activation;
  const bool in_place = gradient.data == in_gradient.data;
  for (int64_t row = 0; row < in.rows; ++row) {
    const float *x = in[row], *dy = gradient[row];
    float* dx = in_gradient[row];
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) {
      const float z = x[c] * scale[c] + shift[c];
      const float leaked = dy[c] * slope[c];
      const float dz = z > 0 ? dy[c] : leaked;
      sums.slope_gradient[c] += dy[c] * (z > 0 ? 0 : z);
      sums.gradient[c] += dz;
      sums.gradient_times_x[c] += dz * (x[c] - mean[c]);
      dx[c] = (in_place ? 0 : dx[c]) + dz * scale[c];
    }
  }
}

void add_moments(ConstMatrix in, const float* centre, float* sum, float* squares) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) {
      const float deviation = x[c] - centre[c];
      sum[c] += deviation;
      squares[c] += deviation * deviation;
    }
  }
}

void add_affine(ConstMatrix in, const float* centre, const float* scale, const float* shift,
                Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    float* y = out[row];
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) y[c] += (x[c] - centre[c]) * scale[c] + shift[c];
  }
}

// The exact GELU, with erfc from Abramowitz and Stegun 7.1.28 (error below 3e-7).
void gelu(ConstMatrix in, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    float* y = out[row];
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) {
      const float t = __builtin_fabsf(x[c]) * 0.70710678f;
      float p = 0.0000430638f * t + 0.0002765672f;
      p = (((p * t + 0.0001520143f) * t + 0.0092705272f) * t + 0.0422820123f) * t + 0.0705230784f;
      p = p * t + 1;
      p *= p, p *= p, p *= p, p *= p;
      const float tail = 0.5f / p;
      y[c] = x[c] * (x[c] > 0 ? 1 - tail : tail);
    }
  }
}

TCVN_INLINE float sum_of_lanes(Floats lanes) {
  Floats vectors[] = {lanes};
  return across_lanes<plus>(vectors)[0];
}

TCVN_INLINE float sum_of(const float* values, int64_t count) {
  Floats lanes{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) lanes += load<Floats>(values + i);
  float sum = sum_of_lanes(lanes);
  for (; i < count; ++i) sum += values[i];
  return sum;
}

TCVN_INLINE float dot(const float* a, const float* b, int64_t count) {
  Floats lanes{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) lanes += load<Floats>(a + i) * load<Floats>(b + i);
  float sum = sum_of_lanes(lanes);
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in[row];
    float* y = out[row];
    const float mean = sum_of(x, in.columns) / in.columns;
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) y[c] = x[c] - mean;
    const float scale = 1 / std::sqrt(dot(y, y, in.columns) / in.columns + epsilon);
    TCVN_INDEPENDENT
    for (int64_t c = 0; c < in.columns; ++c) y[c] = y[c] * scale * weight[c] + bias[c];
  }
}

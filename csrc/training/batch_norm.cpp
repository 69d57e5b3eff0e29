#include "training/batch_norm.h"

#include <cmath>

namespace tcvn::training {

void moments(const Kernels& kernels, ConstMatrix in, Matrix out, int threads) {
  const int64_t channels = in.columns;
  const Blocks blocks = Blocks::of_rows(in.rows, channels, threads);
  ColumnSums sums(blocks.parts(), 2 * channels);
  // Measuring from a typical value keeps a large mean from swamping the variance.
  const float* centre = in[0];
  blocks.for_each([&](int part, const Block& block) {
    const ConstMatrix x = rows_of(in, block.inputs);
    sums.add(part, x.rows, [&](Range rows, float* partial) {
      kernels.add_moments(rows_of(x, rows), centre, partial, partial + channels);
    });
  });
  for (int64_t c = 0; c < channels; ++c) {
    const double offset = sums.total(c) / in.rows;
    out[0][c] = centre[c] + offset;
    out[1][c] = std::max(sums.total(channels + c) / in.rows - offset * offset, 0.0);
  }
}

void moments_backward(const Kernels& kernels, ConstMatrix in, const float* mean,
                      ConstMatrix gradient, Matrix in_gradient, int threads) {
  AlignedFloats shift(in.columns), scale(in.columns);
  for (int64_t c = 0; c < in.columns; ++c) {
    shift[c] = gradient[0][c] / in.rows;
    scale[c] = 2 * gradient[1][c] / in.rows;
  }
  Blocks::of_rows(in.rows, in.columns, threads).for_each([&](int, const Block& block) {
    kernels.add_affine(rows_of(in, block.inputs), mean, scale.data(), shift.data(),
                       rows_of(in_gradient, block.inputs));
  });
}

BatchNorm::BatchNorm(int64_t channels, const NormParameters& parameters, float epsilon)
    : folded_(channels, parameters, epsilon),
      mean_(parameters.mean, parameters.mean + channels),
      inverse_deviation_(channels) {
  for (int64_t c = 0; c < channels; ++c) {
    inverse_deviation_[c] = 1 / std::sqrt(parameters.variance[c] + epsilon);
  }
}

void BatchNorm::forward(const Kernels& kernels, ConstMatrix in, Matrix out, int threads) const {
  Blocks::of_rows(in.rows, in.columns, threads).for_each([&](int, const Block& block) {
    kernels.activate(rows_of(in, block.inputs), folded_.activation(), rows_of(out, block.inputs));
  });
}

void BatchNorm::backward(const Kernels& kernels, ConstMatrix in, ConstMatrix gradient,
                         Matrix in_gradient, Matrix parameter_gradients, int threads) const {
  const Blocks blocks = Blocks::of_rows(in.rows, in.columns, threads);
  Backward pass(kernels, *this, blocks.parts());
  blocks.for_each([&](int part, const Block& block) {
    const Matrix dx = rows_of(in_gradient, block.inputs);
    kernels.fill(nullptr, dx);
    pass.add_rows(part, rows_of(in, block.inputs), rows_of(gradient, block.inputs), dx);
  });
  pass.finish(parameter_gradients);
}

void BatchNorm::Backward::add_rows(int part, ConstMatrix in, ConstMatrix gradient,
                                   Matrix in_gradient) {
  sums_.add(part, in.rows, [&](Range rows, float* partial) {
    kernels_.activate_backward(
        rows_of(in, rows), rows_of(gradient, rows), norm_.folded_.activation(), norm_.mean_.data(),
        {partial, partial + in.columns, partial + 2 * in.columns}, rows_of(in_gradient, rows));
  });
}

void BatchNorm::Backward::finish(Matrix gradients) const {
  const int64_t channels = norm_.channels();
  const float* scale = norm_.folded_.activation().scale;
  for (int64_t c = 0; c < channels; ++c) {
    const float inverse_deviation = norm_.inverse_deviation_[c];
    gradients[kBias][c] = sums_.total(c);
    gradients[kWeight][c] = sums_.total(channels + c) * inverse_deviation;
    gradients[kSlope][c] = sums_.total(2 * channels + c);
    gradients[kMean][c] = -scale[c] * gradients[kBias][c];
    gradients[kVariance][c] = -scale[c] * gradients[kWeight][c] * inverse_deviation / 2;
  }
}

}  // namespace tcvn::training

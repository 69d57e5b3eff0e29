#include "cpu/norm_act.h"

#include <algorithm>
#include <cmath>

namespace tcvn {
namespace {

// Sums run in float over this many rows, and in double from there on.
constexpr int64_t kRowsPerSum = 128;

void drain(AlignedFloats& partial, std::vector<double>& totals) {
  for (size_t i = 0; i < partial.size(); ++i) totals[i] += partial[i];
  std::fill(partial.begin(), partial.end(), 0.0f);
}

}  // namespace

void moments(const Kernels& kernels, ConstMatrix in, float* mean, float* variance) {
  const int64_t channels = in.columns;
  AlignedFloats partial(2 * channels);
  std::vector<double> totals(2 * channels);
  // Measuring from a typical value keeps a large mean from swamping the variance.
  const float* centre = in[0];
  for (int64_t first = 0; first < in.rows; first += kRowsPerSum) {
    kernels.add_moments(in.row_range(first, std::min(kRowsPerSum, in.rows - first)), centre,
                        partial.data(), partial.data() + channels);
    drain(partial, totals);
  }
  for (int64_t c = 0; c < channels; ++c) {
    const double offset = totals[c] / in.rows;
    mean[c] = centre[c] + offset;
    variance[c] = std::max(totals[channels + c] / in.rows - offset * offset, 0.0);
  }
}

NormAct::NormAct(int64_t channels, const NormParameters& parameters, float epsilon, bool from_batch)
    : channels_(channels), from_batch_(from_batch), values_(kParts * channels) {
  for (int64_t c = 0; c < channels; ++c) {
    const float inverse_deviation = 1 / std::sqrt(parameters.variance[c] + epsilon);
    const float scale = parameters.weight[c] * inverse_deviation;
    values_[kScale * channels + c] = scale;
    values_[kShift * channels + c] = parameters.bias[c] - parameters.mean[c] * scale;
    values_[kSlope * channels + c] = parameters.slope[c];
    values_[kMean * channels + c] = parameters.mean[c];
    values_[kInverseDeviation * channels + c] = inverse_deviation;
  }
}

NormActBackward::NormActBackward(const Kernels& kernels, const NormAct& norm, ConstMatrix in,
                                 Matrix in_gradient)
    : kernels_(kernels),
      norm_(norm),
      in_(in),
      in_gradient_(in_gradient),
      partial_(3 * in.columns),
      totals_(3 * in.columns) {}

void NormActBackward::add_rows(int64_t first, ConstMatrix gradient) {
  float* partial = partial_.data();
  const ActivationSums sums{partial, partial + in_.columns, partial + 2 * in_.columns};
  for (int64_t done = 0; done < gradient.rows; done += kRowsPerSum) {
    const int64_t count = std::min(kRowsPerSum, gradient.rows - done);
    kernels_.activate_backward(in_.row_range(first + done, count), gradient.row_range(done, count),
                               norm_.activation(), norm_.part(NormAct::kMean), sums,
                               in_gradient_.row_range(first + done, count));
    drain(partial_, totals_);
  }
}

void NormActBackward::finish(Matrix parameter_gradients) {
  const int64_t channels = in_.columns;
  float* weight = parameter_gradients[0];
  float* bias = parameter_gradients[1];
  float* slope = parameter_gradients[2];
  const float* inverse_deviation = norm_.part(NormAct::kInverseDeviation);
  for (int64_t c = 0; c < channels; ++c) {
    bias[c] = totals_[c];
    weight[c] = totals_[channels + c] * inverse_deviation[c];
    slope[c] = totals_[2 * channels + c];
  }
  if (!norm_.from_batch_) return;

  // What reaches each row through the mean and the variance is affine in that row.
  float* scale = partial_.data();
  float* shift = scale + channels;
  for (int64_t c = 0; c < channels; ++c) {
    const float per_row = -norm_.part(NormAct::kScale)[c] / in_.rows;
    scale[c] = per_row * weight[c] * inverse_deviation[c];
    shift[c] = per_row * bias[c];
  }
  kernels_.add_affine(in_, norm_.part(NormAct::kMean), scale, shift, in_gradient_);
}

}  // namespace tcvn

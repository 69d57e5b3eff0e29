#include "cpu/norm_act.h"

#include <cmath>

namespace tcvn {

NormAct::NormAct(int64_t channels, const NormParameters& parameters, float epsilon)
    : scale_(channels), shift_(channels), slope_(parameters.slope, parameters.slope + channels) {
  for (int64_t c = 0; c < channels; ++c) {
    scale_[c] = parameters.weight[c] * (1 / std::sqrt(parameters.variance[c] + epsilon));
    shift_[c] = parameters.bias[c] - parameters.mean[c] * scale_[c];
  }
}

void NormAct::multiply_by(const float* factors) {
  for (int64_t c = 0; c < channels(); ++c) scale_[c] *= factors[c], shift_[c] *= factors[c];
}

}  // namespace tcvn

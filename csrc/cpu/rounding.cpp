#include "cpu/rounding.h"

#include <algorithm>
#include <cmath>

namespace tcvn {
namespace {

constexpr int64_t kMaxPanelWidth = 32;
// Inputs whose weights are within this factor of the median's round best as they are.
constexpr double kUsualSpread = 2;

// The smallest step with which each column fits into bytes.
void find_steps(ConstMatrix panel, bool limits_pairs, float* steps) {
  std::fill_n(steps, panel.columns, 0.0f);
  for (int64_t row = 0; row < panel.rows; ++row) {
    const float* partner = panel[row - row % 2];
    const float share = limits_pairs && row % 2;
    for (int64_t j = 0; j < panel.columns; ++j) {
      const float weight = panel[row][j], pair = weight + share * partner[j];
      steps[j] = std::max(steps[j], std::max(std::abs(weight), std::abs(pair)));
    }
  }
  for (int64_t j = 0; j < panel.columns; ++j) steps[j] = steps[j] / INT8_MAX + 1e-30f;
}

// Calls visit(weight, its input).
template <class Visit>
void for_each_weight(const WeightShape& shape, float* weights, Visit visit) {
  for (int64_t tap = 0; tap < shape.taps; ++tap) {
    const Matrix matrix = shape.tap(weights, tap);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      for (int64_t j = 0; j < matrix.columns; ++j)
        visit(matrix[row][j], shape.outputs_first ? j : row);
    }
  }
}

}  // namespace

std::vector<float> level_inputs(const WeightShape& shape, float* weights) {
  std::vector<double> squares(shape.inputs);
  for_each_weight(shape, weights,
                  [&](double weight, int64_t input) { squares[input] += weight * weight; });
  std::vector<double> used;
  std::copy_if(squares.begin(), squares.end(), std::back_inserter(used),
               [](double s) { return s > 0; });
  std::vector<float> factors(shape.inputs, 1);
  if (used.empty()) return factors;
  const auto median = used.begin() + used.size() / 2;
  std::nth_element(used.begin(), median, used.end());
  for (int64_t input = 0; input < shape.inputs; ++input) {
    const double size = std::clamp(std::sqrt(squares[input] / *median), 1e-12, 1e12);
    factors[input] = size / std::clamp(size, 1 / kUsualSpread, kUsualSpread);
  }
  for_each_weight(shape, weights, [&](float& weight, int64_t input) { weight /= factors[input]; });
  return factors;
}

// Activations are mostly positive, so errors of one sign in a column would add up, and do so
// alike at every site, where no pooling averages them away. Each weight therefore makes up for
// its share of the error so far.
void round_to_bytes(ConstMatrix panel, bool limits_pairs, char* memory) {
  const int64_t width = panel.columns;
  float steps[kMaxPanelWidth], errors[kMaxPanelWidth] = {}, sums[kMaxPanelWidth] = {};
  float last[kMaxPanelWidth] = {};
  find_steps(panel, limits_pairs, steps);
  auto* words = reinterpret_cast<uint32_t*>(memory);
  for (int64_t row = 0; row < panel.rows; ++row) {
    const float share = 1.0f / (panel.rows - row), paired = limits_pairs && row % 2;
    uint32_t* to = words + row / kBytesInWord * width;
    const int shift = row % kBytesInWord * 8;
    for (int64_t j = 0; j < width; ++j) {
      const float exact = panel[row][j] / steps[j], used = paired * last[j];
      const float wanted =
          std::min(std::max(exact + share * errors[j], -127 - std::min(used, 0.0f)),
                   127 - std::max(used, 0.0f));
      const auto rounded = static_cast<int32_t>(wanted + std::copysign(0.5f, wanted));
      last[j] = rounded;
      errors[j] += exact - rounded;
      sums[j] += rounded;
      to[j] = (shift ? to[j] : 0) | static_cast<uint32_t>(rounded & 255) << shift;
    }
  }
  auto* extras = reinterpret_cast<float*>(memory) + (words_in_byte_column(panel.rows) - 2) * width;
  std::copy_n(sums, width, std::copy_n(steps, width, extras));
}

}  // namespace tcvn

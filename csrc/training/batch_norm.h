// What training adds to batch norm and PReLU: a batch's statistics, and the gradients.
#pragma once

#include <vector>

#include "cpu/norm_act.h"
#include "training/blocks.h"

namespace tcvn::training {

// Sets two rows: each column's mean, and its biased variance. `in` must have a row.
void moments(const Kernels& kernels, ConstMatrix in, Matrix out, int threads);

// Adds to `in_gradient` what reaches the rows through their moments.
void moments_backward(const Kernels& kernels, ConstMatrix in, const float* mean,
                      ConstMatrix gradient, Matrix in_gradient, int threads);

// Sums down the columns of each part's rows: in float for a few rows, and in double from there on.
class ColumnSums {
 public:
  ColumnSums(int parts, int64_t width)
      : partial_(parts, AlignedFloats(width)), totals_(parts, std::vector<double>(width)) {}

  // add_rows(range, sums) must add those of the rows to `sums`.
  template <class AddRows>
  void add(int part, int64_t rows, AddRows add_rows) {
    constexpr int64_t kRowsPerSum = 128;
    AlignedFloats& partial = partial_[part];
    for (int64_t first = 0; first < rows; first += kRowsPerSum) {
      add_rows(Range{first, std::min(kRowsPerSum, rows - first)}, partial.data());
      for (size_t i = 0; i < partial.size(); ++i) totals_[part][i] += partial[i];
      std::fill(partial.begin(), partial.end(), 0.0f);
    }
  }

  double total(int64_t column) const {
    double sum = 0;
    for (const std::vector<double>& part : totals_) sum += part[column];
    return sum;
  }

 private:
  std::vector<AlignedFloats> partial_;
  std::vector<std::vector<double>> totals_;
};

class BatchNorm {
 public:
  // The rows of its parameters' gradients.
  enum Gradient { kWeight, kBias, kSlope, kMean, kVariance, kGradients };

  BatchNorm(int64_t channels, const NormParameters& parameters, float epsilon);

  int64_t channels() const { return folded_.channels(); }
  const NormAct& folded() const { return folded_; }

  void forward(const Kernels& kernels, ConstMatrix in, Matrix out, int threads) const;
  // Sets both gradients. The mean and variance count as parameters: see moments_backward.
  void backward(const Kernels& kernels, ConstMatrix in, ConstMatrix gradient, Matrix in_gradient,
                Matrix parameter_gradients, int threads) const;

  // The same in pieces, so that whatever produces the gradient can keep it in cache.
  class Backward {
   public:
    Backward(const Kernels& kernels, const BatchNorm& norm, int parts)
        : kernels_(kernels), norm_(norm), sums_(parts, 3 * norm.channels()) {}

    // Adds to `in_gradient`, or replaces it if that is `gradient` itself.
    void add_rows(int part, ConstMatrix in, ConstMatrix gradient, Matrix in_gradient);
    void finish(Matrix parameter_gradients) const;

   private:
    const Kernels& kernels_;
    const BatchNorm& norm_;
    ColumnSums sums_;
  };

 private:
  NormAct folded_;
  AlignedFloats mean_, inverse_deviation_;
};

}  // namespace tcvn::training

#include "training/orthogonalise.h"

#include <atomic>
#include <cmath>

#include "cpu/convolution.h"
#include "training/threads.h"

namespace tcvn::training {
namespace {

class NewtonSchulz {
 public:
  NewtonSchulz(const Kernels& kernels, PackedWeights::Form form) : kernels_(kernels), form_(form) {}

  void run(Matrix matrix, std::array<float, 3> coefficients, int iterations) {
    const auto [a, b, c] = coefficients;
    const int64_t size = matrix.columns;
    const Matrix gram{gram_.reserve<float>(size * size), size, size, size};
    const Matrix factor{factor_.reserve<float>(size * size), size, size, size};
    PackedWeights packed(kernels_, {1, size, size}, form_);
    const auto multiply = [&](ConstMatrix left, ConstMatrix square, Matrix out) {
      packed.pack(square.data, packed_.reserve<char>(packed.bytes()));
      convolve({}, left, packed, nullptr, out, scratch_);
    };
    Matrix x = steps_[0].matrix(matrix.rows, size), next = steps_[1].matrix(matrix.rows, size);
    normalise(matrix, x);
    for (int remaining = iterations; remaining > 0; --remaining, std::swap(x, next)) {
      kernels_.fill(nullptr, gram);
      packed.products().correlate(x, x, {x.rows}, gram, words_);
      multiply(gram, gram, factor);
      for (int64_t i = 0; i < size * size; ++i) {
        factor.data[i] = b * gram.data[i] + c * factor.data[i];
      }
      for (int64_t i = 0; i < size; ++i) factor[i][i] += a;
      multiply(x, factor, remaining == 1 ? matrix : next);
    }
  }

 private:
  void normalise(ConstMatrix in, Matrix out) const {
    AlignedFloats zeros(in.columns), sums(in.columns), squares(in.columns);
    kernels_.add_moments(in, zeros.data(), sums.data(), squares.data());
    double total = 0;
    for (const float square : squares) total += square;
    const AlignedFloats scale(in.columns, 1 / std::max(std::sqrt(total), 1e-12));
    kernels_.fill(nullptr, out);
    kernels_.add_affine(in, zeros.data(), scale.data(), zeros.data(), out);
  }

  const Kernels& kernels_;
  PackedWeights::Form form_;
  Buffer gram_, factor_, packed_, words_, steps_[2];
  ConvolutionScratch scratch_;
};

}  // namespace

void orthogonalise(const Kernels& kernels, std::vector<Matrix> matrices,
                   std::array<float, 3> coefficients, int iterations, PackedWeights::Form form,
                   int threads) {
  // With the costliest first, the threads finish together.
  const auto cost = [](Matrix m) { return (2 * m.rows + m.columns) * m.columns * m.columns; };
  std::sort(matrices.begin(), matrices.end(),
            [&](Matrix a, Matrix b) { return cost(a) > cost(b); });
  std::atomic<size_t> taken{0};
  in_parallel(std::max<int64_t>(1, std::min<int64_t>(threads, matrices.size())), [&](int) {
    NewtonSchulz iteration(kernels, form);
    for (size_t i; (i = taken++) < matrices.size();) {
      iteration.run(matrices[i], coefficients, iterations);
    }
  });
}

}  // namespace tcvn::training

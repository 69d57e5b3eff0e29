// Muon's Newton-Schulz iteration. Each matrix stays in one core's cache from start to end.
#pragma once

#include <array>
#include <vector>

#include "cpu/weights.h"

namespace tcvn::training {

// Divides each matrix X by its norm, and then `iterations` times replaces it by
// X (a + b G + c G G), where G is transpose(X) X. It is quickest with more rows than columns.
void orthogonalise(const Kernels& kernels, std::vector<Matrix> matrices,
                   std::array<float, 3> coefficients, int iterations, PackedWeights::Form form,
                   int threads);

}  // namespace tcvn::training

// Pooling over windows and over images. A thread owns one value and gathers its terms in order,
// going backward too.
#include <cmath>

#include "cuda/launch.cuh"
#include "cuda/scalars.cuh"

namespace tcvn::cuda {
namespace {

// The value of a matrix that a thread owns. The last block's rows may lie beyond it.
struct Element {
  int64_t row, column;

  __device__ explicit Element(int64_t columns)
      : row(thread_in_grid() / columns), column(thread_in_grid() % columns) {}
};

int64_t blocks_for(const Features& features) {
  return divide_up(features.rows * features.columns, kThreads);
}

// Calls visit(source) for each of the `sources` rows that `row` sees.
template <class Visit>
__device__ void for_each(const Neighbours& neighbours, int64_t row, int64_t sources, Visit visit) {
  const int32_t* offsets = neighbours.offsets;
  const int64_t end = offsets ? offsets[row + 1] : neighbours.table.columns;
  for (int64_t i = offsets ? offsets[row] : 0; i < end; ++i) {
    const int64_t source = offsets ? i : neighbours.table[row][i];
    if (source >= 0 && source < sources) visit(source);
  }
}

template <class T>
__global__ void reduce(MatrixView<const T> in, Neighbours forward, Reduction reduction,
                       MatrixView<T> out) {
  const Element own(out.columns);
  if (own.row >= out.rows) return;
  float result = 0;
  int count = 0;
  for_each(forward, own.row, in.rows, [&](int64_t input) {
    const float value = static_cast<float>(in[input][own.column]);
    if (reduction != Reduction::kMax) {
      result += value;
    } else if (count == 0 || value > result || std::isnan(value)) {
      result = value;
    }
    ++count;
  });
  out[own.row][own.column] = T(reduction == Reduction::kMean && count ? result / count : result);
}

// What went into each output: all that it saw or, for a maximum, those equal to it.
template <class T>
struct Terms {
  MatrixView<const T> in, out;
  Reduction reduction;

  __device__ bool include(int64_t input, int64_t output, int64_t column) const {
    return reduction != Reduction::kMax ||
           static_cast<float>(in[input][column]) == static_cast<float>(out[output][column]);
  }
};

// The part of an output's gradient that each of its terms gets.
template <class T>
__global__ void share_gradient(Terms<T> terms, Neighbours forward, MatrixView<const T> gradient,
                               MatrixView<float> shares) {
  const Element own(shares.columns);
  if (own.row >= shares.rows) return;
  int count = 0;
  if (terms.reduction != Reduction::kSum) {
    for_each(forward, own.row, terms.in.rows,
             [&](int64_t input) { count += terms.include(input, own.row, own.column); });
  }
  const float whole = static_cast<float>(gradient[own.row][own.column]);
  shares[own.row][own.column] = count ? whole / count : whole;
}

template <class T>
__global__ void collect_shares(Terms<T> terms, Neighbours reverse, MatrixView<float> shares,
                               MatrixView<T> in_gradient) {
  const Element own(in_gradient.columns);
  if (own.row >= in_gradient.rows) return;
  float sum = 0;
  for_each(reverse, own.row, shares.rows, [&](int64_t output) {
    if (terms.include(own.row, output, own.column)) sum += shares[output][own.column];
  });
  in_gradient[own.row][own.column] = T(sum);
}

}  // namespace

void pool(Queue queue, Features in, Neighbours forward, Reduction reduction, Features out) {
  with_type(in.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    launch(queue, "reduce", reduce<T>, blocks_for(out), typed<const T>(in), forward, reduction,
           typed<T>(out));
  });
}

void pool_backward(Queue queue, Features in, Features out, Neighbours forward, Neighbours reverse,
                   Reduction reduction, Features gradient, float* scratch, Features in_gradient) {
  with_type(in.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    const Terms<T> terms{typed<const T>(in), typed<const T>(out), reduction};
    const MatrixView<float> shares{scratch, out.rows, out.columns, out.columns};
    launch(queue, "share_gradient", share_gradient<T>, blocks_for(out), terms, forward,
           typed<const T>(gradient), shares);
    launch(queue, "collect_shares", collect_shares<T>, blocks_for(in), terms, reverse, shares,
           typed<T>(in_gradient));
  });
}

}  // namespace tcvn::cuda

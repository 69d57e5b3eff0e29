// The sparse operators on a GPU. Each queues its kernels and returns: it allocates nothing and
// waits for nothing. No kernel uses an atomic, so every sum has one order.
#pragma once

#include <cstdint>

#include "sparse/matrix.h"
#include "sparse/reduction.h"
#include "sparse/window.h"

namespace tcvn::cuda {

// The driver or the runtime refused a call.
struct CudaError : Error {
  using Error::Error;
};

// Where kernels run. The device stays current afterwards.
struct Queue {
  int device;
  void* stream;
};

// How features and weights are stored. Arithmetic is in float for all of them.
enum class Scalar { kFloat32, kFloat16, kBFloat16 };

// A packed, row-major matrix.
struct Features {
  void* data;
  int64_t rows;
  int64_t columns;
  Scalar scalar;
};

struct Keys {
  const Key* data;
  int32_t count;
};

// For each row to write and each tap, the row to read, or -1.
using Table = MatrixView<const int32_t>;

// The rows that each row of a pooling layer sees: a table's or, if there are `offsets`, a run.
struct Neighbours {
  Table table;
  const int32_t* offsets;
};

// Applies the window's stride again and again. Row i of `levels` receives the sites after i + 1
// strides, and counts[i] their number. Its rows are as long as `sites`.
void coarsen(Queue queue, Keys sites, const Window& window, MatrixView<Key> levels, int32_t* counts,
             int32_t* scratch);
int64_t coarsen_scratch(int64_t sites);

// Fills the table that reads inputs for each output, and its inverse, which must hold -1.
void connect(Queue queue, Keys inputs, Keys outputs, const Window& window,
             MatrixView<int32_t> forward, MatrixView<int32_t> reverse);

// `weight` has a row for each tap and input channel. `bias` may be null.
void convolve(Queue queue, Features in, Table table, Features weight, const void* bias,
              Features out);

// The weight's gradient is the sum of the rows of `parts`, each from its own run of sites.
void weight_gradient(Queue queue, Features in, Table table, Features gradient,
                     MatrixView<float> parts);
int64_t weight_gradient_parts(int64_t sites, int64_t weight_rows, int64_t weight_columns);

void pool(Queue queue, Features in, Neighbours forward, Reduction reduction, Features out);

// Only a maximum reads `in` and `out`. `scratch` has as many elements as `gradient`.
void pool_backward(Queue queue, Features in, Features out, Neighbours forward, Neighbours reverse,
                   Reduction reduction, Features gradient, float* scratch, Features in_gradient);

}  // namespace tcvn::cuda

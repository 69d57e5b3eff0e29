// Convolution as an implicit GEMM: the matrix of each site's neighbours, side by side, is never
// stored. Its tiles are gathered straight into shared memory.
#include <algorithm>

#include "cuda/launch.cuh"
#include "cuda/scalars.cuh"

namespace tcvn::cuda {
namespace {

// A thread keeps 4 × 4 sums in registers, so eight loads feed sixteen multiply-adds. A tile is as
// wide as a dense layer's 32 outputs, and as deep as a warp, which then reads one run of channels.
constexpr int kPatch = 4;
constexpr int kTileColumns = 32;
constexpr int kTileDepth = 32;
constexpr int kTileRows = kThreads * kPatch * kPatch / kTileColumns;

// A weight has few tiles, so its gradient is split over sites until there are blocks enough for any
// GPU. The split depends on shapes alone, and so does the order of the sum.
constexpr int64_t kBlocksWanted = 1024;
constexpr int64_t kLeastSitesPerPart = 256;

// The left factor: for each site, the channels of its neighbour under each tap.
template <class T>
struct Gathered {
  MatrixView<const T> in;
  Table table;

  __host__ __device__ int64_t columns() const { return table.columns * in.columns; }

  __device__ float operator()(int64_t site, int column) const {
    const int channels = static_cast<int>(in.columns);
    const int32_t source = table[site][column / channels];
    if (source < 0 || source >= in.rows) return 0;
    return static_cast<float>(in[source][column % channels]);
  }
};

// A product of `rows` × `columns` values, each summed from `first` to `end`.
struct Product {
  int64_t rows, columns, first, end;
};

__host__ __device__ constexpr int64_t tiles_of(int64_t rows, int64_t columns) {
  return divide_up(rows, kTileRows) * divide_up(columns, kTileColumns);
}

// Which of the left factor's indices runs along memory. Neighbouring threads load along it.
enum class Along { kDepth, kRows };

// The block calls store(row, column, Σ left(row, k) × right[k][column]) for one tile.
template <Along kAlong, class Left, class T, class Store>
__device__ void multiply_tile(Product product, int64_t tile, Left left, MatrixView<const T> right,
                              Store store) {
  // The extra column puts a warp's stores into different banks.
  __shared__ float lefts[kTileDepth][kTileRows + 1];
  __shared__ float rights[kTileDepth][kTileColumns];
  const int64_t tiles_across = divide_up(product.columns, kTileColumns);
  const int64_t top = tile / tiles_across * kTileRows, edge = tile % tiles_across * kTileColumns;
  const int patch_row = threadIdx.x / (kTileColumns / kPatch) * kPatch;
  const int patch_column = threadIdx.x % (kTileColumns / kPatch) * kPatch;

  float sums[kPatch][kPatch] = {};
  for (int64_t done = product.first; done < product.end; done += kTileDepth) {
    for (int i = threadIdx.x; i < kTileDepth * kTileRows; i += kThreads) {
      const int k = kAlong == Along::kDepth ? i % kTileDepth : i / kTileRows;
      const int row = kAlong == Along::kDepth ? i / kTileDepth : i % kTileRows;
      const bool inside = top + row < product.rows && done + k < product.end;
      lefts[k][row] = inside ? left(top + row, done + k) : 0.0f;
    }
    for (int i = threadIdx.x; i < kTileDepth * kTileColumns; i += kThreads) {
      const int k = i / kTileColumns, column = i % kTileColumns;
      const bool inside = edge + column < product.columns && done + k < product.end;
      rights[k][column] = inside ? static_cast<float>(right[done + k][edge + column]) : 0.0f;
    }
    __syncthreads();
    for (int k = 0; k < kTileDepth; ++k) {
      for (int i = 0; i < kPatch; ++i) {
        for (int j = 0; j < kPatch; ++j) {
          sums[i][j] += lefts[k][patch_row + i] * rights[k][patch_column + j];
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < kPatch; ++i) {
    for (int j = 0; j < kPatch; ++j) {
      const int64_t row = top + patch_row + i, column = edge + patch_column + j;
      if (row < product.rows && column < product.columns) store(row, column, sums[i][j]);
    }
  }
}

template <class T>
__global__ void gather_multiply(Gathered<T> gathered, MatrixView<const T> weight, const T* bias,
                                MatrixView<T> out) {
  const auto store = [&](int64_t row, int64_t column, float sum) {
    out[row][column] = T(bias ? sum + static_cast<float>(bias[column]) : sum);
  };
  const Product product{out.rows, out.columns, 0, weight.rows};
  multiply_tile<Along::kDepth>(product, blockIdx.x, gathered, weight, store);
}

template <class T>
__global__ void gather_correlate(Gathered<T> gathered, MatrixView<const T> gradient,
                                 MatrixView<float> parts) {
  const int64_t part = blockIdx.x % parts.rows, sites = divide_up(gradient.rows, parts.rows);
  const auto transposed = [&](int64_t row, int64_t site) { return gathered(site, row); };
  const auto store = [&](int64_t row, int64_t column, float sum) {
    parts[part][row * gradient.columns + column] = sum;
  };
  const Product product{gathered.columns(), gradient.columns, part * sites,
                        lesser((part + 1) * sites, gradient.rows)};
  multiply_tile<Along::kRows>(product, blockIdx.x / parts.rows, transposed, gradient, store);
}

}  // namespace

void convolve(Queue queue, Features in, Table table, Features weight, const void* bias,
              Features out) {
  with_type(in.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    launch(queue, "gather_multiply", gather_multiply<T>, tiles_of(out.rows, out.columns),
           Gathered<T>{typed<const T>(in), table}, typed<const T>(weight),
           static_cast<const T*>(bias), typed<T>(out));
  });
}

int64_t weight_gradient_parts(int64_t sites, int64_t weight_rows, int64_t weight_columns) {
  const int64_t tiles = std::max<int64_t>(tiles_of(weight_rows, weight_columns), 1);
  return lesser(divide_up(kBlocksWanted, tiles), divide_up(sites, kLeastSitesPerPart));
}

void weight_gradient(Queue queue, Features in, Table table, Features gradient,
                     MatrixView<float> parts) {
  with_type(in.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    const Gathered<T> gathered{typed<const T>(in), table};
    const int64_t blocks = parts.rows * tiles_of(gathered.columns(), gradient.columns);
    launch(queue, "gather_correlate", gather_correlate<T>, blocks, gathered,
           typed<const T>(gradient), parts);
  });
}

}  // namespace tcvn::cuda

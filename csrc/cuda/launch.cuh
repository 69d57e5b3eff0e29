// The one place from which kernels are launched.
#pragma once

#include <cuda_runtime.h>

#include "cuda/operators.h"

namespace tcvn::cuda {

constexpr int kThreads = 128;  // of every block

__host__ __device__ constexpr int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

__host__ __device__ constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

__device__ inline int64_t thread_in_grid() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

// CUDA takes a grid without blocks for an error, so one is not launched.
template <class... Parameters, class... Arguments>
void launch(Queue queue, const char* name, void (*kernel)(Parameters...), int64_t blocks,
            Arguments... arguments) {
  if (blocks == 0) return;
  require(blocks <= INT32_MAX, "the input is too large for the CUDA kernel ", name);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kThreads);
  config.stream = static_cast<cudaStream_t>(queue.stream);
  cudaError_t status = cudaSetDevice(queue.device);
  if (status == cudaSuccess) status = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (status != cudaSuccess) {
    fail<CudaError>("cannot launch the CUDA kernel ", name, ": ", cudaGetErrorString(status));
  }
}

}  // namespace tcvn::cuda

// As much of CUDA as csrc/cuda uses, for an ordinary C++ compiler. threads.cpp runs the kernels.
#pragma once

#include <cstdint>
#include <functional>

#define __host__
#define __device__
#define __global__
#define __shared__ static  // blocks run one after another

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

extern dim3 threadIdx, blockIdx;
void __syncthreads();

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, kBarrierMissed, kFailureAskedFor };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

cudaError_t cudaSetDevice(int device);
const char* cudaGetErrorString(cudaError_t status);
cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  return run_grid(*config, [&] { kernel(arguments...); });
}

// Runs a grid on one CPU thread. Each CUDA thread is a coroutine that runs alone until its next
// barrier, so it is as far ahead of the others as a GPU may let it be, and a missing one shows.
#undef _FORTIFY_SOURCE  // which forbids a longjmp to another stack

#include <cuda_runtime.h>
#include <setjmp.h>
#include <ucontext.h>

#include <memory>

dim3 threadIdx, blockIdx;

// The tests read and set this through ctypes.
struct Controls {
  int64_t launches, device, stream;
  int64_t backwards;  // whether blocks and threads run from the last to the first
  int64_t fail_at;    // the value of `launches` at which one fails
};
extern "C" {
[[gnu::visibility("default")]] Controls shim_controls;
}

namespace {

constexpr unsigned kMaxThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;

// setcontext makes a system call, so it only starts a coroutine; _longjmp does the switching.
struct Coroutine {
  jmp_buf resume;
  std::unique_ptr<char[]> stack;
};

Coroutine coroutines[kMaxThreads];
jmp_buf scheduler;
const std::function<void()>* body;
unsigned finished;

[[gnu::noinline]] void yield() {
  if (!_setjmp(coroutines[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void serve() {
  for (;; yield()) {
    (*body)();
    ++finished;
  }
}

[[gnu::noinline]] void run_until_it_yields(Coroutine& coroutine) {
  if (_setjmp(scheduler)) return;
  if (coroutine.stack) _longjmp(coroutine.resume, 1);
  coroutine.stack.reset(new char[kStackBytes]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = coroutine.stack.get();
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, serve, 0);
  setcontext(&context);
}

unsigned in_order(unsigned i, dim3 count) { return shim_controls.backwards ? count.x - 1 - i : i; }

}  // namespace

void __syncthreads() { yield(); }

cudaError_t cudaSetDevice(int device) {
  shim_controls.device = device;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  if (status == kBarrierMissed) return "only some threads of a block reached a barrier";
  return status == kFailureAskedFor ? "the test asked for a failure" : "invalid configuration";
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const unsigned threads = config.blockDim.x;
  if (!config.gridDim.x || !threads || threads > kMaxThreads) return cudaErrorInvalidConfiguration;
  if (++shim_controls.launches == shim_controls.fail_at) return kFailureAskedFor;
  shim_controls.stream = reinterpret_cast<intptr_t>(config.stream);
  body = &thread;
  for (unsigned block = 0; block < config.gridDim.x; ++block) {
    blockIdx.x = in_order(block, config.gridDim);
    for (finished = 0; finished == 0;) {
      for (unsigned i = 0; i < threads; ++i) {
        threadIdx.x = in_order(i, config.blockDim);
        run_until_it_yields(coroutines[threadIdx.x]);
      }
    }
    if (finished < threads) {
      for (Coroutine& coroutine : coroutines) coroutine.stack.reset();
      return kBarrierMissed;
    }
  }
  return cudaSuccess;
}

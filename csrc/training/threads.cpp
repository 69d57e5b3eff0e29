// A pool of our own would compete for cores with torch's OpenMP threads, which spin between
// operators. So this borrows those. It looks the runtime up instead of linking to one, since each
// build of torch brings its own, and scoring needs none.
#include "training/threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <exception>
#include <vector>

namespace tcvn::training {
namespace {

template <class Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// GNU's entry points, which the runtimes of LLVM and Intel also have.
struct OpenMp {
  using Parallel = void(void (*)(void*), void*, unsigned threads, unsigned flags);

  Parallel* parallel = loaded<Parallel>("GOMP_parallel");
  int (*thread)() = loaded<int()>("omp_get_thread_num");
  int (*threads)() = loaded<int()>("omp_get_num_threads");
};

// A forked child has none of its parent's threads, and GNU's runtime would wait for them for ever.
bool forked = false;
[[maybe_unused]] const int kWatchingForks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// Null if there is none to use. A child must not reach the static: another of its parent's
// threads may have held the lock on it.
const OpenMp* runtime() {
  if (forked) return nullptr;
  static const OpenMp openmp;
  return openmp.parallel ? &openmp : nullptr;
}

}  // namespace

void in_parallel(int parts, const std::function<void(int)>& work) {
  if (parts == 1) return work(0);
  const OpenMp* openmp = runtime();
  if (!openmp) {
    for (int part = 0; part < parts; ++part) work(part);
    return;
  }
  std::vector<std::exception_ptr> failures(parts);
  auto take_parts = [&] {
    for (int part = openmp->thread(); part < parts; part += openmp->threads()) {
      try {
        work(part);
      } catch (...) {
        failures[part] = std::current_exception();
      }
    }
  };
  // Asking for fewer threads than last time would make the runtime end the others.
  constexpr unsigned kTorchsThreads = 0;
  openmp->parallel([](void* body) { (*static_cast<decltype(take_parts)*>(body))(); }, &take_parts,
                   kTorchsThreads, 0);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace tcvn::training

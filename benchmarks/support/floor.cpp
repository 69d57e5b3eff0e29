// Prints one core's peak of float32 multiply-adds, and the bytes that it reads from a buffer of
// the given size, both a second.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(4 * kLanes)));

constexpr int kSums = 12;  // enough to hide the latency
volatile float unknown = 0;

template <class Step>
double steps_a_second(size_t steps, Step step) {
  double best = 0;
  for (int round = 0; round < 20; ++round) {
    Floats sums[kSums];
    for (Floats& sum : sums) sum = Floats{} + unknown;
    const auto start = std::chrono::steady_clock::now();
    for (size_t first = 0; first + kSums <= steps; first += kSums) {
#pragma GCC unroll 12
      for (int i = 0; i < kSums; ++i) sums[i] = step(sums[i], first + i);
    }
    Floats total{};
    for (const Floats& sum : sums) total += sum;
    for (int lane = 0; lane < kLanes; ++lane) unknown = total[lane];
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, steps / seconds.count());
  }
  return best;
}

int main(int, char** arguments) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t bytes = std::atoll(arguments[1]) / kHugePage * kHugePage;
  auto* buffer = static_cast<Floats*>(std::aligned_alloc(kHugePage, bytes));
  madvise(buffer, bytes, MADV_HUGEPAGE);  // as the engine does
  for (size_t i = 0; i < bytes / sizeof(Floats); ++i) buffer[i] = Floats{} + float(i);

  const Floats factor = Floats{} + unknown;
  const auto multiply_add = [=](Floats sum, size_t) { return sum * factor + factor; };
  const auto read = [=](Floats sum, size_t i) { return sum + buffer[i]; };
  std::printf("%g %g\n", steps_a_second(50'000'000, multiply_add) * kLanes,
              steps_a_second(bytes / sizeof(Floats), read) * sizeof(Floats));
}

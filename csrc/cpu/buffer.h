// Aligned memory that is kept between calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#include "sparse/matrix.h"

namespace tcvn {

constexpr int64_t kCacheLine = 64;

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// A vector load that straddles two cache lines costs twice as much.
constexpr std::align_val_t kAlignment{kCacheLine};

template <class T>
struct AlignedAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), kAlignment));
  }
  void deallocate(T* memory, size_t) { ::operator delete(memory, kAlignment); }
  bool operator==(AlignedAllocator) const { return true; }
  bool operator!=(AlignedAllocator) const { return false; }
};

using AlignedFloats = std::vector<float, AlignedAllocator<float>>;

class Buffer {
 public:
  // Room for `count` uninitialised values. It invalidates what earlier calls returned.
  template <class T>
  T* reserve(int64_t count) {
    const size_t bytes = count * sizeof(T);
    if (!memory_ || bytes > capacity_) {
      memory_.reset();
      capacity_ = bytes + bytes / 4;  // the next batch is often a little larger
      memory_.reset(::operator new(capacity_, kAlignment));
    }
    return static_cast<T*>(memory_.get());
  }

  // Rows are an odd number of cache lines apart, so that they spread over all cache sets.
  template <class T = float>
  MatrixView<T> matrix(int64_t rows, int64_t columns) {
    const int64_t lines = round_up(columns * sizeof(T), kCacheLine) / kCacheLine | 1;
    const int64_t stride = lines * kCacheLine / sizeof(T);
    return {reserve<T>((rows + 1) * stride), rows, columns, stride};
  }

 private:
  struct Release {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };

  std::unique_ptr<void, Release> memory_;
  size_t capacity_ = 0;
};

}  // namespace tcvn

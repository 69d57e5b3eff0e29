// Runs training's loops on the threads that torch already has.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace tcvn::training {

// Calls work(0) ... work(parts - 1), side by side where it can, and rethrows a failure. No result
// may depend on which thread takes a part, or when.
void in_parallel(int parts, const std::function<void(int part)>& work);

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

// One of `parts` nearly equal ranges that together hold `total` items.
constexpr Range part_of(int64_t total, int part, int parts) {
  const int64_t first = total * part / parts;
  return {first, total * (part + 1) / parts - first};
}

// The threads that `rows` rows are worth: waking one costs about as much as a few dozen rows.
constexpr int parts_for(int64_t rows, int threads) {
  constexpr int64_t kFewestRows = 48, kMostThreads = 256;
  return std::max<int64_t>(1, std::min({rows / kFewestRows, int64_t{threads}, kMostThreads}));
}

}  // namespace tcvn::training

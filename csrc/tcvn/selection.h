// Which slices and prongs are scored. Python's `select` calls this too.
#pragma once

#include <cstdint>
#include <vector>

namespace tcvn {

// NOvA's value for a field that holds no result.
constexpr float kNotFilled = -5;

// The numbers are those that `tcvn run` stores.
enum class Status : int32_t {
  kScored = 0,
  kNoMap = 1,           // its map is blank
  kBeyondLimit = 2,     // a prong past the model's limit
  kSliceNotScored = 3,  // a prong whose slice has no map
};

struct ProngChoice {
  int64_t limit = 10;
  bool by_energy = true;  // or the first in stored order, which also decides ties
  bool blanks = false;    // whether a prong whose map is blank is scored too
};

struct ProngSummary {
  bool blank;
  double energy;
};

// Appends a status for each of a slice's prongs, and returns the slice's.
Status choose(bool slice_is_blank, const std::vector<ProngSummary>& prongs,
              const ProngChoice& choice, std::vector<Status>& prong_status);

}  // namespace tcvn

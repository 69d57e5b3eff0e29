#include "tcvn/selection.h"

#include <algorithm>
#include <cmath>

#include "tcvn/error.h"

namespace tcvn {

Status choose(bool slice_is_blank, const std::vector<ProngSummary>& prongs,
              const ProngChoice& choice, std::vector<Status>& prong_status) {
  const size_t first = prong_status.size();
  std::vector<size_t> ranked;
  for (size_t i = 0; i < prongs.size(); ++i) {
    require(!choice.by_energy || std::isfinite(prongs[i].energy), "a prong's energy is ",
            prongs[i].energy);
    const bool lacks_map = prongs[i].blank && !choice.blanks;
    prong_status.push_back(lacks_map        ? Status::kNoMap
                           : slice_is_blank ? Status::kSliceNotScored
                                            : Status::kScored);
    if (prong_status.back() == Status::kScored) ranked.push_back(i);
  }
  if (choice.by_energy && static_cast<int64_t>(ranked.size()) > choice.limit) {
    std::stable_sort(ranked.begin(), ranked.end(),
                     [&](size_t a, size_t b) { return prongs[a].energy > prongs[b].energy; });
  }
  for (size_t rank = choice.limit; rank < ranked.size(); ++rank) {
    prong_status[first + ranked[rank]] = Status::kBeyondLimit;
  }
  return slice_is_blank ? Status::kNoMap : Status::kScored;
}

}  // namespace tcvn

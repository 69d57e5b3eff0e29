// What the map rules share.
#pragma once

#include <cmath>
#include <cstdint>

#include "tcvn/error.h"
#include "tcvn/pixel_mapper.h"

namespace tcvn::detail {

constexpr int64_t kMaxIndex = 1 << 24;  // of hits, and of their coordinates
constexpr int64_t kMaxProngs = 1 << 16;

// A hit in a pixel. They sort by pixel, then by hit.
using Deposit = uint64_t;
inline Deposit deposit(int32_t pixel, int64_t hit) { return Deposit(pixel) << 32 | Deposit(hit); }
inline int32_t pixel_in(Deposit deposit) { return deposit >> 32; }
inline uint32_t hit_in(Deposit deposit) { return static_cast<uint32_t>(deposit); }

// All but the hits' coordinates, which are the rule's to check.
inline void check_slice(const Slice& slice, const MapShape& shape, int views, const char* rule) {
  require(
      shape.views == views && shape.rows > 0 && shape.columns > 0 && shape.pixels() <= INT32_MAX,
      rule, "'s rule makes maps of ", views, " views; it cannot make the shape (", shape.views,
      ", ", shape.rows, ", ", shape.columns, ")");
  const auto hits = static_cast<int64_t>(slice.hits.size());
  require(hits <= kMaxIndex && slice.prong_count >= 0 && slice.prong_count <= kMaxProngs,
          "expected at most ", kMaxIndex, " hits and 0-", kMaxProngs, " prongs, got ", hits,
          " and ", slice.prong_count);
  for (int64_t i = 0; i < hits; ++i) {
    const Hit& hit = slice.hits[i];
    require(std::isfinite(hit.energy), "hit ", i, " has energy ", hit.energy);
    require(hit.view >= 0 && hit.view < views, "hit ", i, " has view ", hit.view, ", not 0",
            views == 2 ? " or " : " to ", views - 1);
  }
  for (const auto& [prong, hit] : slice.associations) {
    require(prong >= 0 && prong < slice.prong_count && hit >= 0 && hit < hits,
            "an association of prong ", prong, " with hit ", hit, " is out of range: there are ",
            slice.prong_count, " prongs and ", hits, " hits");
  }
}

}  // namespace tcvn::detail

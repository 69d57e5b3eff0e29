// NOvA's rule for turning a slice's hits into pixel maps.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tcvn/maps.h"

namespace tcvn {

struct Hit {
  int64_t plane;
  int64_t cell;
  int64_t view;  // 0 is XZ, 1 is YZ
  float energy;  // GeV
};

// Says that a hit belongs to a prong. Both are positions within the slice.
struct Association {
  int64_t prong;
  int64_t hit;
};

struct Slice {
  std::vector<Hit> hits;
  std::vector<Association> associations;
  int64_t prong_count = 0;
};

// The detector coordinates of a map's first row and column. Cells may be negative.
struct MapWindow {
  int32_t first_plane = 0;
  std::array<int32_t, 2> first_cell{};
};

// Appends the slice's map and one for each prong, all in the window returned. A row spans two
// planes, one of each view. Throws InputError, and then leaves `batch` as it was.
MapWindow append_maps(const Slice& slice, const MapShape& shape, SliceBatch& batch);

}  // namespace tcvn

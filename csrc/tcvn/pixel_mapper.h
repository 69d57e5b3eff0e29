// The rules that turn a slice's hits into pixel maps.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tcvn/maps.h"

namespace tcvn {

struct Hit {
  int64_t plane;  // or wire
  int64_t cell;   // or tick
  int64_t view;   // for NOvA, 0 is XZ and 1 is YZ
  float energy;   // in GeV; or charge
};

// Says that a hit belongs to a prong. Both are positions within the slice.
struct Association {
  int64_t prong;
  int64_t hit;
};

// A place in one view of a wire detector.
struct WirePoint {
  int64_t wire;
  int64_t tick;
};

struct Slice {
  std::vector<Hit> hits;
  std::vector<Association> associations;
  int64_t prong_count = 0;
  std::vector<float> prong_energies{};  // one for each prong, or none to rank them as stored
  std::vector<WirePoint> vertex{};      // in each view; only DUNE's rule needs it
};

// 8-bit counts, in a window that follows the hits. A row spans two planes, one of each view.
struct NovaRule {
  double energy_per_count = 2100 * 1.322e-4 / 255;
};

// The detector coordinates of a map's first row and column. Cells may be negative.
struct MapWindow {
  int32_t first_plane = 0;
  std::array<int32_t, 2> first_cell{};
};

// Summed charges, in a window that is fixed to the vertex.
struct DuneRule {
  int64_t wires_per_pixel = 7;
  int64_t ticks_per_pixel = 24;
  std::vector<int64_t> wires_before{392, 2408, 392};  // the vertex, in each view
  int64_t ticks_before = 3360;
};

// Both append the slice's map and one for each prong, and return where their window starts.
// They throw InputError, and then leave `batch` as it was.
MapWindow append_maps(const Slice& slice, const MapShape& shape, SliceBatch& batch,
                      const NovaRule& rule = {});
std::vector<WirePoint> append_maps(const Slice& slice, const MapShape& shape, SliceBatch& batch,
                                   const DuneRule& rule);

}  // namespace tcvn

// Sparse pixel maps: what the pixel mapper makes and the network reads.
#pragma once

#include <cstdint>
#include <vector>

namespace tcvn {

struct MapShape {
  int views = 2;
  int rows = 100;  // along the beam
  int columns = 80;

  int64_t pixels() const { return int64_t{views} * rows * columns; }
};

// Maps as the rows of a CSR matrix. Map i owns entries offsets[i] up to offsets[i + 1]. A pixel
// is a position in the flattened map; within a map they ascend.
struct SparseMaps {
  std::vector<int64_t> offsets{0};
  std::vector<int32_t> pixels;
  std::vector<float> values;

  int64_t size() const { return static_cast<int64_t>(offsets.size()) - 1; }

  // Ends the map that holds the entries added since the last call.
  void close_map() { offsets.push_back(static_cast<int64_t>(pixels.size())); }

  // Appends `count` dense maps of `area` values each. T is uint8_t or float.
  template <class T>
  void append_dense(const T* maps, int64_t count, int64_t area);
};

// The maps of some slices, and those of their prongs, slice after slice.
struct SliceBatch {
  SparseMaps slices;
  SparseMaps prongs;
  std::vector<int64_t> prong_counts;

  // Appends a slice from `count` dense maps: its own, then those of its prongs.
  template <class T>
  void append_dense(const T* maps, int64_t count, const MapShape& shape);
};

}  // namespace tcvn

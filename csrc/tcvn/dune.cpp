// DUNE's map rule. docs/python.md states it.
#include <algorithm>

#include "tcvn/detail/deposits.h"

namespace tcvn {
namespace {

using namespace detail;

constexpr int64_t kMaxCoordinate = int64_t{1} << 30;

WirePoint checked(WirePoint point, const char* what, size_t index) {
  const auto in_range = [](int64_t x) { return x > -kMaxCoordinate && x < kMaxCoordinate; };
  require(in_range(point.wire) && in_range(point.tick), what, index, " has wire ", point.wire,
          " and tick ", point.tick, ", which no detector has");
  return point;
}

// The row or column, or -1. A pixel is centred on a multiple of its size, so the first is half
// as large as the others.
int64_t bin_of(int64_t distance, int64_t size, int64_t bins) {
  const int64_t bin = (distance + size / 2) / size;
  return distance >= 0 && bin < bins ? bin : -1;
}

}  // namespace

std::vector<WirePoint> append_maps(const Slice& slice, const MapShape& shape, SliceBatch& batch,
                                   const DuneRule& rule) {
  check_slice(slice, shape, rule.wires_before.size(), "DUNE");
  require(rule.wires_per_pixel > 0 && rule.ticks_per_pixel > 0, "a pixel needs a positive size");
  require(slice.vertex.size() == rule.wires_before.size(), "expected the vertex in each of ",
          shape.views, " views, got ", slice.vertex.size());
  std::vector<WirePoint> window;
  for (int view = 0; view < shape.views; ++view) {
    const auto [wire, tick] = checked(slice.vertex[view], "the vertex in view ", view);
    window.push_back({wire - rule.wires_before[view], tick - rule.ticks_before});
  }

  std::vector<Deposit> deposits;
  for (size_t i = 0; i < slice.hits.size(); ++i) {
    const Hit& hit = slice.hits[i];
    const auto [wire, tick] = checked({hit.plane, hit.cell}, "hit ", i);
    const int64_t row = bin_of(wire - window[hit.view].wire, rule.wires_per_pixel, shape.rows);
    const int64_t column =
        bin_of(tick - window[hit.view].tick, rule.ticks_per_pixel, shape.columns);
    if (row < 0 || column < 0) continue;
    deposits.push_back(deposit((hit.view * shape.rows + row) * shape.columns + column, i));
  }
  std::sort(deposits.begin(), deposits.end());

  // A pixel goes, with all its charge, to the prong of the last hit in it.
  SparseMaps& own = batch.slices;
  std::vector<int64_t> entry_closed_by(slice.hits.size(), -1);
  for (auto next = deposits.begin(); next != deposits.end();) {
    const int32_t pixel = pixel_in(*next);
    float charge = 0;  // summed in single precision and in stored order, as DUNE does
    for (; next != deposits.end() && pixel_in(*next) == pixel; ++next) {
      charge += slice.hits[hit_in(*next)].energy;
    }
    if (charge == 0) continue;
    entry_closed_by[hit_in(next[-1])] = own.pixels.size();
    own.pixels.push_back(pixel);
    own.values.push_back(charge);
  }
  own.close_map();

  std::vector<std::vector<int64_t>> by_prong(slice.prong_count);
  for (const auto& [prong, hit] : slice.associations) {
    if (entry_closed_by[hit] >= 0) by_prong[prong].push_back(entry_closed_by[hit]);
  }
  for (auto& entries : by_prong) {
    std::sort(entries.begin(), entries.end());
    entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
    for (const int64_t entry : entries) {
      batch.prongs.pixels.push_back(own.pixels[entry]);
      batch.prongs.values.push_back(own.values[entry]);
    }
    batch.prongs.close_map();
  }
  batch.prong_counts.push_back(slice.prong_count);
  return window;
}

}  // namespace tcvn

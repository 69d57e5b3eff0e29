// NOvA's map rule. docs/python.md states it.
#include <algorithm>
#include <cmath>

#include "tcvn/detail/deposits.h"

namespace tcvn {
namespace {

using namespace detail;

constexpr int kViews = 2;
constexpr int kStartPlanes = 8;  // the window opens where this many planes hold kStartHits hits
constexpr size_t kStartHits = 4;
constexpr double kMaxCount = 255;
constexpr int32_t kOutside = -1;

void check_coordinates(const std::vector<Hit>& hits) {
  for (size_t i = 0; i < hits.size(); ++i) {
    const Hit& hit = hits[i];
    require(hit.plane >= 0 && hit.plane < kMaxIndex && hit.cell >= 0 && hit.cell < kMaxIndex,
            "hit ", i, " has plane ", hit.plane, " and cell ", hit.cell, ", outside 0-",
            kMaxIndex - 1);
  }
}

// The first plane that starts a dense enough run, so that stray upstream hits do not move the map.
int32_t first_plane(const std::vector<Hit>& hits) {
  if (hits.empty()) return 0;
  std::vector<int32_t> planes(hits.size());
  std::transform(hits.begin(), hits.end(), planes.begin(), [](auto& hit) { return hit.plane; });
  std::sort(planes.begin(), planes.end());
  for (size_t i = 0; i + kStartHits <= planes.size(); ++i) {
    if (planes[i] >= planes.back() - kStartPlanes) break;
    if (planes[i + kStartHits - 1] < planes[i] + kStartPlanes) return planes[i];
  }
  return planes.front();
}

bool within_planes(const Hit& hit, const MapWindow& window, const MapShape& shape) {
  return hit.plane >= window.first_plane && (hit.plane - window.first_plane) / kViews < shape.rows;
}

MapWindow find_window(const std::vector<Hit>& hits, const MapShape& shape) {
  MapWindow window{first_plane(hits)};
  std::vector<int32_t> cells;
  cells.reserve(hits.size());
  for (int view = 0; view < kViews; ++view) {
    cells.clear();
    for (const Hit& hit : hits) {
      if (hit.view == view && within_planes(hit, window, shape)) cells.push_back(hit.cell);
    }
    const auto median = cells.begin() + cells.size() / 2;
    std::nth_element(cells.begin(), median, cells.end());
    window.first_cell[view] = (cells.empty() ? 0 : *median) - shape.columns / 2;
  }
  return window;
}

int32_t pixel_of(const Hit& hit, const MapWindow& window, const MapShape& shape) {
  const int64_t column = hit.cell - window.first_cell[hit.view];
  if (!within_planes(hit, window, shape) || column < 0 || column >= shape.columns) return kOutside;
  const int64_t row = (hit.plane - window.first_plane) / kViews;
  return static_cast<int32_t>((hit.view * shape.rows + row) * shape.columns + column);
}

void append_map(std::vector<Deposit>& deposits, const std::vector<Hit>& hits, const NovaRule& rule,
                SparseMaps& maps) {
  std::sort(deposits.begin(), deposits.end());
  // A hit that is associated twice with a prong still has its energy only once.
  deposits.erase(std::unique(deposits.begin(), deposits.end()), deposits.end());
  for (auto next = deposits.begin(); next != deposits.end();) {
    const int32_t pixel = pixel_in(*next);
    double energy = 0;
    for (; next != deposits.end() && pixel_in(*next) == pixel; ++next) {
      energy += hits[hit_in(*next)].energy;
    }
    if (energy <= 0) continue;
    maps.pixels.push_back(pixel);
    maps.values.push_back(std::min(kMaxCount, std::ceil(energy / rule.energy_per_count)));
  }
  maps.close_map();
}

}  // namespace

MapWindow append_maps(const Slice& slice, const MapShape& shape, SliceBatch& batch,
                      const NovaRule& rule) {
  check_slice(slice, shape, kViews, "NOvA");
  check_coordinates(slice.hits);
  const MapWindow window = find_window(slice.hits, shape);

  std::vector<int32_t> pixels(slice.hits.size());
  std::vector<Deposit> deposits;
  deposits.reserve(pixels.size());
  for (size_t hit = 0; hit < pixels.size(); ++hit) {
    pixels[hit] = pixel_of(slice.hits[hit], window, shape);
    if (pixels[hit] != kOutside) deposits.push_back(deposit(pixels[hit], hit));
  }
  append_map(deposits, slice.hits, rule, batch.slices);

  std::vector<std::vector<Deposit>> by_prong(slice.prong_count);
  for (const auto& [prong, hit] : slice.associations) {
    if (pixels[hit] != kOutside) by_prong[prong].push_back(deposit(pixels[hit], hit));
  }
  for (auto& own : by_prong) append_map(own, slice.hits, rule, batch.prongs);
  batch.prong_counts.push_back(slice.prong_count);
  return window;
}

}  // namespace tcvn

#include "tcvn/pixel_mapper.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tcvn/error.h"

namespace tcvn {
namespace {

constexpr int kViews = 2;
constexpr int kStartPlanes = 8;  // the window opens where this many planes hold kStartHits hits
constexpr size_t kStartHits = 4;
constexpr double kMaxCount = 255;
constexpr double kGevPerCount = 2100 * 1.322e-4 / kMaxCount;
constexpr int64_t kMaxIndex = 1 << 24;  // of planes, cells and hits
constexpr int64_t kMaxProngs = 1 << 16;
constexpr int32_t kOutside = -1;

void check(const Slice& slice, const MapShape& shape) {
  require(shape.views == kViews && shape.rows > 0 && shape.columns > 0 &&
              shape.pixels() <= std::numeric_limits<int32_t>::max(),
          "NOvA's rule makes maps of two views; it cannot make the shape (", shape.views, ", ",
          shape.rows, ", ", shape.columns, ")");
  const auto hits = static_cast<int64_t>(slice.hits.size());
  require(hits <= kMaxIndex && slice.prong_count >= 0 && slice.prong_count <= kMaxProngs,
          "expected at most ", kMaxIndex, " hits and 0-", kMaxProngs, " prongs, got ", hits,
          " and ", slice.prong_count);
  for (int64_t i = 0; i < hits; ++i) {
    const Hit& hit = slice.hits[i];
    require(std::isfinite(hit.energy), "hit ", i, " has energy ", hit.energy);
    require(hit.view == 0 || hit.view == 1, "hit ", i, " has view ", hit.view, ", not 0 or 1");
    require(hit.plane >= 0 && hit.plane < kMaxIndex && hit.cell >= 0 && hit.cell < kMaxIndex,
            "hit ", i, " has plane ", hit.plane, " and cell ", hit.cell, ", outside 0-",
            kMaxIndex - 1);
  }
  for (const auto& [prong, hit] : slice.associations) {
    require(prong >= 0 && prong < slice.prong_count && hit >= 0 && hit < hits,
            "an association of prong ", prong, " with hit ", hit, " is out of range: there are ",
            slice.prong_count, " prongs and ", hits, " hits");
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

// Sorts by pixel, then by hit.
using Deposit = uint64_t;
Deposit deposit(int32_t pixel, int64_t hit) { return Deposit(pixel) << 32 | Deposit(hit); }

void append_map(std::vector<Deposit>& deposits, const std::vector<Hit>& hits, SparseMaps& maps) {
  std::sort(deposits.begin(), deposits.end());
  // A hit that is associated twice with a prong still has its energy only once.
  deposits.erase(std::unique(deposits.begin(), deposits.end()), deposits.end());
  for (auto next = deposits.begin(); next != deposits.end();) {
    const Deposit pixel = *next >> 32;
    double energy = 0;
    for (; next != deposits.end() && *next >> 32 == pixel; ++next) {
      energy += hits[static_cast<uint32_t>(*next)].energy;
    }
    if (energy <= 0) continue;
    maps.pixels.push_back(static_cast<int32_t>(pixel));
    maps.values.push_back(std::min(kMaxCount, std::ceil(energy / kGevPerCount)));
  }
  maps.close_map();
}

}  // namespace

MapWindow append_maps(const Slice& slice, const MapShape& shape, SliceBatch& batch) {
  check(slice, shape);
  const MapWindow window = find_window(slice.hits, shape);

  std::vector<int32_t> pixels(slice.hits.size());
  std::vector<Deposit> deposits;
  deposits.reserve(pixels.size());
  for (size_t hit = 0; hit < pixels.size(); ++hit) {
    pixels[hit] = pixel_of(slice.hits[hit], window, shape);
    if (pixels[hit] != kOutside) deposits.push_back(deposit(pixels[hit], hit));
  }
  append_map(deposits, slice.hits, batch.slices);

  std::vector<std::vector<Deposit>> by_prong(slice.prong_count);
  for (const auto& [prong, hit] : slice.associations) {
    if (pixels[hit] != kOutside) by_prong[prong].push_back(deposit(pixels[hit], hit));
  }
  for (auto& own : by_prong) append_map(own, slice.hits, batch.prongs);
  batch.prong_counts.push_back(slice.prong_count);
  return window;
}

}  // namespace tcvn

#include "engine/pixel_features.h"

#include <algorithm>
#include <cmath>

#include "tcvn/error.h"

namespace tcvn {
namespace {

constexpr int kMaxViews = 64;

struct Pixel {
  Key site;
  int channel;
  float value;
};

}  // namespace

PixelFeatures::PixelFeatures(const Json& declaration, const Json& options) {
  const auto& extents = declaration["map_shape"].items(3);
  shape_.views = extents[0].integer(1, kMaxViews);
  shape_.rows = extents[1].integer(1, kMaxExtent);
  shape_.columns = extents[2].integer(1, kMaxExtent);
  require<ModelError>(shape_.pixels() <= INT32_MAX, "the map shape is too large");
  if (const Json& cap = declaration["max_pixel"]; !cap.is_null()) {
    min_pixel_ = 0;
    max_pixel_ = cap.positive();
  }

  if (const Json* unit = options.find("unit")) unit_ = unit->positive();
  split_views_ = options["split_views"].boolean();
  logarithm_ = options["logarithm"].boolean();
  position_ = options["position"].boolean();
  scale_ = options["scale"].positive();
}

void PixelFeatures::check(const SparseMaps& maps, const char* kind) const {
  const auto& offsets = maps.offsets;
  require(!offsets.empty() && offsets.front() == 0 &&
              std::is_sorted(offsets.begin(), offsets.end()) &&
              offsets.back() == static_cast<int64_t>(maps.pixels.size()) &&
              maps.pixels.size() == maps.values.size(),
          "the ", kind, " maps' offsets must ascend from 0 to the number of pixels and values");
  const int64_t area = shape_.pixels();
  for (int64_t map = 0; map < maps.size(); ++map) {
    for (int64_t i = offsets[map], previous = -1; i < offsets[map + 1];
         previous = maps.pixels[i++]) {
      const int32_t pixel = maps.pixels[i];
      require(pixel > previous && pixel < area, kind, " map ", map, ": pixel ", pixel,
              " is repeated, out of order or outside the map's ", area, " pixels");
      const float value = maps.values[i];
      if (value >= min_pixel_ && value <= max_pixel_) continue;
      fail(kind, " map ", map, " holds ", std::isnan(value) ? NAN : value, " at view ",
           pixel / shape_.columns / shape_.rows, ", row ", pixel / shape_.columns % shape_.rows,
           ", column ", pixel % shape_.columns, "; this model takes pixel values from ", min_pixel_,
           " to ", max_pixel_);
    }
  }
}

ConstMatrix PixelFeatures::compute(const SparseMaps& maps, int64_t first, int64_t end,
                                   Geometry& geometry, Buffer& buffer) const {
  const int images = images_per_map();
  Sites& sites = geometry.start_images((end - first) * images);
  const int64_t most_sites = maps.offsets[end] - maps.offsets[first];
  Matrix features{buffer.reserve<float>(most_sites * width()), 0, width(), width()};
  std::fill_n(features.data, most_sites * width(), 0.0f);

  thread_local std::vector<Pixel> pixels;
  for (int64_t map = first; map < end; ++map) {
    pixels.clear();
    for (int64_t i = maps.offsets[map]; i < maps.offsets[map + 1]; ++i) {
      if (maps.values[i] <= 0) continue;  // no hit
      const float value = maps.values[i] / unit_;
      const int line = maps.pixels[i] / shape_.columns, view = line / shape_.rows;
      const Key site = make_key((map - first) * images + (split_views_ ? view : 0),
                                line % shape_.rows, maps.pixels[i] % shape_.columns);
      pixels.push_back({site, split_views_ ? 0 : view, logarithm_ ? std::log1p(value) : value});
    }
    if (!split_views_) {
      std::sort(pixels.begin(), pixels.end(), [](auto& a, auto& b) { return a.site < b.site; });
    }
    for (const auto& [site, channel, value] : pixels) {
      if (sites.empty() || sites.back() != site) sites.push_back(site);
      float* row = features[sites.size() - 1];
      row[channel] = value * scale_;
      if (!position_) continue;
      float* position = row + value_channels();
      position[0] = static_cast<float>(row_of(site)) / shape_.rows;
      position[1] = static_cast<float>(column_of(site)) / shape_.columns - 0.5f;
      if (split_views_) position[2] = image_of(site) % images;
    }
  }
  features.rows = sites.size();
  return features;
}

}  // namespace tcvn

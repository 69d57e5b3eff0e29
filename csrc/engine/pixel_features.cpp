#include "engine/pixel_features.h"

#include <algorithm>
#include <cmath>

#include "tcvn/error.h"

namespace tcvn {
namespace {

constexpr int kMaxViews = 64;

struct Pixel {
  Key site;
  int view;
  float feature;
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
  for (size_t i = 0; i < of_bytes_.size(); ++i) of_bytes_[i] = feature_of(i);
}

float PixelFeatures::feature_of(float pixel) const {
  return (logarithm_ ? std::log1p(pixel / unit_) : pixel / unit_) * scale_;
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

  thread_local struct {
    std::vector<Pixel> pixels, of_view, merged;
  } memory;
  auto& [pixels, of_view, merged] = memory;
  of_view.clear();
  const uint32_t columns = shape_.columns, view_size = shape_.rows * columns;
  for (int64_t map = first; map < end; ++map) {
    pixels.clear();
    int64_t i = maps.offsets[map];
    for (int view = 0; view < shape_.views; ++view) {
      const int64_t image = (map - first) * images + (split_views_ ? view : 0);
      std::vector<Pixel>& list = split_views_ || view == 0 ? pixels : of_view;
      for (uint32_t at;
           i < maps.offsets[map + 1] && (at = maps.pixels[i] - view * view_size) < view_size; ++i) {
        const float value = maps.values[i];
        if (value <= 0) continue;  // no hit
        const int byte = std::min(value, 255.0f);
        Pixel& pixel = list.emplace_back();
        pixel.site = make_key(image, at / columns, at % columns);
        pixel.view = view;
        pixel.feature = byte == value ? of_bytes_[byte] : feature_of(value);
      }
      if (of_view.empty()) continue;
      merged.resize(pixels.size() + of_view.size());
      std::merge(pixels.begin(), pixels.end(), of_view.begin(), of_view.end(), merged.begin(),
                 [](const Pixel& a, const Pixel& b) { return a.site < b.site; });
      pixels.swap(merged);
      of_view.clear();
    }
    for (const auto& [site, view, feature] : pixels) {
      if (sites.empty() || sites.back() != site) sites.push_back(site);
      float* row = features[sites.size() - 1];
      row[split_views_ ? 0 : view] = feature;
      if (!position_) continue;
      float* position = row + value_channels();
      position[0] = static_cast<float>(row_of(site)) / shape_.rows;
      position[1] = static_cast<float>(column_of(site)) / shape_.columns - 0.5f;
      if (split_views_) position[2] = view;
    }
  }
  features.rows = sites.size();
  return features;
}

}  // namespace tcvn

// The network's first stage: from sparse maps to sites and their features.
#pragma once

#include <array>
#include <limits>
#include <vector>

#include "engine/json.h"
#include "engine/step.h"
#include "tcvn/maps.h"

namespace tcvn {

class PixelFeatures {
 public:
  PixelFeatures(const Json& declaration, const Json& options);

  const MapShape& shape() const { return shape_; }
  int images_per_map() const { return split_views_ ? shape_.views : 1; }
  int64_t width() const { return value_channels() + (position_ ? 2 + split_views_ : 0); }

  // Throws InputError unless the maps are well formed and their values are in range.
  void check(const SparseMaps& maps, const char* kind) const;

  // The features of maps [first, end), in `buffer`. It sets the geometry to their sites.
  ConstMatrix compute(const SparseMaps& maps, int64_t first, int64_t end, Geometry& geometry,
                      Buffer& buffer) const;

 private:
  int64_t value_channels() const { return split_views_ ? 1 : shape_.views; }
  float feature_of(float pixel) const;

  MapShape shape_;
  // With no cap a pixel is a sum of charges, which noise can make negative.
  float min_pixel_ = std::numeric_limits<float>::lowest();
  float max_pixel_ = std::numeric_limits<float>::max();
  bool split_views_;
  bool logarithm_;
  bool position_;
  float unit_ = 1;
  float scale_;
  std::array<float, 256> of_bytes_;  // most maps hold bytes, and a logarithm is slow
};

}  // namespace tcvn

// Scores slices and their prongs with a saved TransformerCVN.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tcvn/error.h"
#include "tcvn/maps.h"
#include "tcvn/outputs.h"
#include "tcvn/pixel_mapper.h"
#include "tcvn/precision.h"
#include "tcvn/selection.h"

namespace tcvn {

// A row-major table, with a row for each slice or for each prong.
struct Table {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> values;

  const float* operator[](int64_t row) const { return values.data() + row * columns; }
};

struct Scores {
  Table event;  // the coarse classes: numu CC, nue CC, NC, cosmic
  Table event_fine;
  Table prongs;         // the fine classes
  Table prongs_coarse;  // renormalised, so they assume one of the coarse classes
  Table event_embedding;
  Table prong_embeddings;  // both have no columns unless asked for

  // Every output's tables, by the names of `OutputSpec::tables`. A number has one column.
  std::map<std::string, Table> outputs;
  // For each row. Only `predict(Slice)` leaves any out; such a row holds kNotFilled.
  std::vector<Status> slice_status, prong_status;
};

// Immutable, so any number of threads can use one at once; copies share the weights. It starts
// no threads. A slice's scores are the same, bit for bit, whatever else is in its batch.
class Classifier {
 public:
  // Both throw ModelError.
  explicit Classifier(const std::string& path, Precision precision = Precision::kFloat32);
  static Classifier from_bytes(std::string_view bytes, Precision precision = Precision::kFloat32);

  const MapShape& map_shape() const;
  const ClassNames& event_classes() const;
  const ClassNames& prong_classes() const;
  // `event`, `prong`, and then any others.
  const std::vector<OutputSpec>& outputs() const;
  // All that the model says of its input and outputs, as JSON. See docs/model-file.md.
  const std::string& declaration() const;

  // Scores every map given, blank ones too. Throws InputError.
  Scores predict(const SliceBatch& batch, bool embeddings = false) const;
  // One slice, from the pixel values of its map followed by those of its prongs' maps.
  Scores predict(const std::vector<float>& maps, bool embeddings = false) const;
  // One slice, from its hits and prongs, as `tcvn run` scores it: the model's own rule makes the
  // maps and chooses the prongs.
  Scores predict(const Slice& slice, bool embeddings = false) const;
  // Throws what `predict` would, without running the network.
  void check(const SliceBatch& batch) const;

 private:
  struct Model;
  explicit Classifier(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  std::shared_ptr<const Model> model_;
};

}  // namespace tcvn

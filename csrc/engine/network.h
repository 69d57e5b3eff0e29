// A whole TransformerCVN, loaded and ready to run.
#pragma once

#include <vector>

#include "engine/head.h"
#include "engine/pixel_features.h"

namespace tcvn {

class Network {
 public:
  // Where the results go. Each matrix has a row for every slice, or prong, of the batch.
  struct Results {
    std::vector<Head::Tables> heads;
    Matrix slice_embeddings, prong_embeddings;  // with no columns if they are not wanted
  };

  Network(ModelFile& file, Precision precision);

  const MapShape& map_shape() const { return pixels_.shape(); }
  const std::vector<Head>& heads() const { return heads_; }
  int64_t width() const { return encoder_.width(); }

  // Throws InputError unless `run` can take the batch.
  void check(const SliceBatch& batch) const;
  void run(const SliceBatch& batch, const Results& results) const;

 private:
  struct Memory;
  struct Range;
  struct Tokens;

  void embed(const Chain& cnn, const SparseMaps& maps, int64_t first, Matrix tokens,
             Memory& memory) const;
  void encode(const int64_t* prong_counts, const Tokens& in, const Tokens& out,
              Memory& memory) const;
  void encode_alone(const int64_t* prong_counts, const Tokens& in, const Tokens& out,
                    Memory& memory) const;
  void score(const SliceBatch& batch, const Range& range, const Results& results,
             Memory& memory) const;

  WeightStore store_;
  PixelFeatures pixels_;
  bool prongs_alone_;
  Chain slice_cnn_, prong_cnn_, encoder_;
  std::vector<Head> heads_;
};

}  // namespace tcvn

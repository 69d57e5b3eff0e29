#include "engine/network.h"

#include <numeric>

#include "engine/steps.h"

namespace tcvn {
namespace {

// A batch runs in groups. They are large enough that each weight serves many rows once it is
// fetched, and small enough that features stay in cache and memory does not grow with the batch.
constexpr int64_t kSlicesAtOnce = 512;
constexpr int64_t kPixelsAtOnce = 2048;
constexpr int64_t kTokensAtOnce = 192;

}  // namespace

struct Network::Memory {
  Workspace workspace;
  Buffer features, embedded, encoded, encoder_in, encoder_out, pairs_in, pairs_out;
};

// A run of slices, and the run of their prongs.
struct Network::Range {
  int64_t first_slice, slices, first_prong, prongs;

  // To the empty range that follows.
  void advance() { *this = {first_slice + slices, 0, first_prong + prongs, 0}; }
};

// A row for each of a range's slices, and one for each of its prongs.
struct Network::Tokens {
  Tokens(Buffer& buffer, const Range& range, int64_t width) {
    const Matrix all = buffer.matrix(range.slices + range.prongs, width);
    slices = all.row_range(0, range.slices);
    prongs = all.row_range(range.slices, range.prongs);
  }

  Matrix slices, prongs;
};

Network::Network(ModelFile& file, Precision precision)
    : pixels_(file.declaration(), file.description()["network"]["pixels"]),
      prongs_alone_(file.declaration()["prong_choice"]["alone"].boolean()) {
  const Json& network = file.description()["network"];
  Loader loader(file, store_, precision, pixels_.images_per_map());
  const auto cnn = [&](const char* name) {
    Flow flow{Rows::kSites, pixels_.width()};
    Chain chain = loader.chain(network[name], flow);
    require<ModelError>(flow.rows == Rows::kMaps, name, " does not end with one row a map");
    return chain;
  };
  slice_cnn_ = cnn("slice_cnn");
  prong_cnn_ = cnn("prong_cnn");
  require<ModelError>(slice_cnn_.width() == prong_cnn_.width(), "the two CNNs differ in width");
  Flow flow{Rows::kTokens, slice_cnn_.width()};
  encoder_ = loader.chain(network["encoder"], flow);
  for (const Json& output : file.declaration()["outputs"].items()) {
    heads_.emplace_back(output, network[output["name"].string() + "_head"], flow.width, loader);
  }
}

void Network::check(const SliceBatch& batch) const {
  pixels_.check(batch.slices, "slice");
  pixels_.check(batch.prongs, "prong");
  require(static_cast<int64_t>(batch.prong_counts.size()) == batch.slices.size(), "there are ",
          batch.prong_counts.size(), " prong counts for ", batch.slices.size(), " slices");
  int64_t left = batch.prongs.size();
  for (const int64_t count : batch.prong_counts) left = count < 0 || left < 0 ? -1 : left - count;
  require(left == 0, "the prong counts do not add up to the ", batch.prongs.size(), " prong maps");
}

// One token for each map from `first` on.
void Network::embed(const Chain& cnn, const SparseMaps& maps, int64_t first, Matrix tokens,
                    Memory& memory) const {
  const int64_t last = first + tokens.rows;
  for (int64_t begin = first, end = first; begin < last; begin = end) {
    do ++end;
    while (end < last && end - begin < kSlicesAtOnce &&
           maps.offsets[end + 1] - maps.offsets[begin] <= kPixelsAtOnce);
    Workspace& workspace = memory.workspace;
    cnn.run(pixels_.compute(maps, begin, end, workspace.geometry, memory.features),
            tokens.row_range(begin - first, end - begin), workspace);
  }
}

// Attention needs each slice's tokens together, so they are interleaved on the way in, and
// parted again on the way out.
void Network::encode(const int64_t* prong_counts, const Tokens& in, const Tokens& out,
                     Memory& memory) const {
  std::vector<int64_t>& offsets = memory.workspace.geometry.slice_offsets;
  for (Range group{}; group.first_slice < in.slices.rows; group.advance()) {
    const int64_t* counts = prong_counts + group.first_slice;
    offsets.assign(1, 0);
    do offsets.push_back(offsets.back() + 1 + counts[group.slices++]);
    while (group.first_slice + group.slices < in.slices.rows &&
           offsets.back() + 1 + counts[group.slices] <= kTokensAtOnce);
    group.prongs = offsets.back() - group.slices;

    const auto for_each_part = [&](const Tokens& parted, Matrix interleaved, auto visit) {
      for (int64_t i = 0; i < group.slices; ++i) {
        visit(parted.slices.row_range(group.first_slice + i, 1),
              interleaved.row_range(offsets[i], 1));
        visit(parted.prongs.row_range(group.first_prong + offsets[i] - i, counts[i]),
              interleaved.row_range(offsets[i] + 1, counts[i]));
      }
    };
    const Matrix tokens = memory.encoder_in.matrix(offsets.back(), in.slices.columns);
    const Matrix encoded = memory.encoder_out.matrix(offsets.back(), out.slices.columns);
    for_each_part(in, tokens, [](Matrix own, Matrix shared) { copy(own, shared); });
    encoder_.run(tokens, encoded, memory.workspace);
    for_each_part(out, encoded, [](Matrix own, Matrix shared) { copy(shared, own); });
  }
}

// Each prong with a copy of its slice's token, and then each slice by itself.
void Network::encode_alone(const int64_t* prong_counts, const Tokens& in, const Tokens& out,
                           Memory& memory) const {
  const int64_t slices = in.slices.rows, prongs = in.prongs.rows;
  const Range pairs{0, prongs, 0, prongs};
  const Tokens paired(memory.pairs_in, pairs, in.slices.columns);
  const Tokens encoded(memory.pairs_out, pairs, out.slices.columns);
  for (int64_t slice = 0, prong = 0; slice < slices; ++slice) {
    for (int64_t i = 0; i < prong_counts[slice]; ++i) {
      copy(in.slices.row_range(slice, 1), paired.slices.row_range(prong++, 1));
    }
  }
  copy(in.prongs, paired.prongs);
  encode(std::vector<int64_t>(prongs, 1).data(), paired, encoded, memory);
  copy(encoded.prongs, out.prongs);
  encode(std::vector<int64_t>(slices, 0).data(), in, out, memory);
}

void Network::score(const SliceBatch& batch, const Range& range, const Results& results,
                    Memory& memory) const {
  const Tokens embedded(memory.embedded, range, slice_cnn_.width());
  embed(slice_cnn_, batch.slices, range.first_slice, embedded.slices, memory);
  embed(prong_cnn_, batch.prongs, range.first_prong, embedded.prongs, memory);
  const Tokens encoded(memory.encoded, range, width());
  const int64_t* counts = &batch.prong_counts[range.first_slice];
  prongs_alone_ ? encode_alone(counts, embedded, encoded, memory)
                : encode(counts, embedded, encoded, memory);

  const auto part = [&](Matrix all, bool per_prong) {
    return per_prong ? all.row_range(range.first_prong, range.prongs)
                     : all.row_range(range.first_slice, range.slices);
  };
  for (size_t i = 0; i < heads_.size(); ++i) {
    const bool per_prong = heads_[i].spec().per_prong;
    const auto [first, second] = results.heads[i];
    heads_[i].run(per_prong ? encoded.prongs : encoded.slices,
                  {part(first, per_prong), part(second, per_prong)}, memory.workspace);
  }
  if (results.slice_embeddings.columns > 0) {
    copy(encoded.slices, part(results.slice_embeddings, false));
    copy(encoded.prongs, part(results.prong_embeddings, true));
  }
}

void Network::run(const SliceBatch& batch, const Results& results) const {
  thread_local Memory memory;
  const int64_t slices = batch.slices.size();
  for (Range range{}; range.first_slice < slices; range.advance()) {
    range.slices = std::min(kSlicesAtOnce, slices - range.first_slice);
    const auto counts = batch.prong_counts.begin() + range.first_slice;
    range.prongs = std::accumulate(counts, counts + range.slices, int64_t{0});
    score(batch, range, results, memory);
  }
}

}  // namespace tcvn

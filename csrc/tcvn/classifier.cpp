#include "tcvn/classifier.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "engine/head.h"
#include "engine/pixel_features.h"
#include "engine/steps.h"

namespace tcvn {
namespace {

// A batch runs in groups. They are large enough that each weight serves many rows once it is
// fetched, and small enough that features stay in cache and memory does not grow with the batch.
constexpr int64_t kSlicesAtOnce = 512;
constexpr int64_t kPixelsAtOnce = 8192;
constexpr int64_t kTokensAtOnce = 192;

constexpr uintmax_t kMaxFileBytes = uintmax_t{2} << 30;

struct Memory {
  Workspace workspace;
  Buffer features, embedded, encoded, encoder_in, encoder_out;
};

// A run of slices, and the run of their prongs.
struct Range {
  int64_t first_slice, slices, first_prong, prongs;

  // To the empty range that follows.
  void advance() { *this = {first_slice + slices, 0, first_prong + prongs, 0}; }
};

// A row for each of a range's slices, and one for each of its prongs.
struct Tokens {
  Tokens(Buffer& buffer, const Range& range, int64_t width) {
    const Matrix all = buffer.matrix(range.slices + range.prongs, width);
    slices = all.row_range(0, range.slices);
    prongs = all.row_range(range.slices, range.prongs);
  }

  Matrix slices, prongs;
};

Table table(int64_t rows, size_t columns) {
  return {rows, static_cast<int64_t>(columns), std::vector<float>(rows * columns)};
}

Matrix rows_of(Table& table, int64_t first, int64_t count) {
  return {table.values.data() + first * table.columns, count, table.columns, table.columns};
}

}  // namespace

struct Classifier::Network {
  Network(ModelFile& file, Precision precision) : pixels(file.description()) {
    const Json& description = file.description();
    const Json& network = description["network"];
    Loader loader(file, store, precision, pixels.images_per_map());
    const auto cnn = [&](const char* name) {
      Flow flow{Rows::kSites, pixels.width()};
      Chain chain = loader.chain(network[name], flow);
      require<ModelError>(flow.rows == Rows::kMaps, name, " does not end with one row a map");
      return chain;
    };
    slice_cnn = cnn("slice_cnn");
    prong_cnn = cnn("prong_cnn");
    require<ModelError>(slice_cnn.width() == prong_cnn.width(), "the two CNNs differ in width");
    Flow flow{Rows::kTokens, slice_cnn.width()};
    encoder = loader.chain(network["encoder"], flow);
    event_head.emplace(description["event_classes"], network["event_head"], flow.width, loader);
    prong_head.emplace(description["prong_classes"], network["prong_head"], flow.width, loader);
  }

  void check(const SliceBatch& batch) const {
    pixels.check(batch.slices, "slice");
    pixels.check(batch.prongs, "prong");
    require(static_cast<int64_t>(batch.prong_counts.size()) == batch.slices.size(), "there are ",
            batch.prong_counts.size(), " prong counts for ", batch.slices.size(), " slices");
    int64_t left = batch.prongs.size();
    for (const int64_t count : batch.prong_counts) left = count < 0 || left < 0 ? -1 : left - count;
    require(left == 0, "the prong counts do not add up to the ", batch.prongs.size(),
            " prong maps");
  }

  // One token for each map from `first` on.
  void embed(const Chain& cnn, const SparseMaps& maps, int64_t first, Matrix tokens,
             Memory& memory) const {
    const int64_t last = first + tokens.rows;
    for (int64_t begin = first, end = first; begin < last; begin = end) {
      do ++end;
      while (end < last && end - begin < kSlicesAtOnce &&
             maps.offsets[end + 1] - maps.offsets[begin] <= kPixelsAtOnce);
      Workspace& workspace = memory.workspace;
      cnn.run(pixels.compute(maps, begin, end, workspace.geometry, memory.features),
              tokens.row_range(begin - first, end - begin), workspace);
    }
  }

  // Attention needs each slice's tokens together, so they are interleaved on the way in, and
  // parted again on the way out.
  void encode(const int64_t* prong_counts, const Tokens& in, const Tokens& out,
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
      encoder.run(tokens, encoded, memory.workspace);
      for_each_part(out, encoded, [](Matrix own, Matrix shared) { copy(shared, own); });
    }
  }

  void score(const SliceBatch& batch, const Range& range, Scores& scores, Memory& memory) const {
    const Tokens embedded(memory.embedded, range, slice_cnn.width());
    embed(slice_cnn, batch.slices, range.first_slice, embedded.slices, memory);
    embed(prong_cnn, batch.prongs, range.first_prong, embedded.prongs, memory);
    const Tokens encoded(memory.encoded, range, encoder.width());
    encode(&batch.prong_counts[range.first_slice], embedded, encoded, memory);

    const auto [slices, prongs] = encoded;
    const auto of_slices = [&](Table& t) { return rows_of(t, range.first_slice, range.slices); };
    const auto of_prongs = [&](Table& t) { return rows_of(t, range.first_prong, range.prongs); };
    event_head->run(slices, {of_slices(scores.event_fine), of_slices(scores.event)},
                    memory.workspace);
    prong_head->run(prongs, {of_prongs(scores.prongs), of_prongs(scores.prongs_coarse)},
                    memory.workspace);
    if (scores.event_embedding.columns > 0) {
      copy(slices, of_slices(scores.event_embedding));
      copy(prongs, of_prongs(scores.prong_embeddings));
    }
  }

  WeightStore store;
  PixelFeatures pixels;
  Chain slice_cnn, prong_cnn, encoder;
  std::optional<Head> event_head, prong_head;
};

Precision precision_named(const std::string& name) {
  if (name == "float32") return Precision::kFloat32;
  require(name == "int8", "unknown precision '", name, "'; expected float32 or int8");
  return Precision::kInt8;
}

Classifier::Classifier(const std::string& path, Precision precision) try {
  const uintmax_t size = std::filesystem::file_size(path);
  require<ModelError>(size <= kMaxFileBytes, "not a tcvn-reco model file: it is over 2 GiB");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), size)) {
    fail<ModelError>(std::strerror(errno));
  }
  *this = from_bytes(bytes, precision);
} catch (const std::filesystem::filesystem_error& error) {
  fail<ModelError>(path, ": ", error.code().message());
} catch (const ModelError& error) {
  fail<ModelError>(path, ": ", error.what());
}

Classifier Classifier::from_bytes(std::string_view bytes, Precision precision) {
  active_kernels();  // a bad TCVN_ISA is not the file's fault
  ModelFile file(bytes);
  try {
    return Classifier(std::make_shared<const Network>(file, precision));
  } catch (const Error& error) {
    fail<ModelError>("the file describes an invalid network: ", error.what());
  }
}

const MapShape& Classifier::map_shape() const { return network_->pixels.shape(); }
const ClassNames& Classifier::event_classes() const { return network_->event_head->names(); }
const ClassNames& Classifier::prong_classes() const { return network_->prong_head->names(); }

void Classifier::check(const SliceBatch& batch) const { network_->check(batch); }

Scores Classifier::predict(const SliceBatch& batch, bool embeddings) const {
  check(batch);
  const int64_t slices = batch.slices.size(), prongs = batch.prongs.size();
  const int64_t width = embeddings ? network_->encoder.width() : 0;
  Scores scores{table(slices, event_classes().coarse.size()),
                table(slices, event_classes().fine.size()),
                table(prongs, prong_classes().fine.size()),
                table(prongs, prong_classes().coarse.size()),
                table(slices, width),
                table(prongs, width)};

  thread_local Memory memory;
  for (Range range{}; range.first_slice < slices; range.advance()) {
    range.slices = std::min(kSlicesAtOnce, slices - range.first_slice);
    const auto counts = batch.prong_counts.begin() + range.first_slice;
    range.prongs = std::accumulate(counts, counts + range.slices, int64_t{0});
    network_->score(batch, range, scores, memory);
  }
  return scores;
}

Scores Classifier::predict(const std::vector<float>& maps, bool embeddings) const {
  const int64_t size = maps.size(), area = map_shape().pixels();
  require(size > 0 && size % area == 0, "wrong length: expected 1 + prongs maps of ", area,
          " values each, got ", size, " values");
  SliceBatch batch;
  batch.append_dense(maps.data(), size / area, map_shape());
  return predict(batch, embeddings);
}

Scores Classifier::predict(const Slice& slice, bool embeddings) const {
  SliceBatch batch;
  append_maps(slice, map_shape(), batch);
  return predict(batch, embeddings);
}

}  // namespace tcvn

#include "tcvn/classifier.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <variant>

#include "engine/network.h"

namespace tcvn {
namespace {

constexpr uintmax_t kMaxFileBytes = uintmax_t{2} << 30;
constexpr size_t kMaxOutputs = 64;

using MapRule = std::variant<NovaRule, DuneRule>;

std::optional<MapRule> read_map_rule(const Json& rule) {
  if (rule.is_null()) return std::nullopt;
  const std::string& name = rule["name"].string();
  if (name == "nova") {
    const double energy = rule["energy_per_count"].number();
    require<ModelError>(energy > 0, "energy_per_count must be positive");
    return NovaRule{energy};
  }
  require<ModelError>(name == "dune", "unknown map rule '", name, "'");
  const auto size = [](const Json& value) { return value.integer(1, INT32_MAX); };
  const auto distance = [](const Json& value) { return value.integer(INT32_MIN, INT32_MAX); };
  DuneRule dune{size(rule["wires_per_pixel"]),
                size(rule["ticks_per_pixel"]),
                {},
                distance(rule["ticks_before"])};
  for (const Json& wires : rule["wires_before"].items())
    dune.wires_before.push_back(distance(wires));
  return dune;
}

// Prongs would only confuse a model that never saw any.
ProngChoice read_prong_choice(const Json& declaration) {
  const Json &choice = declaration["prong_choice"], &saw_prongs = declaration["saw_prongs"];
  const bool shown = saw_prongs.is_null() || saw_prongs.boolean();
  return {shown ? choice["limit"].integer(0, INT32_MAX) : 0, choice["order"].string() == "energy",
          choice["blanks"].boolean()};
}

Matrix allocate(Table& table, int64_t rows, int64_t columns) {
  table = {rows, columns, std::vector<float>(rows * columns)};
  return {table.values.data(), rows, columns, columns};
}

bool is_blank(const SparseMaps& maps, int64_t map) {
  return maps.offsets[map] == maps.offsets[map + 1];
}

SparseMaps scored_maps(const SparseMaps& maps, const std::vector<Status>& status) {
  SparseMaps kept;
  for (int64_t map = 0; map < maps.size(); ++map) {
    if (status[map] != Status::kScored) continue;
    const int64_t first = maps.offsets[map], end = maps.offsets[map + 1];
    kept.pixels.insert(kept.pixels.end(), maps.pixels.begin() + first, maps.pixels.begin() + end);
    kept.values.insert(kept.values.end(), maps.values.begin() + first, maps.values.begin() + end);
    kept.close_map();
  }
  return kept;
}

// Gives a table of scored rows a row for each status.
void spread(Table& table, const std::vector<Status>& status, bool trained = true) {
  std::vector<float> values(status.size() * table.columns, kNotFilled);
  for (size_t row = 0, next = 0; trained && row < status.size(); ++row) {
    if (status[row] != Status::kScored) continue;
    std::copy_n(table[next++], table.columns, values.begin() + row * table.columns);
  }
  table = {static_cast<int64_t>(status.size()), table.columns, std::move(values)};
}

void copy_standard_tables(Scores& scores) {
  scores.event = scores.outputs.at("event");
  scores.event_fine = scores.outputs.at("event_fine");
  scores.prongs = scores.outputs.at("prong_fine");
  scores.prongs_coarse = scores.outputs.at("prong");
}

}  // namespace

struct Classifier::Model {
  Model(ModelFile& file, Precision precision)
      : network(file, precision),
        declaration(file.declaration().source()),
        map_rule(read_map_rule(file.declaration()["map_rule"])),
        prong_choice(read_prong_choice(file.declaration())) {
    std::map<std::string, int> uses;
    for (const Head& head : network.heads()) {
      for (const std::string& name : outputs.emplace_back(head.spec()).tables()) {
        require<ModelError>(++uses[name] == 1, "two outputs give '", name, "'");
      }
    }
    const auto is_standard = [](const OutputSpec& output, const char* name, bool per_prong) {
      return output.name == name && output.per_prong == per_prong && !output.is_number();
    };
    require<ModelError>(outputs.size() >= 2 && outputs.size() <= kMaxOutputs &&
                            is_standard(outputs[0], "event", false) &&
                            is_standard(outputs[1], "prong", true),
                        "expected 2-", kMaxOutputs, " outputs, starting with event and prong");
  }

  Network network;
  std::string declaration;
  std::optional<MapRule> map_rule;
  ProngChoice prong_choice;
  std::vector<OutputSpec> outputs;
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
    return Classifier(std::make_shared<const Model>(file, precision));
  } catch (const Error& error) {
    fail<ModelError>("the file describes an invalid network: ", error.what());
  }
}

const MapShape& Classifier::map_shape() const { return model_->network.map_shape(); }
const ClassNames& Classifier::event_classes() const { return outputs()[0].classes; }
const ClassNames& Classifier::prong_classes() const { return outputs()[1].classes; }
const std::vector<OutputSpec>& Classifier::outputs() const { return model_->outputs; }
const std::string& Classifier::declaration() const { return model_->declaration; }

void Classifier::check(const SliceBatch& batch) const { model_->network.check(batch); }

Scores Classifier::predict(const SliceBatch& batch, bool embeddings) const {
  check(batch);
  const Network& network = model_->network;
  const int64_t slices = batch.slices.size(), prongs = batch.prongs.size();
  const int64_t width = embeddings ? network.width() : 0;
  Scores scores;
  Network::Results results{{},
                           allocate(scores.event_embedding, slices, width),
                           allocate(scores.prong_embeddings, prongs, width)};
  for (const Head& head : network.heads()) {
    const auto names = head.spec().tables();
    const auto table = [&](int i) {
      return allocate(scores.outputs[names[i]], head.spec().per_prong ? prongs : slices,
                      head.table_widths()[i]);
    };
    results.heads.push_back({table(0), table(1)});
  }
  network.run(batch, results);
  copy_standard_tables(scores);
  scores.slice_status.assign(slices, Status::kScored);
  scores.prong_status.assign(prongs, Status::kScored);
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
  require(model_->map_rule.has_value(), "the model has no rule for making maps from hits");
  const auto& energies = slice.prong_energies;
  require(energies.empty() || static_cast<int64_t>(energies.size()) == slice.prong_count,
          "there are ", energies.size(), " energies for ", slice.prong_count, " prongs");
  SliceBatch all;
  std::visit([&](auto& rule) { append_maps(slice, map_shape(), all, rule); }, *model_->map_rule);

  std::vector<ProngSummary> prongs;
  for (int64_t i = 0; i < slice.prong_count; ++i) {
    prongs.push_back({is_blank(all.prongs, i), energies.empty() ? 0 : energies[i]});
  }
  std::vector<Status> prong_status;
  const std::vector slice_status{
      choose(is_blank(all.slices, 0), prongs, model_->prong_choice, prong_status)};
  SliceBatch chosen{
      scored_maps(all.slices, slice_status), scored_maps(all.prongs, prong_status), {}};
  chosen.prong_counts.assign(chosen.slices.size(), chosen.prongs.size());

  Scores scores = predict(chosen, embeddings);
  for (const OutputSpec& output : outputs()) {
    for (const std::string& name : output.tables()) {
      spread(scores.outputs[name], output.per_prong ? prong_status : slice_status, output.trained);
    }
  }
  spread(scores.event_embedding, slice_status);
  spread(scores.prong_embeddings, prong_status);
  copy_standard_tables(scores);
  scores.slice_status = slice_status;
  scores.prong_status = prong_status;
  return scores;
}

}  // namespace tcvn

// A model file: safetensors, with a JSON description in its metadata. See docs/model-file.md.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/json.h"

namespace tcvn {

constexpr int kModelFormatVersion = 2;

class ModelFile {
 public:
  struct Tensor {
    std::vector<int64_t> shape;
    std::vector<float> values;
  };

  // Checks the structure, version and checksum. `bytes` must outlive this object.
  explicit ModelFile(std::string_view bytes);
  ModelFile(const ModelFile&) = delete;

  const Json& description() const { return description_; }
  // In the present format, whichever the file has.
  const Json& declaration() const { return declaration_; }

  // Each tensor can be taken once, so a small file cannot describe a huge network.
  Tensor take(const Json& name);
  std::vector<float> take_vector(const Json& name, int64_t length);

 private:
  struct Entry {
    std::vector<int64_t> shape;
    std::string_view bytes;
  };

  static Entry read_entry(const Json& entry, std::string_view data);
  void verify_checksum(std::string_view description);

  std::string description_text_, declaration_text_;
  Json description_, declaration_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tcvn

#include "engine/model_file.h"

#include <array>
#include <cmath>
#include <cstring>

#include "engine/migration.h"
#include "tcvn/error.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors data is little-endian");

namespace tcvn {
namespace {

constexpr uint64_t kMaxHeaderBytes = 8 << 20;
constexpr int64_t kValueBytes = 4;
constexpr char kChecksum[] = "checksum";

template <class T>
T read(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

Json parse(std::string_view text, const char* part) try {
  return Json::parse(text);
} catch (const ModelError& error) {
  fail<ModelError>("the file's ", part, " is damaged or too large: ", error.what());
}

// zlib's CRC-32, sixteen bytes at a time.
uint32_t crc32(std::string_view bytes, uint32_t crc) {
  constexpr size_t kStep = 16;
  static const auto tables = [] {
    std::array<std::array<uint32_t, 256>, kStep> made;
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t value = byte;
      for (auto& table : made) {
        for (int bit = 0; bit < 8; ++bit) value = value >> 1 ^ (value & 1 ? 0xEDB88320 : 0);
        table[byte] = value;
      }
    }
    return made;
  }();
  crc = ~crc;
  for (; bytes.size() >= kStep; bytes.remove_prefix(kStep)) {
    const uint32_t head = read<uint32_t>(bytes.data()) ^ crc;
    crc = 0;
    for (size_t i = kStep; i-- > 0;) {
      crc ^= tables[kStep - 1 - i][static_cast<uint8_t>(i < 4 ? head >> 8 * i : bytes[i])];
    }
  }
  for (const char byte : bytes) crc = tables[0][static_cast<uint8_t>(crc ^ byte)] ^ crc >> 8;
  return ~crc;
}

}  // namespace

ModelFile::ModelFile(std::string_view bytes) {
  const uint64_t header_bytes = bytes.size() > 8 ? read<uint64_t>(bytes.data()) : 0;
  require<ModelError>(header_bytes > 0 && bytes[8] == '{',
                      "not a tcvn-reco model file: it is not in the safetensors format");
  bytes.remove_prefix(8);
  require<ModelError>(header_bytes <= bytes.size(), "the file is truncated");
  require<ModelError>(header_bytes <= kMaxHeaderBytes, "the file's header is over ",
                      kMaxHeaderBytes >> 20, " MiB");
  const Json header = parse(bytes.substr(0, header_bytes), "header");
  const Json* metadata = header.find("__metadata__");
  const Json* text = metadata && !metadata->is_null() ? metadata->find("tcvn_reco") : nullptr;
  require<ModelError>(text, "not a tcvn-reco model file: it holds some other program's tensors");

  description_text_ = text->string();
  description_ = parse(description_text_, "description");
  const int64_t version = description_["format_version"].integer(1, INT32_MAX);
  require<ModelError>(version <= kModelFormatVersion, "the file has format version ", version,
                      ", and this tcvn-reco reads up to version ", kModelFormatVersion,
                      "; upgrade tcvn-reco");
  bytes.remove_prefix(header_bytes);
  size_t claimed = 0;
  for (const Json& member : header.members()) {
    if (&member == metadata) continue;
    claimed += (entries_[member.key()] = read_entry(member, bytes)).bytes.size();
  }
  require<ModelError>(claimed == bytes.size(), "the file is damaged: its tensors take ", claimed,
                      " bytes, but it holds ", bytes.size());
  verify_checksum(description_text_);
  declaration_text_ = version == 1 ? declaration_of_version_1(description_)
                                   : std::string(description_["declaration"].source());
  declaration_ = parse(declaration_text_, "declaration");
}

ModelFile::Entry ModelFile::read_entry(const Json& entry, std::string_view data) {
  constexpr int64_t kMaxBytes = int64_t{1} << 40;
  const std::string& type = entry["dtype"].string();
  require<ModelError>(type == (entry.key() == kChecksum ? "I32" : "F32"), "tensor '", entry.key(),
                      "' has the unsupported type ", type);
  const auto& range = entry["data_offsets"].items(2);
  const int64_t begin = range[0].integer(0, kMaxBytes), end = range[1].integer(begin, kMaxBytes);
  require<ModelError>(end <= static_cast<int64_t>(data.size()), "the file is truncated");

  Entry result{{}, data.substr(begin, end - begin)};
  double size = kValueBytes;
  for (const Json& extent : entry["shape"].items()) {
    size *= result.shape.emplace_back(extent.integer(1, INT32_MAX));
  }
  require<ModelError>(size == end - begin, "the file is damaged: tensor '", entry.key(),
                      "' does not have the size of its shape");
  return result;
}

void ModelFile::verify_checksum(std::string_view description) {
  const auto stored = entries_.extract(kChecksum);
  uint32_t crc = crc32(description, 0);
  for (const auto& [name, entry] : entries_) crc = crc32(entry.bytes, crc);
  require<ModelError>(stored && read<uint32_t>(stored.mapped().bytes.data()) == crc,
                      "the file is damaged: its checksum does not match its contents");
}

ModelFile::Tensor ModelFile::take(const Json& name) {
  const auto node = entries_.extract(name.string());
  require<ModelError>(!node.empty(), "tensor '", name.string(), "' is missing, or is used twice");
  const Entry& entry = node.mapped();
  Tensor tensor{entry.shape, std::vector<float>(entry.bytes.size() / kValueBytes)};
  std::memcpy(tensor.values.data(), entry.bytes.data(), entry.bytes.size());
  int faults = 0;
  for (const float value : tensor.values) faults |= !std::isfinite(value);
  require<ModelError>(!faults, "tensor '", name.string(), "' holds NaN or infinity");
  return tensor;
}

std::vector<float> ModelFile::take_vector(const Json& name, int64_t length) {
  Tensor tensor = take(name);
  require<ModelError>(tensor.shape == std::vector{length}, "tensor '", name.string(),
                      "' should be a vector of ", length, " values");
  return std::move(tensor.values);
}

}  // namespace tcvn

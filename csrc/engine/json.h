// Reads the JSON in a model file, so that hosts need no other library. Faults throw ModelError.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tcvn {

class Json {
 public:
  static constexpr int kMaxDepth = 32;
  // A parsed value takes up to fifty times the memory of its text.
  static constexpr int kMaxValues = 500'000;

  // `text` must outlive the result.
  static Json parse(std::string_view text);

  std::string_view source() const { return source_; }
  bool is_number() const { return kind_ == Kind::kNumber; }
  bool is_string() const { return kind_ == Kind::kString; }
  bool is_object() const { return kind_ == Kind::kObject; }
  bool is_null() const { return kind_ == Kind::kNull; }
  bool boolean() const { return expect(Kind::kBoolean, "true or false").number_ != 0; }
  double number() const { return expect(Kind::kNumber, "a number").number_; }
  int64_t integer(int64_t lowest, int64_t highest) const;
  float positive() const;  // and finite, as a float
  const std::string& string() const { return expect(Kind::kString, "a string").string_; }
  const std::vector<Json>& items() const { return expect(Kind::kArray, "a list").items_; }
  const std::vector<Json>& items(size_t count) const;

  // An object's values, each of which knows its key.
  const std::vector<Json>& members() const { return expect(Kind::kObject, "an object").items_; }
  const std::string& key() const { return key_; }
  const Json* find(std::string_view key) const;
  const Json& operator[](std::string_view key) const;

 private:
  friend class JsonParser;
  enum class Kind { kNull, kBoolean, kNumber, kString, kArray, kObject };

  const Json& expect(Kind kind, const char* description) const;

  Kind kind_ = Kind::kNull;
  double number_ = 0;
  std::string_view source_;
  std::string key_, string_;
  std::vector<Json> items_;
};

}  // namespace tcvn

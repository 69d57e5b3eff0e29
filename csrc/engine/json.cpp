#include "engine/json.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <locale>
#include <sstream>

#include "tcvn/error.h"

namespace tcvn {

class JsonParser {
 public:
  explicit JsonParser(std::string_view text) : text_(text) {
    numbers_.imbue(std::locale::classic());
  }

  Json document() {
    Json root = value(0);
    skip_blanks();
    check(at_ == text_.size());
    return root;
  }

 private:
  void check(bool valid) const { require<ModelError>(valid, "invalid JSON at byte ", at_); }

  size_t end_of_run(const char* characters) const {
    return std::min(text_.find_first_not_of(characters, at_), text_.size());
  }

  void skip_blanks() { at_ = end_of_run(" \t\r\n"); }

  bool accept(std::string_view token) {
    skip_blanks();
    if (text_.substr(at_, token.size()) != token) return false;
    at_ += token.size();
    return true;
  }

  char next() {
    check(at_ < text_.size());
    return text_[at_++];
  }

  Json value(int depth) {
    require<ModelError>(depth <= Json::kMaxDepth, "JSON nested deeper than ", Json::kMaxDepth);
    require<ModelError>(++values_ <= Json::kMaxValues, "JSON with more than ", Json::kMaxValues,
                        " values");
    skip_blanks();
    const size_t start = at_;
    Json json;
    if (accept("{")) {
      json.kind_ = Json::Kind::kObject;
      list("}", [&] {
        check(accept("\""));
        std::string key = rest_of_string();
        check(accept(":"));
        json.items_.push_back(value(depth + 1));
        json.items_.back().key_ = std::move(key);
      });
    } else if (accept("[")) {
      json.kind_ = Json::Kind::kArray;
      list("]", [&] { json.items_.push_back(value(depth + 1)); });
    } else if (accept("\"")) {
      json.kind_ = Json::Kind::kString;
      json.string_ = rest_of_string();
    } else if (const bool truth = accept("true"); truth || accept("false")) {
      json.kind_ = Json::Kind::kBoolean;
      json.number_ = truth;
    } else if (!accept("null")) {
      json.kind_ = Json::Kind::kNumber;
      json.number_ = number();
    }
    json.source_ = text_.substr(start, at_ - start);
    return json;
  }

  template <class ReadItem>
  void list(std::string_view close, ReadItem read_item) {
    if (accept(close)) return;
    do read_item();
    while (accept(","));
    check(accept(close));
  }

  // Through a stream, because strtod would follow the host's locale.
  double number() {
    const size_t end = end_of_run("+-.0123456789eE");
    numbers_.clear();
    numbers_.str(std::string(text_.substr(at_, end - at_)));
    double result;
    check(numbers_ >> result && numbers_.eof());
    at_ = end;
    return result;
  }

  // Every string that the engine acts on is ASCII, so \u escapes are left as they are.
  std::string rest_of_string() {
    constexpr std::string_view kEscapes = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
    std::string result;
    for (char c = next(); c != '"'; c = next()) {
      if (c != '\\') {
        result += c;
      } else if (const char escape = next(); escape == 'u') {
        result += "\\u";
      } else {
        check(kEscapes.find(escape) != kEscapes.npos);
        result += kMeanings[kEscapes.find(escape)];
      }
    }
    return result;
  }

  std::string_view text_;
  size_t at_ = 0;
  int values_ = 0;
  std::istringstream numbers_;
};

Json Json::parse(std::string_view text) { return JsonParser(text).document(); }

const Json& Json::expect(Kind kind, const char* description) const {
  require<ModelError>(kind_ == kind, "expected ", description, " for '", key_, "'");
  return *this;
}

int64_t Json::integer(int64_t lowest, int64_t highest) const {
  const double value = number();
  require<ModelError>(value >= lowest && value <= highest && value == std::floor(value),
                      "expected an integer of ", lowest, "-", highest, " for '", key_, "', got ",
                      value);
  return static_cast<int64_t>(value);
}

float Json::positive() const {
  const double value = number();
  require<ModelError>(value >= FLT_MIN && value <= FLT_MAX, "expected a positive float for '", key_,
                      "', got ", value);
  return static_cast<float>(value);
}

const std::vector<Json>& Json::items(size_t count) const {
  require<ModelError>(items().size() == count, "expected ", count, " items in '", key_, "'");
  return items_;
}

const Json* Json::find(std::string_view key) const {
  for (const Json& member : members()) {
    if (member.key_ == key) return &member;
  }
  return nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* member = find(key);
  require<ModelError>(member, "'", key, "' is missing");
  return *member;
}

}  // namespace tcvn

#include "engine/migration.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <sstream>

namespace tcvn {
namespace {

// What `tcvn train` noted under these keys, or null. Notes may hold anything.
const Json& noted(const Json& description, std::initializer_list<std::string_view> keys) {
  static const Json kNull;
  const auto member = [](const Json& object, std::string_view key) {
    const Json* found = object.is_object() ? object.find(key) : nullptr;
    return found ? found : &kNull;
  };
  const Json* value = member(*member(description, "notes"), "training");
  for (const std::string_view key : keys) value = member(*value, key);
  return *value;
}

// Whether it has a share for exactly the coarse classes.
bool is_prior(const Json& prior, const Json& classes) {
  const auto& names = classes["coarse"].items();
  return prior.is_object() && prior.members().size() == names.size() &&
         std::all_of(names.begin(), names.end(), [&](const Json& name) {
           const Json* share = prior.find(name.string());
           return share && share->is_number() && share->number() >= 0 && share->number() <= 1;
         });
}

void write_output(std::ostream& out, const Json& description, const std::string& name,
                  const char* per) {
  const Json& classes = description[name + "_classes"];
  const Json& label = noted(description, {"data", name + "Label"});
  const Json& prior = noted(description, {"class_prior", name});
  out << R"({"name":")" << name << R"(","per":")" << per << R"(","classes":)" << classes.source()
      << R"(,"number":null,"where":null,"truth":)" << (label.is_string() ? label.source() : "null")
      << R"(,"prior":)" << (is_prior(prior, classes) ? prior.source() : "null") << "}";
}

const char* saw_prongs(const Json& description) {
  const Json& prior = noted(description, {"class_prior", "prong"});
  if (!is_prior(prior, description["prong_classes"])) return "null";
  const auto seen = [](const Json& share) { return share.number() > 0; };
  return std::any_of(prior.members().begin(), prior.members().end(), seen) ? "true" : "false";
}

std::string prong_limit(const Json& description) {
  const Json& limit = noted(description, {"data", "maxProngs"});
  const bool usable = limit.is_number() && limit.number() >= 0;
  return std::to_string(usable ? std::lround(std::min<double>(limit.number(), INT32_MAX)) : 10);
}

}  // namespace

std::string declaration_of_version_1(const Json& description) {
  // Version 1 knew only NOvA's map rule and its choice of prongs.
  const bool two_views = description["map_shape"].items(3)[0].number() == 2;
  std::ostringstream out;
  out << R"({"map_shape":)" << description["map_shape"].source() << R"(,"max_pixel":)"
      << description["max_pixel"].source() << R"(,"map_rule":)"
      << (two_views ? R"({"name":"nova","energy_per_count":0.001088705882352941})" : "null")
      << R"(,"prong_choice":{"order":"energy","blanks":false,"alone":false,"limit":)"
      << prong_limit(description) << R"(},"pixel_spread":null,"saw_prongs":)"
      << saw_prongs(description) << R"(,"outputs":[)";
  write_output(out, description, "event", "slice");
  write_output(out << ",", description, "prong", "prong");
  out << "]}";
  return out.str();
}

}  // namespace tcvn

// Finds a job's data files as `tcvn run` finds a model.
#pragma once

#include <string>

#include "canvas/Utilities/Exception.h"
#include "cetlib/filesystem.h"
#include "cetlib/search_path.h"

namespace tcvn {

// `name` if that file exists, or else the first such file along FW_SEARCH_PATH.
inline std::string find_file(const std::string& name) {
  if (cet::file_exists(name)) return name;
  const cet::search_path folders("FW_SEARCH_PATH", std::nothrow);
  if (std::string path; folders.find_file(name, path)) return path;
  throw art::Exception(art::errors::Configuration)
      << "There is no file \"" << name << "\", here or along FW_SEARCH_PATH (" << folders << ").\n";
}

}  // namespace tcvn

// A source of the example's products, under the label "example". It reads text files, found along
// FW_SEARCH_PATH, whose form is described at the top of tcvn_example_slices.txt.
#include <fstream>
#include <sstream>

#include "art/Framework/Core/InputSourceMacros.h"
#include "art/Framework/IO/Sources/Source.h"
#include "art/Framework/IO/Sources/put_product_in_principal.h"
#include "example/products.h"
#include "tcvn_art/search_path.h"

namespace example {
namespace {

const std::string kLabel = "example";
constexpr art::RunNumber_t kRun = 1;

struct Contents {
  std::vector<Cluster> clusters;
  std::vector<Track> tracks;
};

// Reads integers to the end of the line. False if it holds anything else.
bool read_rest(std::istream& words, std::vector<int32_t>& numbers) {
  while (!words.eof() && !(words >> std::ws).eof()) {
    if (!(words >> numbers.emplace_back())) return false;
  }
  return true;
}

// False if the line is not of the file's form.
bool read_line(const std::string& line, std::vector<Contents>& events) {
  std::istringstream words(line);
  std::string kind;
  if (!(words >> kind) || kind[0] == '#') return true;
  if (kind == "event") {
    events.emplace_back();
  } else if (events.empty()) {
    return false;
  } else if (auto& [clusters, tracks] = events.back(); kind == "slice") {
    return read_rest(words, clusters.emplace_back().vertex);
  } else if (kind == "hit" && !clusters.empty()) {
    Hit& hit = clusters.back().hits.emplace_back();
    if (!(words >> hit.plane >> hit.cell >> hit.view >> hit.energy)) return false;
  } else if (kind == "prong" && !clusters.empty()) {
    Track& track = tracks.emplace_back();
    track.cluster = clusters.size() - 1;
    return words >> track.energy && read_rest(words, track.hits);
  } else {
    return false;
  }
  return !(words >> kind);
}

}  // namespace

class SliceReader {
 public:
  SliceReader(const fhicl::ParameterSet&, art::ProductRegistryHelper& registry,
              const art::SourceHelper& helper)
      : helper_(helper) {
    registry.reconstitutes<std::vector<Cluster>, art::InEvent>(kLabel);
    registry.reconstitutes<std::vector<Track>, art::InEvent>(kLabel);
  }

  void readFile(const std::string& name, art::FileBlock*& block) {
    std::ifstream file(tcvn::find_file(name));
    if (!file) throw art::Exception(art::errors::FileOpenError) << "Cannot read " << name << ".\n";
    std::string line;
    for (size_t number = 1; std::getline(file, line); ++number) {
      if (!read_line(line, events_)) {
        throw art::Exception(art::errors::FileReadError)
            << "Cannot understand line " << number << " of " << name << ".\n";
      }
    }
    block = new art::FileBlock(art::FileFormatVersion(1, "Example slices"), name);
  }

  // Each file is one subrun.
  bool readNext(const art::RunPrincipal* open_run, const art::SubRunPrincipal*,
                art::RunPrincipal*& run, art::SubRunPrincipal*& subrun,
                art::EventPrincipal*& event) {
    if (next_ == events_.size()) return false;
    if (!open_run) run = helper_.makeRunPrincipal(kRun, art::Timestamp());
    if (next_ == 0) subrun = helper_.makeSubRunPrincipal(kRun, subrun_, art::Timestamp());
    auto& [clusters, tracks] = events_[next_++];
    event = helper_.makeEventPrincipal(kRun, subrun_, next_, art::Timestamp());
    put(std::move(clusters), *event);
    put(std::move(tracks), *event);
    return true;
  }

  void closeCurrentFile() {
    events_.clear();
    next_ = 0;
    ++subrun_;
  }

 private:
  template <class T>
  static void put(T product, art::EventPrincipal& event) {
    art::put_product_in_principal(std::make_unique<T>(std::move(product)), event, kLabel);
  }

  const art::SourceHelper& helper_;
  std::vector<Contents> events_;
  size_t next_ = 0;
  art::SubRunNumber_t subrun_ = 0;
};

}  // namespace example

// art's file services would look for the file here only.
template <>
struct art::Source_wantFileServices<example::SliceReader> : std::false_type {};

DEFINE_ART_INPUT_SOURCE(art::Source<example::SliceReader>)

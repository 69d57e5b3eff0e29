// Prints each stored class's version and checksum, and some of every row of a file from WriteTree.
#include "tcvn_art/products.h"

void read_tree(const char* path) {
  for (auto name : {"Origin", "NamedValues", "ScoredObject", "SliceScores", "ProngScores"}) {
    const TClass* type = TClass::GetClass((std::string("tcvn::") + name).c_str());
    printf("Class %s %d %u\n", type->GetName(), type->GetClassVersion(), type->GetCheckSum());
  }
  TFile file(path);
  TTreeReader reader("scores", &file);
  TTreeReaderValue<std::vector<tcvn::SliceScores>> slices(reader, "slices");
  TTreeReaderValue<std::vector<tcvn::ProngScores>> prongs(reader, "prongs");
  while (reader.Next()) {
    for (const auto& each : *slices) {
      printf("Slice event=0 key=%lu status=%d event.nue=%.9g\n", each.origin.key, each.status,
             each.get("event", "nue"));
    }
    for (const auto& each : *prongs) {
      printf("Prong event=0 key=%lu status=%d slice=%u position=%u prong.muon=%.9g\n",
             each.origin.key, each.status, each.slice, each.position, each.get("prong", "muon"));
    }
  }
}

// Writes the scores to the tree "scores" of tree.root with ROOT alone, through their dictionary.
#include <TFile.h>
#include <TTree.h>

#include "art/Framework/Core/EDAnalyzer.h"
#include "art/Framework/Core/ModuleMacros.h"
#include "art/Framework/Principal/Event.h"
#include "tcvn_art/products.h"

namespace {

class WriteTree : public art::EDAnalyzer {
 public:
  explicit WriteTree(const fhicl::ParameterSet& config) : EDAnalyzer(config) {
    tree_->Branch("slices", &slices_);
    tree_->Branch("prongs", &prongs_);
  }

 private:
  void analyze(const art::Event& event) override {
    slices_ = event.getProduct<decltype(slices_)>("tcvn");
    prongs_ = event.getProduct<decltype(prongs_)>("tcvn");
    tree_->Fill();
  }

  void endJob() override {
    file_.Write();
    file_.Close();
  }

  std::vector<tcvn::SliceScores> slices_;
  std::vector<tcvn::ProngScores> prongs_;
  TFile file_{"tree.root", "RECREATE"};
  TTree* tree_ = new TTree("scores", "", 99, &file_);  // which the file owns
};

}  // namespace

DEFINE_ART_MODULE(WriteTree)

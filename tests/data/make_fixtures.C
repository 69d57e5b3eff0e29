// Writes the files in this folder with ROOT itself, so that the tests meet real ROOT's bytes:
//   root -l -b -q make_fixtures.C && hadd -f vectors_twice.root vectors.root vectors.root

// Slice i has 10 i hits along a line, shared out among i % 3 prongs.
struct Slice {
  std::vector<int> plane, cell, view, assn_prong, assn_hit;
  std::vector<double> energy;
  std::vector<float> prong_energy;

  void make(int i) {
    *this = {};
    for (int hit = 0; hit < 10 * i; ++hit) {
      plane.push_back(100 + hit);
      cell.push_back(50 + hit / 2);
      view.push_back((hit + 1) % 2);
      energy.push_back(0.01 * (hit + 1));
      if (i % 3 == 0) continue;
      assn_prong.push_back(hit % (i % 3));
      assn_hit.push_back(hit);
    }
    for (int prong = 0; prong < i % 3; ++prong) prong_energy.push_back(prong + 1);
  }

  void attach(TTree& tree) {
    tree.Branch("hit_plane", &plane);
    tree.Branch("hit_cell", &cell);
    tree.Branch("hit_view", &view);
    tree.Branch("hit_energy", &energy);
    tree.Branch("prong_energy", &prong_energy);
    tree.Branch("assn_prong", &assn_prong);
    tree.Branch("assn_hit", &assn_hit);
  }
};

const int kSlices = 6;

void write_histograms() {
  TH1D pot("TotalPOT", "POT", 1, 0, 1);
  for (double protons : {1e18, 2e18}) {  // two cycles, of which the second counts
    pot.Fill(0.5, protons);
    pot.Write();
  }
  TH1F cuts("cuts", "cut flow", 2, 0, 2);
  cuts.GetXaxis()->SetBinLabel(1, "all");
  cuts.GetXaxis()->SetBinLabel(2, "vertex");
  cuts.Fill(0.5);
  cuts.Write();
  TH2F xy("xy", "", 2, 0, 2, 2, 0, 2);
  xy.Fill(0.5, 1.5, 2);
  xy.Write();
  TProfile profile("profile", "", 2, 0, 2);
  profile.Fill(0.5, 3);
  profile.Fill(0.5, 5);
  profile.Write();
}

void write_vectors() {
  TFile file("vectors.root", "RECREATE");
  write_histograms();
  TTree tree("events", "made by ROOT");
  Slice slice;
  slice.attach(tree);
  Long64_t event;
  std::string tag;
  std::vector<bool> flags;
  float covariance[2][2];
  tree.Branch("event", &event);
  tree.Branch("tag", &tag);
  tree.Branch("flags", &flags);
  tree.Branch("covariance", covariance, "covariance[2][2]/F");
  for (event = 0; event < kSlices; ++event) {
    slice.make(event);
    tag = Form("slice %lld", event);
    flags.assign(event, true);
    for (int i = 0; i < 4; ++i) covariance[i / 2][i % 2] = event + i;
    tree.Fill();
    if (event == 2) tree.FlushBaskets();
  }
  tree.Write();
  TTree spills("spillTree", "");
  double protons = 1e18;
  spills.Branch("spillpot", &protons);
  for (int i = 0; i < 3; ++i) spills.Fill();
  spills.Write();
  TNtuple cuts("thresholds", "", "low:high");
  cuts.Fill(1, 2);
  cuts.Write();
  file.mkdir("meta")->cd();
  TNamed("release", "R19").Write();
}

void write_rntuple() {
  ROOT::RDF::RSnapshotOptions options;
  options.fOutputFormat = ROOT::RDF::ESnapshotOutputFormat::kRNTuple;
  ROOT::RDataFrame("events", "vectors.root")
      .Define("nested", "std::vector<std::vector<int>>(event, {1, 2})")
      .Snapshot("events", "rntuple.root", "event|tag|nested|hit_.*|prong_.*|assn_.*", options);
}

void write_objects() {
  TFile file("objects.root", "RECREATE");
  TTree tree("slices", "");
  Slice slice;
  slice.attach(tree);
  std::vector<std::vector<double>> nested{{1, 2}, {3}};
  TLorentzVector momentum;
  tree.Branch("nested", &nested);
  tree.Branch("momentum", &momentum);
  for (int i = 0; i < kSlices; ++i) {
    slice.make(i);
    tree.Fill();
  }
  tree.Write();
  TParameter<double>("livetime", 2.5).Write();
}

void write_extras() {
  TFile file("extras.root", "RECREATE");
  TTree tree("slices", "");
  int event = 0;
  tree.Branch("event", &event);
  tree.Fill();
  tree.SetAlias("next", "event + 1");
  tree.BuildIndex("event");
  tree.GetUserInfo()->Add(new TParameter<double>("pot", 1e18));
  tree.AddFriend("events", "vectors.root");
  tree.SetWeight(0.5);
  tree.Write();
}

void make_fixtures() {
  write_vectors();
  write_rntuple();
  write_objects();
  write_extras();
}

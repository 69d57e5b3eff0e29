// More files written by ROOT itself, with what is hard to copy or to merge:
//   root -l -b -q make_odd_fixtures.C
//   hadd -f merged_by_hadd.root merge_a.root merge_b.root

#include "make_fixtures.C"

TTree* make_slices(int first, std::function<void(TTree&, int&)> attach = {}) {
  static Slice slice;
  static int event;
  auto* tree = new TTree("slices", "");
  slice.attach(*tree);
  tree->Branch("event", &event);
  if (attach) attach(*tree, event);
  for (event = first; event < first + kSlices; ++event) {
    slice.make(event - first);
    tree->Fill();
  }
  return tree;
}

// Plain branches that a rewrite must get right, and objects beside them.
void write_odd_branches() {
  TFile file("odd_branches.root", "RECREATE", "", 101);
  TDirectory* folder = file.mkdir("ana")->mkdir("deep");
  folder->cd();
  TTree tree("hits", "in a folder");
  Slice slice;
  slice.attach(tree);
  float position[3], first_weight, second_weight, energy, pairs[kSlices][2];
  UShort_t count;
  char process[400];
  tree.Branch("pos[3]", position, "pos[3]/F");
  tree.Branch("weight", &first_weight, "weight/F");
  tree.Branch("weight", &second_weight, "weight/F");
  tree.Branch("energy", &energy, "gev/F")->SetTitle("the energy, in GeV");
  tree.Branch("count", &count, "count/s");
  tree.Branch("pairs", pairs, "pairs[count][2]/F");
  tree.Branch("process", process, "process/C");
  tree.SetAlias("mev", "1000 * gev");
  tree.SetWeight(0.5);
  TTree truth("truth", "a row for each slice"), detector("detector", "C++ objects");
  TLorentzVector momentum;
  truth.Branch("energy", &energy);
  detector.Branch("momentum", &momentum);
  for (int i = 0; i < kSlices; ++i) {
    slice.make(i);
    for (int j = 0; j < 3; ++j) position[j] = 10 * i + j;
    first_weight = i, second_weight = -i, energy = i + 0.5, count = i;
    for (int j = 0; j < 2 * i; ++j) pairs[j / 2][j % 2] = j;
    strcpy(process, std::string(i % 3 * 150, 'a' + i).c_str());
    tree.Fill();
    truth.Fill();
    momentum.SetE(i);
    if (i < 4) detector.Fill();
  }
  for (TTree* each : {&tree, &truth, &detector}) each->Write();
  TEntryList chosen("chosen", "");
  chosen.Enter(4);
  chosen.Write();
  TList twice;
  TNamed item("item", "listed twice");
  twice.Add(&item);
  twice.Add(&item);
  twice.Write("twice", TObject::kSingleKey);
  TList plots;
  TH1D plot("plot", "", 1, 0, 1);
  plots.Add(&plot);
  file.cd();
  plots.Write("plots", TObject::kSingleKey);
}

// Objects after the branches in the tree's header, which refer to each other by position.
void write_odd_header() {
  TFile file("odd_header.root", "RECREATE");
  TLorentzVector momentum(1, 2, 3, 4);
  TTree* tree = make_slices(0, [&](TTree& tree, int&) {
    tree.Branch("momentum", &momentum);
    tree.BranchRef();
  });
  TTree truth("truth", "");
  truth.Branch("momentum", &momentum);
  for (int i = 0; i < kSlices; ++i) truth.Fill();
  truth.Write();
  tree->SetAlias("next", "event + 1");
  tree->SetAlias("last", "event - 1");
  tree->BuildIndex("event");
  tree->AddFriend(&truth);
  TList twice;
  TParameter<double> pot("pot", 1e18), gain("gain", 2);
  for (TObject* info : {&pot, &gain, &pot}) twice.Add(info);
  tree->GetUserInfo()->Add(&twice);
  tree->Write();
  tree->GetUserInfo()->Clear();
}

// Several clusters and cluster groups, a field added late, and a projected one.
void write_odd_rntuple() {
  auto model = ROOT::RNTupleModel::Create();
  auto plane = model->MakeField<std::vector<int>>("hit_plane");
  auto cell = model->MakeField<std::vector<int>>("hit_cell");
  auto view = model->MakeField<std::vector<int>>("hit_view");
  auto energy = model->MakeField<std::vector<double>>("hit_energy");
  auto prong_energy = model->MakeField<std::vector<float>>("prong_energy");
  auto assn_prong = model->MakeField<std::vector<int>>("assn_prong");
  auto assn_hit = model->MakeField<std::vector<int>>("assn_hit");
  model->AddProjectedField(
      std::make_unique<ROOT::RField<std::vector<int>>>("planes"),
      [](const std::string& name) { return name == "planes" ? "hit_plane" : "hit_plane._0"; });
  auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "slices", "odd_rntuple.root");
  std::shared_ptr<std::vector<float>> late;
  Slice slice;
  for (int i = 0; i < kSlices; ++i) {
    if (i == 4) {
      auto updater = writer->CreateModelUpdater();
      updater->BeginUpdate();
      late = updater->MakeField<std::vector<float>>("late");
      updater->CommitUpdate();
    }
    slice.make(i);
    *plane = slice.plane, *cell = slice.cell, *view = slice.view, *energy = slice.energy;
    *prong_energy = slice.prong_energy, *assn_prong = slice.assn_prong, *assn_hit = slice.assn_hit;
    if (late) late->push_back(i);
    writer->Fill();
    if (i == 0 || i == 2) writer->CommitCluster(i == 2);
  }
}

// The second file has weights where the first has none, except in profiles, whose errors hadd
// then gets wrong.
void write_to_merge(const char* name, int number) {
  TFile file(name, "RECREATE");
  make_slices(100 * number)->Write();
  const double weight = number == 1 ? 1 : 2.5;
  TH1F plain("plain", "", 3, 0, 3), set("set", "", 3, 0, 3), empty("empty", "", 3, 0, 3);
  TH1D buffered("TotalPOT", "", 1, 0, 1), fitted("fitted", "", 3, 0, 3);
  TH2D square("square", "", 2, 0, 2, 3, 0, 3), buffered_square(square);
  TH3S cube("cube", "", 2, 0, 2, 2, 0, 2, 3, 0, 3);
  TProfile profile("profile", "", 3, 0, 3), buffered_profile(profile);
  TProfile2D profile_2d("profile_2d", "", 2, 0, 2, 3, 0, 3);
  buffered_square.SetName("square_buffered");
  buffered_profile.SetName("profile_buffered");
  std::vector<TH1*> all{&buffered, &buffered_square, &buffered_profile};
  for (TH1* each : all) each->SetBuffer(100);
  for (double x : {-1.0, 0.5, 1.25, 1.5}) {
    plain.Fill(x, weight);
    fitted.Fill(x, weight);
    cube.Fill(x, 0.5, number);
    for (TH2D* each : {&square, &buffered_square}) each->Fill(x, number, weight);
    for (TProfile* each : {&profile, &buffered_profile}) each->Fill(x, x * number, weight + 1);
    profile_2d.Fill(x, number, x + 3);
  }
  buffered.Fill(0.5, number * 1e18);
  set.SetBinContent(number, 4);
  if (number == 2) empty.Fill(1);
  fitted.Fit("pol0", "Q");
  file.mkdir("plots")->cd();
  all.insert(all.end(), {&plain, &set, &empty, &fitted, &square, &cube, &profile, &profile_2d});
  for (TH1* each : all) each->Write();
  file.cd();
  TParameter<double>("livetime", 2.5 * number).Write();
  TParameter<Long64_t>("total_pot", (1LL << 60) + number).Write();
  TParameter<double>("mass_hypothesis", 0.1 * number).Write();
  TVectorD(2, std::vector<double>{1.0 * number, 10}.data()).Write("exposure");
  TNamed("release", Form("R%d", number)).Write();
}

void make_odd_fixtures() {
  write_odd_branches();
  write_odd_header();
  write_odd_rntuple();
  write_to_merge("merge_a.root", 1);
  write_to_merge("merge_b.root", 2);
}

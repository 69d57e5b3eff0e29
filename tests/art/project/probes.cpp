// Modules that print each call, and fail where they are told to. tests/support/probes.py has their
// twins for our framework, and describes the parameters.
#include <algorithm>
#include <csignal>
#include <iostream>
#include <stdexcept>

#include "art/Framework/Core/EDAnalyzer.h"
#include "art/Framework/Core/EDFilter.h"
#include "art/Framework/Core/EDProducer.h"
#include "art/Framework/Core/ModuleMacros.h"
#include "art/Framework/Principal/Event.h"
#include "art/Framework/Principal/Run.h"
#include "art/Framework/Principal/SubRun.h"

namespace {

using std::to_string;

// Analyzers are given constant runs and subruns, and filters' hooks return true.
template <class Base, class Result, class Run, class SubRun>
class Probe : public Base {
 public:
  explicit Probe(const fhicl::ParameterSet& config) : Base(config), config_(config) {
    call("setup");
  }

 protected:
  bool visit(const art::Event& event) {
    const std::string name = "event " + to_string(10 * event.run() + event.event());
    call(name);
    if (const auto tag = config_.get<std::string>("gets", ""); !tag.empty()) {
      event.getProduct<int>(tag);
    }
    return !lists("fails", name);
  }

 private:
  bool lists(const std::string& key, const std::string& name) const {
    const auto names = config_.get<std::vector<std::string>>(key, {});
    return std::find(names.begin(), names.end(), name) != names.end();
  }

  Result call(const std::string& name) {
    std::cout << "Call " << config_.get<std::string>("module_label") << ' ' << name << std::endl;
    if (lists("interrupts", name)) std::raise(SIGINT);
    if (lists("throws", name) && name == "setup") throw std::runtime_error("as asked");
    if (lists("throws", name)) throw cet::exception("ProbeError") << "as asked\n";
    return Result(true);
  }

  static std::string id(const art::SubRun& s) {
    return to_string(s.run()) + ':' + to_string(s.subRun());
  }

  void beginJob() override { call("begin_job"); }
  Result beginRun(Run& run) override { return call("begin_run " + to_string(run.run())); }
  Result beginSubRun(SubRun& subrun) override { return call("begin_subrun " + id(subrun)); }
  Result endSubRun(SubRun& subrun) override { return call("end_subrun " + id(subrun)); }
  Result endRun(Run& run) override { return call("end_run " + to_string(run.run())); }
  void endJob() override { call("end_job"); }

  const fhicl::ParameterSet config_;
};

struct ProbeProducer : Probe<art::EDProducer, void, art::Run, art::SubRun> {
  explicit ProbeProducer(const fhicl::ParameterSet& config)
      : Probe(config), puts(config.get("puts", true)) {
    produces<int>();
  }

  void produce(art::Event& event) override {
    visit(event);
    if (puts) event.put(std::make_unique<int>());
  }

  const bool puts;
};

struct ProbeFilter : Probe<art::EDFilter, bool, art::Run, art::SubRun> {
  using Probe::Probe;
  bool filter(art::Event& event) override { return visit(event); }
};

struct ProbeAnalyzer : Probe<art::EDAnalyzer, void, const art::Run, const art::SubRun> {
  using Probe::Probe;
  void analyze(const art::Event& event) override { visit(event); }
};

}  // namespace

DEFINE_ART_MODULE(PROBE)

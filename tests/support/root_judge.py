"""Runs under ROOT's own Python: does what is asked on stdin, and reports what ROOT sees.

The requests are a JSON list, and so are the answers, in the file that the argument names.
Each request is `["describe", FILE]`, `["hadd", OUTPUT, INPUT...]` or `["update", FILE]`.
Each answer has the `errors` that ROOT reported on the way.
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import ROOT

ROOT.gROOT.SetBatch()
ROOT.gSystem.ResetSignals()  # its stack trace takes a minute
ROOT.TH1.AddDirectory(False)
ROOT.gSystem.Load("libTreePlayer")
ROOT.gInterpreter.Declare("""
#include "Bytes.h"
std::vector<std::string> errors;
void collect_errors() {
  SetErrorHandler([](int level, bool, const char* where, const char* what) {
    if (level >= kError) errors.push_back(std::string(where) + ": " + what);
  });
}
// Each entry's numbers or text, and a form feed.
std::string values_of(TTree* tree, TLeaf* leaf, bool by_formula) {
  std::string text;
  std::unique_ptr<TTreeFormula> formula;
  if (by_formula) formula.reset(new TTreeFormula("", leaf->GetName(), tree));
  for (Long64_t entry = 0; entry < tree->GetEntries(); ++entry, text += '\\f') {
    tree->LoadTree(entry);
    if (leaf->GetLeafCount()) leaf->GetLeafCount()->GetBranch()->GetEntry(entry);
    if (leaf->GetBranch()->GetEntry(entry) < 0) text += "unreadable";
    const int size = formula ? formula->GetNdata() : leaf->GetLen();
    if (formula && formula->IsString()) text += formula->EvalStringInstance();
    else if (leaf->InheritsFrom("TLeafC")) text += static_cast<TLeafC*>(leaf)->GetValueString();
    else for (int i = 0; i < size; ++i)
      text += Form("%.17g ", formula ? formula->EvalInstance(i) : leaf->GetValue(i));
  }
  for (char& c : text) c = c < 0 ? 'A' - c % 26 : c;  // Python wants UTF-8
  return text;
}
// ROOT can crash on a damaged basket, which one of the public files has.
bool is_intact(TBranch* branch) {
  for (int i = 0; i < branch->GetWriteBasket(); ++i) {
    UInt_t size = 0;
    branch->GetFile()->ReadBuffer(reinterpret_cast<char*>(&size), branch->GetBasketSeek(i), 4);
    if (branch->GetBasketSeek(i) && net2host(size) != branch->GetBasketBytes()[i]) return false;
  }
  return true;
}
size_t baskets_of(TBranch* branch) {
  std::string bytes;
  for (int i = 0; i < branch->GetWriteBasket(); ++i)
    if (auto* basket = branch->GetBasket(i))
      bytes.append(basket->GetBufferRef()->Buffer() + basket->GetKeylen(), basket->GetObjlen());
  return std::hash<std::string>()(bytes);
}
""")
ROOT.collect_errors()
SIMPLE = {"string", *(f"vector<{t}>" for t in ("int", "float", "double", "bool", "unsigned int"))}
SIMPLE.add("vector<vector<double> >")
COUNTED = ("tcvn_numuid", "tcvn_prong_muonid", "again_numuid", "again_prong_muonid")


def describe_folder(folder, path, prefix=""):
    found = {}
    for key in folder.GetListOfKeys():
        name, class_name = prefix + key.GetName(), key.GetClassName()
        newest = folder.GetKey(key.GetName()).GetCycle() == key.GetCycle()
        item = {"class": class_name, "title": key.GetTitle()}
        found[name if newest else f"{name};{key.GetCycle()}"] = item
        known = ROOT.TClass.GetClass(class_name)
        if class_name.startswith("TDirectory"):
            item["class"] = "TDirectory"
            found |= describe_folder(key.ReadObj(), path, f"{name}/")
        elif class_name == "ROOT::RNTuple":
            item |= describe_ntuple(key.ReadObject["ROOT::RNTuple"](), name, path)
        elif known and known.InheritsFrom("TTree"):
            item |= describe_tree(key.ReadObj())
        elif known and known.HasDictionary() and known.IsTObject() and key.GetObjlen() < 100_000:
            item |= describe_object(key.ReadObj())
    return found


def describe_object(thing):
    if thing.InheritsFrom("TH1"):
        cells, statistics = range(thing.GetNcells()), ROOT.std.vector["double"](13)
        contents = [thing.GetBinContent(cell) for cell in cells]
        thing.GetStats(statistics.data())
        return {
            "contents": contents,
            "errors": [thing.GetBinError(cell) for cell in cells],
            "statistics": [thing.GetEntries(), *statistics],
            "labels": [thing.GetXaxis().GetBinLabel(i + 1) for i in range(thing.GetNbinsX())],
            "functions": [function.GetName() for function in thing.GetListOfFunctions()],
        }
    if thing.ClassName().startswith("TParameter"):
        return {"value": thing.GetVal()}
    if thing.ClassName().startswith("TVectorT"):
        return {"value": list(thing)}
    if thing.ClassName().startswith(("Roo", "TProcessID")):
        return {}
    return {"json": hashlib.sha1(ROOT.TBufferJSON.ConvertToJSON(thing).Data().encode()).hexdigest()}


def describe_tree(tree):
    leaves = []
    for leaf in tree.GetListOfLeaves():
        branch = leaf.GetBranch()
        plain, simple = branch.ClassName() == "TBranch", branch.GetClassName() in SIMPLE
        intact = ROOT.is_intact(branch)
        readable = intact and (plain or (simple and branch.GetMother() == branch))
        values = ROOT.values_of(tree, leaf, not plain) if readable else None
        leaves.append(
            {
                "branch": branch.GetName(),
                "title": branch.GetTitle(),
                "leaf": leaf.GetTitle(),
                "type": leaf.GetTypeName(),
                "baskets": intact and ROOT.baskets_of(branch),
                "values": None if values is None else str(values).split("\f")[:-1],
            }
        )
    lists = tree.GetListOfAliases(), tree.GetListOfFriends(), tree.GetUserInfo()
    extras = [[[x.GetName(), x.GetTitle(), x.ClassName()] for x in each or ()] for each in lists]
    index = tree.GetTreeIndex()
    return {
        "entries": tree.GetEntries(),
        "leaves": leaves,
        "extras": [*extras, tree.GetWeight(), index.GetN() if index else None],
        "drawn": {name: drawn(tree, name) for name in COUNTED if tree.GetBranch(name)},
        "summed": summed(ROOT.RDataFrame(tree)) if tree.GetBranch(COUNTED[0]) else {},
    }


def describe_ntuple(anchor, name, path):
    reader = ROOT.RNTupleReader.Open(anchor)
    descriptor = reader.GetDescriptor()
    fields = [[f.GetFieldName(), f.GetTypeName()] for f in descriptor.GetTopLevelFields()]
    scored = any(field == COUNTED[0] for field, _ in fields)
    try:
        rows = [row_of(reader, entry) for entry in range(min(reader.GetNEntries(), 30))]
    except Exception:  # no dictionary for one of its classes
        rows = []
    return {
        "entries": reader.GetNEntries(),
        "fields": fields,
        "rows": rows,
        "summed": summed(ROOT.RDataFrame(name, path)) if scored else {},
    }


def row_of(reader, entry):
    """Each field as ROOT prints it."""
    text = ROOT.std.ostringstream()
    reader.Show(entry, text)
    parts = re.split(r',?\n  "([^"]*)": ', str(text.str()).removesuffix("\n}\n"))
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def drawn(tree, name):
    rows, values = tree.Draw(name, "", "goff"), tree.GetV1()
    return sum(values[row] for row in range(rows))


def summed(frame):
    """With the types spelt out, since compiling them for each file would take most of the time."""
    names = [name for name in COUNTED if frame.HasColumn(name)]
    kinds = {
        name: "ROOT::RVecF" if "Vec" in frame.GetColumnType(name) else "float" for name in names
    }
    taken = {name: frame.Take[kind](name) for name, kind in kinds.items()}
    rows = {name: result.GetValue() for name, result in taken.items()}
    return {n: sum(map(sum, rows[n])) if "Vec" in kinds[n] else sum(rows[n]) for n in names}


def describe(path):
    with ROOT.TFile.Open(path) as file:
        return {"objects": describe_folder(file, path), "recovered": file.TestBit(file.kRecovered)}


def hadd(output, *inputs):
    merger = ROOT.TFileMerger(False, False)
    merger.SetPrintLevel(0)
    merger.OutputFile(output, "RECREATE")
    for path in inputs:
        merger.AddFile(path, False)
    return {"merged": merger.Merge()}


def update(path):
    with ROOT.TFile.Open(path, "UPDATE") as file:
        file.WriteObject(ROOT.TNamed("added", "by ROOT"), "added")
    return {}


answers = []
for action, *arguments in json.load(sys.stdin):
    print(action, *arguments, flush=True)  # shown if ROOT crashes
    ROOT.errors.clear()
    answers.append(globals()[action](*arguments) | {"errors": list(map(str, ROOT.errors))})
Path(sys.argv[1]).write_text(json.dumps(answers))

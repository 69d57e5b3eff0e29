// tcvn_reco._core. Its interface is described in _core.pyi.
#include "cpu/kernels.h"
#include "engine/migration.h"
#include "python/arrays.h"

namespace py = pybind11;

namespace {

void raise(const char* type, const std::string& message) {
  // A damaged file can put any bytes in the message.
  py::set_error(py::module_::import("tcvn_reco.errors").attr(type),
                py::bytes(message).attr("decode")("utf-8", "replace"));
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const tcvn::InputError& error) {
      raise("InputError", error.what());
    } catch (const tcvn::ModelError& error) {
      raise("ModelError", error.what());
    }
  });
  module.attr("COMPILER") = __VERSION__;
  module.def("instruction_sets", tcvn::instruction_sets);
  module.def("instruction_set", [] { return tcvn::active_kernels().name; });
  module.def("use_instruction_set", tcvn::use_instruction_set);
  module.def("declaration_of_version_1", [](const std::string& description) {
    return tcvn::declaration_of_version_1(tcvn::Json::parse(description));
  });
  tcvn::python::bind_sparse(module);
  tcvn::python::bind_attention(module);
  tcvn::python::bind_memory(module);
  tcvn::python::bind_engine(module);
}

#include "slim.h"

#include "convert.h"
#include "gil.h"
#include "ops/core/registry.h"
#include "slim/config.h"
#include "slim/features.h"
#include "slim/selected_files.h"
#include "slim/survey.h"

namespace lissom::python {
namespace {

using slim::Requirements;
using slim::Selection;

nb::list to_list(const Names& names) {
  nb::list list;
  for (const std::string& name : names) list.append(to_str(name));
  return list;
}

void add_model(Requirements& requirements, nb::handle path) {
  const std::string bytes = to_bytes(path);
  const GilReleased unlocked;
  requirements.add(slim::survey(bytes, requirements.requested.contains("custom-operators")));
}

void add_config(Requirements& requirements, const nb::bytes& content, nb::handle source) {
  requirements.add(slim::read_config({content.c_str(), content.size()}, to_bytes(source)));
}

nb::list required_operators(const Requirements& requirements) {
  Names names;
  for (const auto& [name, use] : requirements.operators) names.insert(qualified_name(name.domain, name.name));
  return to_list(names);
}

nb::dict selected_files(const Selection& selection, nb::handle command) {
  nb::dict files;
  for (const auto& [name, text] : slim::selected_files(selection, to_bytes(command)))
    files[to_str(name)] = to_str(text);
  return files;
}

nb::list feature_names() {
  Names names;
  for (const slim::Feature& feature : slim::all_features()) names.emplace(feature.name);
  return to_list(names);
}

nb::list uses_during(const nb::callable& work) {
  Names uses;
  {
    const Recording recording(uses);
    work();
  }
  return to_list(uses);
}

}  // namespace

void define_slim(nb::module_& module) {
  nb::class_<Selection>(module, "Selection")
      .def("operators", [](const Selection& selection) { return to_list(selection.operators); })
      .def("features", [](const Selection& selection) { return to_list(selection.features); })
      .def("files", selected_files);
  nb::class_<Requirements>(module, "Requirements")
      .def(nb::init<>())
      .def("request",
           [](Requirements& requirements, nb::handle name) { requirements.request(to_bytes(name)); })
      .def("add_model", add_model)
      .def("add_config", add_config)
      .def("operators", required_operators)
      .def("config",
           [](const Requirements& requirements) { return to_str(slim::write_config(requirements)); })
      .def("select", slim::select);
  module.def("features", feature_names);
  module.def("uses_during", uses_during);
}

}  // namespace lissom::python

#include "packages.h"

#include <optional>
#include <string>

#include "../convert.h"
#include "../descriptions.h"
#include "../gil.h"
#include "ort/core/compiled/selection.h"

namespace lissom::python {
namespace {

using namespace nb::literals;

nb::dict texts_as_dict(const NamedTexts& pairs) {
  nb::dict dict;
  for (const auto& [key, value] : pairs) dict[to_str(key)] = to_str(value);
  return dict;
}

nb::bytes path_as_bytes(const std::string& path) { return nb::bytes(path.data(), path.size()); }

/// The fields of Python's Request.
nb::tuple describe_request(const ProviderRequest& request) {
  const auto handle = [](const OrtEpDevice* device) { return nb::capsule(device, "OrtEpDevice"); };
  return nb::make_tuple(to_str(request.name), texts_as_dict(request.options),
                        list_of(request.devices, handle));
}

/// (entries, requests, threads, whether it optimises)
nb::tuple describe_settings(const ort::Selection& selection, const OrtSessionOptions* given) {
  const OrtSessionOptions options = selection.session_options(given);
  return nb::make_tuple(texts_as_dict(options.config.listed()), list_of(options.providers, describe_request),
                        options.engine.threads, options.engine.rewrite);
}

}  // namespace

void define_packages(nb::module_& module) {
  using ort::Package;
  using ort::PreferredProvider;
  using ort::Selection;
  const auto name_of_item = [](const auto& item) { return to_str(item.name); };

  nb::class_<Package>(module, "Package")
      .def("__init__", [](Package* memory, nb::handle root) { new (memory) Package(to_bytes(root)); })
      .def_ro("schema_version", &Package::schema_version)
      .def("components", [=](const Package& self) { return list_of(self.components, name_of_item); })
      .def("variants",
           [=](const Package& self, nb::handle component) {
             return list_of(self.component(to_bytes(component)).variants, name_of_item);
           })
      .def("provider",
           [](const Package& self, nb::handle component, nb::handle variant) {
             const ort::PackageComponent& found = self.component(to_bytes(component));
             const std::optional<std::string> provider = found.variant(to_bytes(variant)).provider;
             return provider ? nb::object(to_str(*provider)) : nb::none();
           })
      .def("resolve", [](const Package& self, nb::handle reference, nb::handle folder, bool must_exist) {
        return path_as_bytes(self.resolve(to_bytes(reference), to_bytes(folder), must_exist));
      });

  nb::class_<PreferredProvider>(module, "PreferredProvider")
      .def("__init__", [](PreferredProvider* memory, const OrtSessionOptions& options) {
        new (memory) PreferredProvider(without_gil([&] { return ort::preferred_provider(options); }));
      });

  nb::class_<Selection>(module, "SelectedVariant")
      .def(
          "__init__",
          [](Selection* memory, const Package& package, nb::handle name, const PreferredProvider& preferred) {
            const ort::PackageComponent component = package.component(to_bytes(name));
            new (memory) Selection(without_gil([&] { return Selection(component, preferred); }));
          })
      .def("name", [](const Selection& self) { return to_str(self.variant.name); })
      .def("folder", [](const Selection& self) { return path_as_bytes(self.variant.folder); })
      .def("model_path", [](const Selection& self) { return path_as_bytes(self.model_path()); })
      .def("settings", describe_settings, "given"_a.none());
}

}  // namespace lissom::python

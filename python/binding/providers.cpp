#include "providers.h"

#include "base/os/cpu.h"
#include "base/types/element_traits.h"
#include "convert.h"
#include "descriptions.h"
#include "gil.h"
#include "lissom/providers.h"
#include "ort/c_api/hosting.h"
#include "values/memory.h"

namespace lissom::python {
namespace {

nb::dict to_dict(const NamedTexts& pairs) {
  nb::dict dict;
  for (const auto& [key, value] : pairs) dict[to_str(key)] = to_str(value);
  return dict;
}

nb::dict to_dict(const OrtKeyValuePairs& pairs) { return to_dict(pairs.listed()); }

/// (type, vendor's number, vendor, device's number, metadata, description, handle)
nb::tuple describe_hardware(const OrtHardwareDevice* device) {
  return nb::make_tuple(static_cast<int>(device->type), device->vendor_id, to_str(device->vendor),
                        device->device_id, to_dict(device->metadata), to_str(ort::describe(*device)),
                        nb::capsule(device, "OrtHardwareDevice"));
}

/// (reasons, notes, error code)
nb::tuple describe_objection(nb::handle provider, const nb::capsule& handle) {
  const OrtApi& api = c_api();
  const auto* hardware = static_cast<const OrtHardwareDevice*>(handle.data("OrtHardwareDevice"));
  OrtDeviceEpIncompatibilityDetails* details = nullptr;
  ort::throw_status(without_gil([&, name = to_bytes(provider)] {
    return api.GetHardwareDeviceEpIncompatibilityDetails(&ort::environment(), name.c_str(), hardware,
                                                         &details);
  }));
  const std::shared_ptr<void> owner(details, api.ReleaseDeviceEpIncompatibilityDetails);
  uint32_t reasons = 0;
  const char* notes = nullptr;
  int32_t code = 0;
  ort::throw_status(api.DeviceEpIncompatibilityDetails_GetReasonsBitmask(details, &reasons));
  ort::throw_status(api.DeviceEpIncompatibilityDetails_GetNotes(details, &notes));
  ort::throw_status(api.DeviceEpIncompatibilityDetails_GetErrorCode(details, &code));
  return nb::make_tuple(reasons, to_str(notes ? notes : ""), code);
}

nb::tuple describe_status(const ProviderStatus& status) {
  return nb::make_tuple(to_str(status.name), to_str(status.package), to_str(status.library),
                        to_str(status.version), to_str(status.problem),
                        list_of(status.devices, describe_device));
}

nb::tuple describe_node(const Placement::Node& node) {
  return nb::make_tuple(to_str(node.name), to_str(node.domain), to_str(node.op), to_str(node.reason));
}

Shape to_shape(nb::handle sizes) {
  Shape shape;
  for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
  return shape;
}

void define_memory(nb::module_& module) {
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def_prop_ro("provider",
                   [](const DeviceTensor& self) { return to_str(self.value.device()->provider()); })
      .def_prop_ro("element_type",
                   [](const DeviceTensor& self) { return static_cast<int>(self.value.any_tensor().type()); })
      .def_prop_ro("shape",
                   [](const DeviceTensor& self) {
                     return list_of(self.value.any_tensor().shape(), [](int64_t size) { return size; });
                   })
      .def_prop_ro("address",
                   [](const DeviceTensor& self) {
                     return reinterpret_cast<uintptr_t>(self.value.any_tensor().data());
                   })
      .def("numpy",
           [](const DeviceTensor& self) {
             return to_object(without_gil([&] { return to_host(self.value); }));
           })
      .def("assign", [](const DeviceTensor& self, nb::handle object) {
        std::vector<nb::object> borrowed;
        const Value source = to_value(object, {}, borrowed);
        without_gil([&] { copy_tensor(source, self.value); });
      });

  nb::class_<Memory>(module, "Memory")
      .def("__init__",
           [](Memory* memory, nb::handle fields) {
             const ProviderRequest request = to_request(fields);
             new (memory) Memory{without_gil([&] { return provider_memory(request); })};
           })
      .def("allocate",
           [](const Memory& self, int number, nb::handle sizes) {
             const Shape shape = to_shape(sizes);
             return DeviceTensor{
                 without_gil([&] { return self.device->allocate(element_type_from(number), shape); })};
           })
      .def("wrap", [](const Memory& self, int number, nb::handle sizes, uintptr_t address) {
        const auto* data = reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
        return DeviceTensor{
            Value::on_device(Tensor::view(element_type_from(number), to_shape(sizes), data), self.device)};
      });
}

}  // namespace

const OrtApi& c_api() { return *ort::api_base.GetApi(ORT_API_VERSION); }

nb::tuple describe_device(const OrtEpDevice* device) {
  const bool is_cpu = device == &ort::cpu_device();
  return nb::make_tuple(to_str(device->name), to_str(device->vendor), to_dict(device->metadata),
                        to_dict(device->options), describe_hardware(device->hardware),
                        describe_memory(is_cpu ? nullptr : device->memory),
                        describe_memory(device->pinned_memory), nb::capsule(device, "OrtEpDevice"));
}

const OrtEpDevice* to_ep_device(nb::handle handle) {
  return static_cast<const OrtEpDevice*>(nb::cast<nb::capsule>(handle).data("OrtEpDevice"));
}

ProviderRequest to_request(nb::handle fields) {
  ProviderRequest request = {to_bytes(fields[0]), to_texts(fields[1])};
  for (const nb::handle handle : fields[2]) request.devices.push_back(to_ep_device(handle));
  return request;
}

nb::dict describe_placement(const Placement& placement) {
  nb::dict fields, providers;
  for (const auto& [name, options] : placement.providers) providers[to_str(name)] = to_dict(options);
  fields["providers"] = providers;
  fields["parts"] = list_of(placement.parts, [](const Placement::Part& part) {
    return nb::make_tuple(to_str(part.provider), part.compiled, list_of(part.nodes, describe_node),
                          part.bytes_in, part.bytes_out, part.seconds);
  });
  fields["cpu_nodes"] = list_of(placement.cpu_nodes, describe_node);
  fields["transfers"] = list_of(placement.transfers, [](const Placement::Transfer& transfer) {
    return nb::make_tuple(to_str(transfer.value), to_str(transfer.provider), transfer.to_device,
                          transfer.bytes, transfer.seconds);
  });
  return fields;
}

void define_providers(nb::module_& module) {
  define_memory(module);

  module.def("register_provider_library", [](nb::handle name, nb::handle path) {
    without_gil([texts = std::pair(to_bytes(name), to_bytes(path))] {
      register_provider_library(texts.first, texts.second);
    });
  });
  module.def("unregister_provider_library", [](nb::handle name) {
    without_gil([text = to_bytes(name)] { unregister_provider_library(text); });
  });
  module.def("announce_provider", [](nb::handle name, nb::handle path, nb::handle problem) {
    announce_provider(to_bytes(name), to_bytes(path), to_bytes(problem));
  });
  module.def("canonical_provider_name",
             [](nb::handle name) { return to_str(canonical_provider_name(to_bytes(name))); });
  module.def("survey_providers", [](bool loads) {
    return list_of(without_gil([&] { return survey_providers(loads); }), describe_status);
  });
  module.def("hardware_devices", [] { return list_of(ort::hardware_devices(), describe_hardware); });
  module.def("objection_to", describe_objection);
  module.def("cpu_device", [] { return describe_device(&ort::cpu_device()); });
  module.def("instruction_sets", [] {
    nb::list names;
    for (const CpuTarget& target : available_targets()) names.append(to_str(target.name));
    return names;
  });
}

}  // namespace lissom::python

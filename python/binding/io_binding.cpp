#include "io_binding.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "convert.h"
#include "descriptions.h"
#include "gil.h"
#include "ort/core/io_binding.h"
#include "providers.h"
#include "session.h"

namespace lissom::python {
namespace {

using namespace nb::literals;
using ort::IoBinding;

/// An input is anything that to_value() takes, and an output is an OrtValue that holds a tensor.
struct BoundObject final : ort::BoundValue {
  explicit BoundObject(nb::handle given) : object(nb::borrow(given)) {}

  Value read(const ValueInfo& input) const override {
    std::vector<nb::object> borrowed;
    const Value value = read_input(input, object, borrowed);
    const bool lasts = std::ranges::all_of(borrowed, [&](nb::handle array) { return array.is(object); });
    return lasts ? value : value.clone();
  }

  Value upload(const Value& value, const Device& device) const override {
    return without_gil([&] { return to_device(value, device); });
  }

  Value buffer() const override {
    const nb::object content = object.attr("_ort_content");
    if (nb::isinstance<DeviceTensor>(content)) return nb::cast<const DeviceTensor&>(content).value;
    return is_packed(content) ? Value() : to_buffer(content);
  }

  void receive(const Value& result, const ValueInfo& /*output*/) override {
    const nb::object content = object.attr("_ort_content");
    if (is_packed(content)) content.attr("receive")(to_object(result));
  }

  /// Of the class that holds several elements a byte. Arrays are asked first, since they are the rule.
  static bool is_packed(nb::handle content) {
    return !PyObject_CheckBuffer(content.ptr()) && nb::hasattr(content, "receive");
  }

  nb::object object;
};

/// (name, the bound object or None, what the last run allocated or None)
nb::tuple describe_entry(const std::shared_ptr<IoBinding::Entry>& entry) {
  const auto* given = static_cast<const BoundObject*>(entry->given.get());
  return nb::make_tuple(to_str(entry->name), given ? given->object : nb::none(), to_object(entry->result));
}

}  // namespace

void define_io_binding(nb::module_& module) {
  nb::class_<IoBinding>(module, "IoBinding")
      .def(nb::init<>())
      .def(
          "bind_input",
          [](IoBinding& self, nb::handle session, nb::handle name, nb::handle value) {
            self.bind_input(session_in(session).engine, to_bytes(name), std::make_unique<BoundObject>(value));
          },
          "session"_a, "name"_a, "value"_a.none())
      .def("bind_output",
           [](IoBinding& self, nb::handle name, nb::handle value) {
             self.bind_output(to_bytes(name), std::make_unique<BoundObject>(value));
           })
      .def(
          "bind_output_to",
          [](IoBinding& self, nb::handle name, const Memory* memory) {
            self.bind_output(to_bytes(name), nullptr, memory ? memory->device : nullptr);
          },
          "name"_a, "memory"_a.none())
      .def("clear_inputs", &IoBinding::clear_inputs)
      .def("clear_outputs", &IoBinding::clear_outputs)
      .def("inputs", [](const IoBinding& self) { return list_of(self.inputs(), describe_entry); })
      .def("outputs", [](const IoBinding& self) { return list_of(self.outputs(), describe_entry); })
      .def(
          "run",
          [](const IoBinding& self, nb::handle session, const OrtRunOptions* options) {
            self.run(session_in(session).engine, options,
                     [](ort::RunCall& call) { execute_without_gil(call); });
          },
          "session"_a, "options"_a.none());
}

}  // namespace lissom::python

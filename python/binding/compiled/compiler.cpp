#include "compiler.h"

#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "../convert.h"
#include "../gil.h"
#include "../providers.h"
#include "ort/c_api/memory.h"
#include "ort/core/compiled/compatibility.h"
#include "ort/core/compiled/compilation.h"

namespace lissom::python {
namespace {

using namespace nb::literals;
using ort::Compilation;

/// Calls Python from the engine. What it raises becomes ONNX Runtime's Fail.
template <class Work>
auto in_python(const Work& work) {
  const nb::gil_scoped_acquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    throw Error(ErrorCode::fail, to_bytes(nb::repr(error.value())));
  }
}

std::span<const std::byte> bytes_in(const nb::bytes& bytes) {
  return std::as_bytes(std::span(bytes.c_str(), bytes.size()));
}

/// `state` is a function from a name to a bytearray.
OrtStatus* read_context(void* state, const char* name, OrtAllocator* allocator, void** buffer,
                        size_t* size) noexcept {
  try {
    in_python([&] {
      const auto content = nb::cast<nb::bytearray>((*static_cast<nb::object*>(state))(to_str(name)));
      *size = content.size();
      *buffer = ort::allocate_bytes(allocator, *size);
      if (*size > 0) std::memcpy(*buffer, content.data(), *size);
    });
    return nullptr;
  } catch (...) {
    return ort::status_of_exception("the read function");
  }
}

/// `state` is a function of a name and a memoryview, which it must release.
OrtStatus* write_context(void* state, const char* name, const void* buffer, size_t size) noexcept {
  try {
    in_python([&] {
      char* start = const_cast<char*>(buffer ? static_cast<const char*>(buffer) : "");
      const auto view = nb::steal(PyMemoryView_FromMemory(start, static_cast<Py_ssize_t>(size), PyBUF_READ));
      (*static_cast<nb::object*>(state))(to_str(name), view);
    });
    return nullptr;
  } catch (...) {
    return ort::status_of_exception("the write function");
  }
}

/// `place` takes a name, an array and the fields of a range or None, and returns such fields or None.
void place_initializers(Compilation& compilation, nb::handle place) {
  compilation.place_initializers([kept = shared_object(place)](std::string_view name,
                                                               const Constant& constant) {
    return in_python([&]() -> std::optional<ExternalRange> {
      const ExternalRange* source = constant.external.get();
      const nb::object chosen = (*kept)(
          to_str(name), to_object(constant.tensor.clone()),
          source ? nb::object(nb::make_tuple(to_str(source->location), source->offset, source->length))
                 : nb::none());
      if (chosen.is_none()) return std::nullopt;
      return ExternalRange{to_bytes(chosen[0]), nb::cast<uint64_t>(chosen[1]), nb::cast<uint64_t>(chosen[2])};
    });
  });
}

void compile_to_file(Compilation compilation, nb::handle path) {
  if (!path.is_none()) compilation.write_file(to_bytes(path));
  without_gil([&] { compilation.compile(); });
}

/// The writer gives a piece for each field, so small ones are gathered.
void compile_to_stream(Compilation compilation, nb::handle write) {
  constexpr size_t chunk_size = 1 << 20;
  std::string chunk;
  const auto flush = [&] {
    if (!chunk.empty()) in_python([&] { write(nb::bytes(chunk.data(), chunk.size())); });
    chunk.clear();
  };
  compilation.write_to([&](std::string_view piece, uint64_t /*total_size*/) {
    chunk += piece;
    if (chunk.size() >= chunk_size) flush();
  });
  without_gil([&] { compilation.compile(); });
  flush();
}

}  // namespace

void define_compiler(nb::module_& module) {
  using Self = Compilation;
  nb::class_<Self>(module, "Compilation")
      .def(nb::init<const OrtSessionOptions&>())
      .def_rw("flags", &Self::flags)
      .def("set_optimization_level",
           [](Self& self, int level) { self.session.set_optimization_level(level); })
      .def("read_file", [](Self& self, nb::handle path) { self.read_file(to_bytes(path)); })
      .def(
          "read_bytes", [](Self& self, const nb::bytes& model) { self.read_bytes(bytes_in(model)); },
          nb::keep_alive<1, 2>())
      .def("store_initializers",
           [](Self& self, nb::handle location, uint64_t min_bytes) {
             self.store_initializers(to_bytes(location), min_bytes);
           })
      .def("place_initializers", place_initializers)
      .def("embed_contexts", &Self::embed_contexts)
      .def("name_context_files",
           [](Self& self, nb::handle folder, nb::handle name) {
             self.name_context_files(to_bytes(folder), to_bytes(name));
           })
      .def(
          "write_contexts_with",
          [](Self& self, nb::handle write) {
            self.session.context.functions.write = write.is_none() ? nullptr : write_context;
            self.session.context.functions.write_state = write.is_none() ? nullptr : shared_object(write);
          },
          "write"_a.none())
      .def("compile_to_file", compile_to_file, "path"_a.none())
      .def("compile_to_stream", compile_to_stream);

  module.def(
      "read_contexts_with",
      [](OrtSessionOptions& options, nb::handle read) {
        options.context.functions.read = read.is_none() ? nullptr : read_context;
        options.context.functions.read_state = read.is_none() ? nullptr : shared_object(read);
      },
      "options"_a, "read"_a.none());
  module.def("compatibility_info", [](nb::handle model, bool is_path, nb::handle provider) {
    const auto file = is_path ? MappedFile::open(to_bytes(model)) : nullptr;
    const std::optional<std::string> info = ort::compatibility_info(
        file ? file->bytes() : bytes_in(nb::cast<nb::bytes>(model)), to_bytes(provider));
    return info ? nb::object(to_str(*info)) : nb::none();
  });
  module.def("compatibility_with", [](nb::handle request, nb::handle info) {
    return static_cast<int>(ort::compatibility_with(to_request(request).devices, to_bytes(info)));
  });
}

}  // namespace lissom::python

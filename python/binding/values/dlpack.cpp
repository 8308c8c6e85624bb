#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <cstdint>
#include <vector>

#include "../convert.h"

namespace lissom::python {
namespace {

using Readable = nb::ndarray<nb::ro, nb::device::cpu>;
using Writable = nb::ndarray<nb::device::cpu>;

/// (owner, address, type code, bits, shape, strides in elements, whether it may be written)
template <class Array>
nb::tuple describe_array(const Array& array, bool writable) {
  const nb::dlpack::dtype type = array.dtype();
  if (type.lanes != 1) throw nb::buffer_error("ONNX has no element type of several lanes");
  nb::list shape, strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.append(array.shape(axis));
    strides.append(array.stride(axis));
  }
  const nb::capsule owner(new Array(array), [](void* kept) noexcept { delete static_cast<Array*>(kept); });
  return nb::make_tuple(owner, reinterpret_cast<uintptr_t>(array.data()), type.code, type.bits, shape,
                        strides, writable);
}

nb::tuple read_capsule(const nb::capsule& capsule) {
  if (Writable array; nb::try_cast(capsule, array, false)) return describe_array(array, true);
  if (Readable array; nb::try_cast(capsule, array, false)) return describe_array(array, false);
  throw nb::buffer_error(
      "the DLPack capsule has been used already, or its tensor is not in the CPU's memory");
}

/// A capsule of a dense array's memory, whose elements it gives this type code.
nb::object make_capsule(nb::handle array, uint8_t code) {
  const Tensor tensor = to_buffer(array);
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::dlpack::dtype type = {code, static_cast<uint8_t>(8 * size_of(tensor.type())), 1};
  return nb::ndarray<>(const_cast<void*>(tensor.data()), shape.size(), shape.data(), array, nullptr, type,
                       nb::device::cpu::value)
      .cast();
}

}  // namespace

void define_dlpack(nb::module_& module) {
  module.def("read_dlpack", read_capsule);
  module.def("make_dlpack", make_capsule);
}

}  // namespace lissom::python

#include "sparse.h"

#include <cstdint>
#include <vector>

#include "../convert.h"
#include "../descriptions.h"

namespace lissom::python {
namespace {

/// Shares the array's memory where it can, and keeps that alive.
Tensor sparse_part(nb::handle array) {
  std::vector<nb::object> borrowed;
  Tensor tensor = to_value(array, {}, borrowed).tensor();
  if (tensor.owner()) return tensor;
  return Tensor::view(tensor.type(), tensor.shape(), tensor.data(), shared_object(borrowed.back()));
}

Shape dense_shape(const nb::list& sizes) {
  Shape shape;
  for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
  return shape;
}

}  // namespace

void define_sparse(nb::module_& module) {
  nb::class_<SparseTensor>(module, "SparseTensor")
      .def_static("coo",
                  [](const nb::list& shape, nb::handle values, nb::handle indices) {
                    return SparseTensor::coo(dense_shape(shape), sparse_part(values), sparse_part(indices));
                  })
      .def_static("csr",
                  [](const nb::list& shape, nb::handle values, nb::handle columns, nb::handle row_starts) {
                    return SparseTensor::csr(dense_shape(shape), sparse_part(values), sparse_part(columns),
                                             sparse_part(row_starts));
                  })
      .def_static("blocks",
                  [](const nb::list& shape, nb::handle values, nb::handle indices) {
                    return SparseTensor::blocks(dense_shape(shape), sparse_part(values),
                                                sparse_part(indices));
                  })
      .def("format", [](const SparseTensor& tensor) { return static_cast<int>(tensor.format()); })
      .def("shape",
           [](const SparseTensor& tensor) {
             return list_of(tensor.shape(), [](int64_t size) { return nb::int_(size); });
           })
      .def("element_type",
           [](const SparseTensor& tensor) { return static_cast<int>(tensor.values().type()); })
      .def("values", [](const SparseTensor& tensor) { return to_object(tensor.values()); })
      .def("indices", [](const SparseTensor& tensor) { return to_object(tensor.indices()); })
      .def("row_starts", [](const SparseTensor& tensor) { return to_object(tensor.row_starts()); });
}

}  // namespace lissom::python

#include "convert.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <forward_list>

#include "lissom/error.h"
#include "providers.h"

namespace lissom::python {
namespace {

using enum ElementType;
using Owner = std::shared_ptr<const void>;

struct NumpyType {
  ElementType type;
  int number;
  char kind;
};

constexpr NumpyType numpy_types[] = {
    {f32, NPY_FLOAT32, 'f'},
    {i64, NPY_INT64, 'i'},
    {i32, NPY_INT32, 'i'},
    {boolean, NPY_BOOL, 'b'},
    {u8, NPY_UINT8, 'u'},
    {i8, NPY_INT8, 'i'},
    {f16, NPY_FLOAT16, 'f'},
    {f64, NPY_FLOAT64, 'f'},
    {i16, NPY_INT16, 'i'},
    {u16, NPY_UINT16, 'u'},
    {u32, NPY_UINT32, 'u'},
    {u64, NPY_UINT64, 'u'},
    {complex64, NPY_COMPLEX64, 'c'},
    {complex128, NPY_COMPLEX128, 'c'},
};

/// A type that numpy lacks, and the package ml_dtypes has.
struct NarrowType {
  ElementType type;
  const char* name;
  int bits;
};

constexpr NarrowType narrow_types[] = {
    {bf16, "bfloat16", 16},
    {f8e4m3fn, "float8_e4m3fn", 8},
    {f8e4m3fnuz, "float8_e4m3fnuz", 8},
    {f8e5m2, "float8_e5m2", 8},
    {f8e5m2fnuz, "float8_e5m2fnuz", 8},
    {f8e8m0, "float8_e8m0fnu", 8},
    {f6e2m3, "float6_e2m3fn", 6},
    {f6e3m2, "float6_e3m2fn", 6},
    {f4e2m1, "float4_e2m1fn", 4},
    {u4, "uint4", 4},
    {i4, "int4", 4},
    {u2, "uint2", 2},
    {i2, "int2", 2},
};

[[noreturn]] void refuse(const std::string& reason) { throw Error(ErrorCode::invalid_argument, reason); }

/// Takes over a new reference from the C API, which is null if an exception is pending.
nb::object checked(void* reference) {
  if (!reference) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(reference));
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// A new reference to the dtype.
PyArray_Descr* dtype_of(ElementType type) {
  for (const NumpyType& row : numpy_types) {
    if (row.type == type) return PyArray_DescrFromType(row.number);
  }
  for (const NarrowType& row : narrow_types) {
    if (row.type != type) continue;
    const nb::object scalar = nb::module_::import_("ml_dtypes").attr(row.name);
    PyArray_Descr* dtype = nullptr;
    if (!PyArray_DescrConverter(scalar.ptr(), &dtype)) throw nb::python_error();
    return dtype;
  }
  return PyArray_DescrFromType(NPY_OBJECT);
}

/// The array in row-major order, aligned and in the machine's byte order. A copy only if it is not so yet.
nb::object dense(nb::handle array) {
  if (PyArray_ISCARRAY_RO(as_array(array))) return nb::borrow(array);
  constexpr int layout = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
  return checked(PyArray_CheckFromAny(array.ptr(), nullptr, 0, 0, layout, nullptr));
}

Shape shape_of(PyArrayObject* array) {
  Shape shape(PyArray_NDIM(array));
  std::copy_n(PyArray_DIMS(array), shape.size(), shape.begin());
  return shape;
}

Tensor string_tensor(PyArrayObject* array) {
  const nb::object flat = checked(PyArray_Ravel(array, NPY_CORDER));
  const nb::object items = checked(PyArray_ToList(as_array(flat)));
  std::vector<std::string_view> texts(static_cast<size_t>(PyArray_SIZE(array)));
  std::forward_list<std::string> made;
  for (size_t i = 0; i < texts.size(); ++i) {
    PyObject* const item = PyList_GetItem(items.ptr(), static_cast<Py_ssize_t>(i));
    Py_ssize_t length = 0;
    if (const char* bytes = PyUnicode_CheckExact(item) ? PyUnicode_AsUTF8AndSize(item, &length) : nullptr) {
      texts[i] = {bytes, static_cast<size_t>(length)};
      continue;
    }
    PyErr_Clear();  // of a str with surrogates
    // pandas has NaN or None where a text is missing.
    texts[i] =
        made.emplace_front(PyBytes_Check(item) ? to_bytes(item) : to_bytes(checked(PyObject_Str(item))));
  }
  return Tensor::of(shape_of(array), texts);
}

/// ml_dtypes ignores the spare bits of a type narrower than a byte, which Lissom needs to be zero.
Tensor without_spare_bits(const Tensor& tensor, int bits) {
  if (bits >= 8) return tensor;
  Tensor copy = tensor.clone();
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(copy.data()), copy.byte_size())) {
    byte &= (1 << bits) - 1;
  }
  return copy;
}

Tensor array_tensor(nb::handle object, std::vector<nb::object>& borrowed) {
  PyArrayObject* array = as_array(borrowed.emplace_back(dense(object)));
  PyArray_Descr* dtype = PyArray_DESCR(array);
  const auto view = [&](ElementType type) {
    return Tensor::view(type, shape_of(array), PyArray_DATA(array));
  };
  if (PyArray_ISNUMBER(array)) {
    const auto size = static_cast<size_t>(PyArray_ITEMSIZE(array));
    for (const NumpyType& row : numpy_types) {
      if (row.kind == dtype->kind && size_of(row.type) == size) return view(row.type);
    }
  }
  if (PyArray_ISOBJECT(array) || PyArray_ISSTRING(array) || dtype->kind == 'T') return string_tensor(array);
  const std::string name = to_bytes(nb::handle(reinterpret_cast<PyObject*>(dtype)).attr("name"));
  for (const NarrowType& row : narrow_types) {
    if (name == row.name) return without_spare_bits(view(row.type), row.bits);
  }
  refuse("ONNX has no element type for numpy's " + name);
}

/// Nested lists or a scalar as an array of the wanted type. What would lose its fractions, or is not a
/// number, keeps its own type, for the run to refuse.
nb::object typed_array(nb::handle object, ElementType wanted) {
  const auto convert = [&](PyArray_Descr* dtype) {
    return checked(PyArray_FromAny(object.ptr(), dtype, 0, 0, NPY_ARRAY_FORCECAST, nullptr));
  };
  if (wanted == string) return convert(dtype_of(string));
  nb::object natural = convert(nullptr);
  if (wanted == undefined) return natural;
  PyArrayObject* array = as_array(natural);
  const bool fractional = name_of(wanted).find("int") == std::string_view::npos && wanted != boolean;
  const bool has_floats = PyArray_ISFLOAT(array);
  if (PyArray_SIZE(array) > 0 && !has_floats && !PyArray_ISBOOL(array) && !PyArray_ISINTEGER(array))
    return natural;
  nb::object converted = convert(dtype_of(wanted));
  const bool is_cut =
      has_floats && !fractional && natural.attr("__ne__")(converted).attr("any")().equal(nb::bool_(true));
  return is_cut ? natural : converted;
}

Tensor to_tensor(nb::handle object, ElementType wanted, std::vector<nb::object>& borrowed) {
  if (PyArray_Check(object.ptr())) return array_tensor(object, borrowed);
  try {
    return array_tensor(typed_array(object, wanted), borrowed);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
    refuse(to_bytes(nb::str(error.value())));
  }
}

nb::object to_array(const Tensor& tensor) {
  if (tensor.rank() > NPY_MAXDIMS) refuse("numpy has no arrays of rank " + std::to_string(tensor.rank()));
  npy_intp shape[NPY_MAXDIMS];
  std::ranges::copy(tensor.shape(), shape);
  const bool shared = tensor.type() != string && tensor.size() > 0;
  void* data = shared ? const_cast<void*>(tensor.data()) : nullptr;
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, dtype_of(tensor.type()), static_cast<int>(tensor.rank()),
                                   shape, nullptr, data, shared ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (shared) {
    nb::capsule owner(new Owner(tensor.owner()),
                      [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
    if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  } else if (tensor.type() == string) {
    auto** slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
    for (const std::string_view text : tensor.values<std::string_view>()) {
      Py_XDECREF(std::exchange(*slot++, to_str(text).release().ptr()));
    }
  }
  return array;
}

nb::object to_list(const Tensor& tensor) { return checked(PyArray_ToList(as_array(to_array(tensor)))); }

/// Makes dicts of maps. Consecutive ones often share their keys, as the rows of ZipMap do.
class DictMaker {
 public:
  nb::object operator()(const Value& map) {
    const Tensor &keys = map.map_keys(), &values = map.map_values();
    if (!last_keys_ || keys.data() != last_keys_->data() || keys.size() != last_keys_->size() ||
        keys.type() != last_keys_->type()) {
      last_keys_ = &keys;
      names_ = to_list(keys);
      pattern_.reset();
    }
    // Copying a dict is quicker than growing one.
    nb::object dict = checked(pattern_.is_valid() ? PyDict_Copy(pattern_.ptr()) : PyDict_New());
    const nb::object items = values.type() == f32 ? nb::object() : to_list(values);
    for (Py_ssize_t i = 0; i < keys.size(); ++i) {
      const nb::object item = items.is_valid()
                                  ? nb::borrow(PyList_GetItem(items.ptr(), i))
                                  : checked(PyFloat_FromDouble(static_cast<const float*>(values.data())[i]));
      if (PyDict_SetItem(dict.ptr(), PyList_GetItem(names_.ptr(), i), item.ptr()) < 0)
        throw nb::python_error();
    }
    if (!pattern_.is_valid()) pattern_ = dict;
    return dict;
  }

 private:
  const Tensor* last_keys_ = nullptr;
  nb::object names_, pattern_;
};

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::str to_str(std::string_view text) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape")));
}

std::string to_bytes(nb::handle text) {
  if (PyUnicode_Check(text.ptr())) {
    return to_bytes(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  }
  if (!PyBytes_Check(text.ptr()))
    refuse(std::string("expected str or bytes, not ") + nb::type_name(text.type()).c_str());
  return {PyBytes_AsString(text.ptr()), static_cast<size_t>(PyBytes_Size(text.ptr()))};
}

NamedTexts to_texts(nb::handle dict) {
  NamedTexts pairs;
  for (const auto [key, value] : nb::cast<nb::dict>(dict)) pairs.emplace_back(to_bytes(key), to_bytes(value));
  return pairs;
}

std::shared_ptr<nb::object> shared_object(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](const nb::object* kept) {
            const nb::gil_scoped_acquire gil;
            delete kept;
          }};
}

Value to_value(nb::handle object, const ValueType& declared, std::vector<nb::object>& borrowed) {
  if (PyArray_Check(object.ptr())) return array_tensor(object, borrowed);
  if (object.is_none()) return {};
  if (const nb::object content = nb::getattr(object, "_ort_content", nb::handle()); content.is_valid()) {
    return to_value(content, declared, borrowed);  // of an OrtValue, or of packed bytes
  }
  if (nb::isinstance<DeviceTensor>(object)) return nb::cast<const DeviceTensor&>(object).value;
  if (nb::isinstance<SparseTensor>(object)) return nb::cast<const SparseTensor&>(object);
  static const ValueType undeclared;
  const ValueType& contained = declared.contained ? *declared.contained : undeclared;
  if (declared.kind == ValueKind::optional) return to_value(object, contained, borrowed);
  if (PyDict_Check(object.ptr())) {
    Tensor keys = to_tensor(checked(PyDict_Keys(object.ptr())), declared.element, borrowed);
    Tensor values = to_tensor(checked(PyDict_Values(object.ptr())), contained.element, borrowed);
    return Value::map(std::move(keys), std::move(values));
  }
  if (declared.kind == ValueKind::sequence && (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()))) {
    std::vector<Value> items;
    for (const nb::handle item : object) items.push_back(to_value(item, contained, borrowed));
    return Value::sequence(std::move(items));
  }
  return to_tensor(object, declared.element, borrowed);
}

Tensor to_buffer(nb::handle object) {
  if (!PyArray_Check(object.ptr()) || !PyArray_ISCARRAY(as_array(object))) {
    refuse("an output's buffer must be a dense array that can be written");
  }
  std::vector<nb::object> borrowed;
  Tensor tensor = array_tensor(object, borrowed);
  if (tensor.size() > 0 && tensor.data() != PyArray_DATA(as_array(object))) {
    refuse("an output of " + std::string(name_of(tensor.type())) + " cannot be written to a buffer");
  }
  return tensor;
}

nb::object to_object(const Value& value) {
  switch (value.kind()) {
    case ValueKind::tensor: return to_array(value.tensor());
    case ValueKind::device: return nb::cast(DeviceTensor{value});
    case ValueKind::sparse:
      return nb::module_::import_("lissom.values.sparse")
          .attr("SparseHandle")(nb::cast(value.sparse(), nb::rv_policy::copy));
    case ValueKind::sequence: {
      nb::list items;
      DictMaker to_dict;
      for (const Value& item : value.items())
        items.append(item.kind() == ValueKind::map ? to_dict(item) : to_object(item));
      return items;
    }
    case ValueKind::map: return DictMaker()(value);
    default: return nb::none();
  }
}

}  // namespace lissom::python

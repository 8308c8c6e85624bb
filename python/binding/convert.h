// Python objects to Lissom's values and back. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/options.h"
#include "lissom/value.h"

namespace lissom::python {

namespace nb = nanobind;

/// Loads numpy's C API. Call it before anything else here.
void import_numpy();

/// Text from a model need not be UTF-8: stray bytes become surrogates, which to_bytes() restores.
nb::str to_str(std::string_view text);
std::string to_bytes(nb::handle text);
/// From a dict.
NamedTexts to_texts(nb::handle dict);

/// A reference that the engine may copy and drop without the GIL.
std::shared_ptr<nb::object> shared_object(nb::handle object);

/// The value that `object` stands for. A dense numeric array is read in place, and added to `borrowed`,
/// which must outlive the value. `declared` gives lists and dicts their meaning; checking is left to the run.
Value to_value(nb::handle object, const ValueType& declared, std::vector<nb::object>& borrowed);

/// A view of an array that a run may write to. The caller keeps the array alive.
Tensor to_buffer(nb::handle object);

/// An array, DeviceTensor, SparseTensor, list, dict or None. Numeric arrays share the value's memory.
nb::object to_object(const Value& value);

}  // namespace lissom::python

// What a model declares, as Python objects.
#pragma once

#include "convert.h"
#include "lissom/metadata.h"

namespace lissom::python {

template <class Items, class Convert>
nb::list list_of(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

/// (name, type, shape)
nb::tuple describe_value(const ValueInfo& info);
nb::dict describe_metadata(const Metadata& metadata);

}  // namespace lissom::python

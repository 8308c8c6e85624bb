// What stands in a table's slots. A guard checks the pointers, calls the slot's function and turns an
// exception into a status.
//
// A table is filled from its .def file, in the namespace of its functions:
//
//   constinit PaddedTable<OrtEpApi> table = {{
//   #define ORT_SLOT ORT_GUARDED_SLOT
//   #include "lissom/ort_ep_api.def"
//   }};
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ort/c_api/slots.h"

namespace lissom::ort {

/// A slot's name as a template argument.
template <size_t size>
struct SlotName {
  consteval SlotName(const char (&name)[size]) { std::copy_n(name, size, text); }

  char text[size];
};

/// A bit for each parameter in the list that is marked ORT_NULLABLE.
consteval uint32_t nullable_parameters(const char* list) {
  uint32_t mask = 0;
  int depth = 0;
  for (int index = 0; *list; ++list) {
    depth += (*list == '(') - (*list == ')');
    index += *list == ',' && depth == 1;
    if (*list == 'O' && std::string_view(list).starts_with("ORT_NULLABLE")) mask |= 1U << index;
  }
  return mask;
}

template <class T>
[[gnu::always_inline]] inline bool is_null_argument(T argument) {
  if constexpr (std::is_pointer_v<T>) {
    return argument == nullptr;
  } else {
    return false;
  }
}

OrtStatus* null_argument(const char* function, int position) noexcept;

/// A slot that returns no status cannot report a failure, and gives zero.
template <auto function, uint32_t nullable, SlotName name, class Result, class... Arguments>
Result guarded(Arguments... arguments) noexcept {
  constexpr bool reports = std::is_same_v<Result, OrtStatusPtr>;
  int position = 0;
  if (((!(nullable >> position++ & 1) && is_null_argument(arguments)) || ...)) {
    if constexpr (reports) {
      return null_argument(name.text, position);
    } else {
      return Result();
    }
  }
  try {
    if constexpr (reports) {
      function(arguments...);
      return nullptr;
    } else {
      return function(arguments...);
    }
  } catch (...) {
    if constexpr (reports) {
      return status_of_exception(name.text);
    } else {
      return Result();
    }
  }
}

/// Whether the slot gives a further table that ONNX Runtime always has, so that clients do not check for
/// null.
template <class... Arguments>
consteval bool gives_table(std::string_view slot) {
  return slot.ends_with("Api") && sizeof...(Arguments) == 0;
}

/// Any table, all of whose functions report that they are not implemented.
const void* unimplemented_table() noexcept;

template <SlotName name, class Result, class... Arguments>
Result unimplemented(Arguments...) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatusPtr>) {
    return not_implemented(name.text);
  } else if constexpr (gives_table<Arguments...>(name.text)) {
    return static_cast<Result>(unimplemented_table());
  } else {
    return Result();
  }
}

#define ORT_GUARDED_SLOT(Result, name, parameters) \
  &guarded<&name, nullable_parameters(#parameters), #name, Result>,
#define ORT_UNIMPLEMENTED_SLOT(Result, name, parameters) &unimplemented<#name, Result>,

OrtStatus* later_slot() noexcept;

/// A client that is newer than this library finds more slots than the library knows of. Each type of table
/// has only one of these.
template <class Table, size_t spare_slots = 64>
struct PaddedTable {
  /// The padding is made at run time, so that it takes no room in the file.
  const Table* padded() const {
    static struct {
      Table known;
      std::array<OrtStatus* (*)(), spare_slots> later;
    } whole;
    [[maybe_unused]] static const bool done = (whole.known = known, whole.later.fill(&later_slot), true);
    return &whole.known;
  }

  Table known;
};

}  // namespace lissom::ort

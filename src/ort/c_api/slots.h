// The functions behind the table's slots, and what they all share.
//
// Each has its slot's name and parameters. Where the slot returns a status, the function returns nothing
// and throws. The table has already checked every pointer that ort_api.def does not mark ORT_NULLABLE.
#pragma once

#include <span>
#include <string_view>
#include <type_traits>

#include "base/check.h"
#include "base/os/os.h"
#include "lissom/options.h"
#include "lissom/ort_ep_api.h"

namespace lissom::ort {

template <class Result>
using Thrown = std::conditional_t<std::is_same_v<Result, OrtStatusPtr>, void, Result>;

#define ORT_SLOT(Result, name, parameters) Thrown<Result> name parameters;
#define ORT_STUB(Result, name, parameters)
#define ORT_STATUS_FACTORY(Result, name, parameters) Result name parameters;
#include "lissom/ort_api.def"
#define ORT_SLOT(Result, name, parameters) Thrown<Result> name parameters;
#define ORT_STUB(Result, name, parameters)
#include "lissom/ort_ep_api.def"

extern const OrtApiBase api_base;

OrtStatus* not_implemented(const char* function) noexcept;
/// The status for the exception that is being handled.
OrtStatus* status_of_exception(const char* function) noexcept;
/// Throws what the caller's own code reported, if anything, and releases the status.
void throw_status(OrtStatus* status);

/// A path argument as the engine takes it. Null gives an empty one.
inline std::string utf8(const ORTCHAR_T* path) {
#if defined(_WIN32)
  return path ? os::to_utf8(path) : "";
#else
  return path ? path : "";
#endif
}

/// The other way.
inline std::basic_string<ORTCHAR_T> native_path(const std::string& path) {
#if defined(_WIN32)
  return os::to_utf16(path);
#else
  return path;
#endif
}

/// An array argument, which may be null only if it is empty.
template <class T>
std::span<T> array(T* items, size_t count, const char* name) {
  check(items || count == 0, "{} is null, but its length is {}", name, count);
  return {items, count};
}

/// An array argument of pointers, none of which may be null.
template <class T>
std::span<T* const> pointers(T* const* items, size_t count, const char* name) {
  for (T* const& item : array(items, count, name)) check(item, "{}[{}] is null", name, &item - items);
  return {items, count};
}

/// Two array arguments as pairs.
NamedTexts named_texts(const char* const* keys, const char* const* values, size_t count);

/// Throws unless a buffer of `given` elements holds `needed`.
void check_room(size_t given, size_t needed, const char* name);

/// Answers a query for `count` items. `size` holds the room and receives the count; `out` may be null.
void copy_out(const void* items, size_t count, size_t item_size, void* out, size_t* size);
/// The same for text and its terminator.
void copy_out(const std::string& text, char* out, size_t* size);

}  // namespace lissom::ort

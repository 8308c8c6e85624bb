// The table: each slot checks its pointers, calls its function and turns an exception into a status.
#include <algorithm>
#include <array>
#include <cstdint>

#include "base/features.h"
#include "ort/c_api/optional_slots.h"
#include "ort/c_api/slots.h"

namespace lissom::ort {
namespace {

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
[[gnu::always_inline]] inline bool is_null(T argument) {
  if constexpr (std::is_pointer_v<T>) {
    return argument == nullptr;
  } else {
    return false;
  }
}

OrtStatus* null_argument(const char* function, int position) noexcept {
  try {
    fail(ErrorCode::invalid_argument, "argument {} must not be null", position);
  } catch (...) {
    return status_of_exception(function);
  }
}

// The slots' names lie in one object, so that a template can take a name as an offset.
struct Names {
#define ORT_SLOT(Result, name, parameters) char name[sizeof #name] = #name;
#define ORT_STUB ORT_SLOT
#include "lissom/ort_api.def"
#if LISSOM_PROVIDERS
#define ORT_SLOT(Result, name, parameters) char name[sizeof #name] = #name;
#define ORT_STUB ORT_SLOT
#include "lissom/ort_ep_api.def"
#endif
};
constexpr Names names;

const char* name_at(size_t offset) { return reinterpret_cast<const char*>(&names) + offset; }

/// A slot that returns no status cannot report a failure, and gives zero.
template <auto function, uint32_t nullable, size_t name, class Result, class... Arguments>
Result guarded(Arguments... arguments) noexcept {
  constexpr bool reports = std::is_same_v<Result, OrtStatusPtr>;
  int position = 0;
  if (((!(nullable >> position++ & 1) && is_null(arguments)) || ...)) {
    if constexpr (reports) {
      return null_argument(name_at(name), position);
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
      return status_of_exception(name_at(name));
    } else {
      return Result();
    }
  }
}

template <size_t name, class Result, class... Arguments>
Result stub(Arguments...) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatusPtr>) {
    return not_implemented(name_at(name));
  } else {
    return Result();
  }
}

OrtStatus* later_slot() noexcept { return not_implemented("a function of a later API version"); }

/// Serves every slot of a group that a slim build leaves out, whatever its parameters.
template <SlotGroup group, class Result, class... Arguments>
Result left_out(Arguments...) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatusPtr>) {
    try {
      fail_without(feature_of(group));
    } catch (...) {
      return status_of_exception(feature_of(group));
    }
  } else {
    return Result();
  }
}

template <auto function, uint32_t nullable, size_t name, SlotGroup group, class Result, class... Arguments>
consteval auto slot(Result (*OrtApi::*)(Arguments...)) {
  if constexpr (is_built(group)) {
    return &guarded<function, nullable, name, Result, Arguments...>;
  } else {
    return &left_out<group, Result, Arguments...>;
  }
}

/// A client that is newer than this library finds more slots than the library knows of.
template <class Table>
struct PaddedTable {
  const Table* padded() {
    [[maybe_unused]] static const bool done = (later.fill(&later_slot), true);
    return &known;
  }

  Table known;
  std::array<OrtStatus* (*)(), 512> later;
};

#define STUBBED(Result, name, parameters) &stub<offsetof(Names, name), Result>,

constinit PaddedTable<OrtApi> table = {{
#define ORT_SLOT(Result, name, parameters) \
  slot<&name, nullable_parameters(#parameters), offsetof(Names, name), group_of(#name)>(&OrtApi::name),
#define ORT_STUB STUBBED
#if !LISSOM_PROVIDERS
#define ORT_HOST STUBBED
#endif
#define ORT_STATUS_FACTORY(Result, name, parameters) &name,
#include "lissom/ort_api.def"
}};

#if LISSOM_PROVIDERS
constinit PaddedTable<OrtEpApi> provider_table = {{
#define ORT_SLOT(Result, name, parameters) \
  &guarded<&name, nullable_parameters(#parameters), offsetof(Names, name), Result>,
#define ORT_STUB STUBBED
#include "lissom/ort_ep_api.def"
}};
#endif

const OrtApi* get_api(uint32_t version) { return version == 0 ? nullptr : table.padded(); }

#define TEXT_OF(number) #number
#define RELEASE(minor) "1." TEXT_OF(minor) ".0"

const char* get_version() { return RELEASE(ORT_API_VERSION); }

}  // namespace

const OrtApiBase api_base = {&get_api, &get_version};

#if LISSOM_PROVIDERS
const OrtEpApi* GetEpApi() { return provider_table.padded(); }

const OrtApiBase plugin_api_base = {[](uint32_t version) -> const OrtApi* {
                                      static const PaddedTable<OrtApi>& own = *[] {
                                        static std::array<OrtStatus* (*)(), 64> editor;
                                        editor.fill([] { return not_implemented("editing a model"); });
                                        table.padded();
                                        auto* copy = new PaddedTable<OrtApi>(table);
                                        copy->known.GetModelEditorApi = [] {
                                          return reinterpret_cast<const OrtModelEditorApi*>(&editor);
                                        };
                                        return copy;
                                      }();
                                      return version == 0 ? nullptr : &own.known;
                                    },
                                    &get_version};
#endif

}  // namespace lissom::ort

// The main table, and the one for plug-ins.
#include <array>
#include <cstdint>
#include <string_view>

#include "base/features.h"
#include "ort/c_api/guard.h"
#include "ort/c_api/optional_slots.h"

namespace lissom::ort {

OrtStatus* null_argument(const char* function, int position) noexcept {
  try {
    fail(ErrorCode::invalid_argument, "argument {} must not be null", position);
  } catch (...) {
    return status_of_exception(function);
  }
}

OrtStatus* later_slot() noexcept { return not_implemented("a function of a later API version"); }

const void* unimplemented_table() noexcept {
  static std::array<OrtStatus* (*)(), 256> slots;
  [[maybe_unused]] static const bool done =
      (slots.fill([] { return not_implemented("a table that this build leaves out"); }), true);
  return &slots;
}

namespace {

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

/// A further table that is left out still has functions, which name the feature.
template <SlotGroup group, class Result>
Result left_out_table() noexcept {
  static std::array<OrtStatus* (*)(), 64> slots;
  [[maybe_unused]] static const bool done = (slots.fill(&left_out<group, OrtStatusPtr>), true);
  return reinterpret_cast<Result>(&slots);
}

/// Each is evaluated apart, since Clang limits the steps that the whole table may take.
template <SlotName name>
constexpr SlotGroup slot_group = group_of(name.text);

template <auto function, uint32_t nullable, SlotName name, class Result, class... Arguments>
consteval auto slot(Result (*OrtApi::*)(Arguments...)) {
  constexpr SlotGroup group = slot_group<name>;
  if constexpr (is_built(group)) {
    return &guarded<function, nullable, name, Result, Arguments...>;
  } else if constexpr (gives_table<Arguments...>(name.text)) {
    return &left_out_table<group, Result>;
  } else {
    return &left_out<group, Result, Arguments...>;
  }
}

constinit PaddedTable<OrtApi, 512> table = {{
#define ORT_SLOT(Result, name, parameters) \
  slot<&name, nullable_parameters(#parameters), #name>(&OrtApi::name),
#define ORT_STUB ORT_UNIMPLEMENTED_SLOT
#if !LISSOM_PROVIDERS
#define ORT_HOST ORT_UNIMPLEMENTED_SLOT
#endif
#define ORT_STATUS_FACTORY(Result, name, parameters) &name,
#include "lissom/ort_api.def"
}};

#if LISSOM_PROVIDERS
constinit PaddedTable<OrtEpApi, 512> provider_table = {{
#define ORT_SLOT ORT_GUARDED_SLOT
#define ORT_STUB ORT_UNIMPLEMENTED_SLOT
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
#endif

}  // namespace lissom::ort

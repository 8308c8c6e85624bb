// Whether the code is compiled for AddressSanitizer, which GCC and Clang say in different ways.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define LISSOM_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LISSOM_ADDRESS_SANITIZER
#endif
#endif

namespace lissom {

#if defined(LISSOM_ADDRESS_SANITIZER)
inline constexpr bool address_sanitizer = true;
#else
inline constexpr bool address_sanitizer = false;
#endif

}  // namespace lissom

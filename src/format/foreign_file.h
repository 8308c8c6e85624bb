#pragma once

#include <cstddef>
#include <span>

namespace lissom {

/// What a file that people mistake for a model seems to be, and what to do: "a zip archive: unpack it
/// first". Null if it is none of these.
const char* describe_foreign_file(std::span<const std::byte> bytes);

}  // namespace lissom

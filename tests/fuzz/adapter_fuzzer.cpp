#include "lissom/extensions.h"
#include "target.h"

namespace lissom::fuzz {

void read_lora_adapter(std::string_view input) {
  succeeds([&] {
    for (const auto& [name, tensor] : read_adapter(bytes_of(input))) tensor.clone();
  });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(read_lora_adapter);

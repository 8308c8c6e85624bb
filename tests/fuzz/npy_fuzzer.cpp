#include "run/npy.h"
#include "target.h"

namespace lissom::fuzz {

void read_array(std::string_view input) {
  succeeds([&] { tool::parse_npy(input); });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(read_array);

#include "slim/config.h"
#include "target.h"

namespace lissom::fuzz {

void read_operator_config(std::string_view input) {
  std::string written, again;
  if (!succeeds([&] { written = slim::write_config(slim::read_config(input, "input")); })) return;
  require(succeeds([&] { again = slim::write_config(slim::read_config(written, "output")); }),
          "a config that was written can be read");
  require(again == written, "a config means the same once written");
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(read_operator_config);

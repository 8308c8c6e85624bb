// Whether to tile a chain, how far, and in how many tiles.
#pragma once

#include <optional>

#include "runtime/tiling/chain.h"

namespace lissom {

struct Cut {
  int links;      // from the start of the chain
  int64_t tiles;  // of each image, which divide the last link's rows evenly
};

/// Empty if the first link does best alone. It depends on shapes only, and so do the results.
std::optional<Cut> choose_cut(const Chain& chain);

/// How many of a link's rows go with each of the `last_rows`. The last tile also takes what remains.
inline int64_t rows_for_each(int64_t rows, int64_t last_rows) { return (rows + last_rows / 2) / last_rows; }

}  // namespace lissom

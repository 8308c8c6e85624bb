// Whether to work a chain in bands, how far, and in how many.
#pragma once

#include <optional>

#include "ops/bands/chain.h"

namespace lissom {

struct BandCut {
  int links;      // from the start of the chain
  int64_t bands;  // of each image, which divide the last link's rows evenly
};

/// Empty if the first link does best alone. It depends on shapes only, and so do the results.
std::optional<BandCut> choose_cut(const Chain& chain);

/// How many of a link's rows go with each of the `last_rows`. The last band also takes what remains.
inline int64_t rows_for_each(int64_t rows, int64_t last_rows) { return (rows + last_rows / 2) / last_rows; }

}  // namespace lissom

// The ways to choose tokens. Each extends the sequences until they end, and gives the node its outputs.
#pragma once

#include "ops/search/model.h"

namespace lissom {

using Strategy = void(const Search& search, LanguageModel& model, Sequences& sequences);

/// Follows the likeliest sequences of each entry of the batch, and returns the best that have ended.
Strategy search_beams;
/// Takes the likeliest token.
Strategy search_greedily;
/// Draws from the likeliest tokens that together have the probability top_p.
Strategy sample_nucleus;

}  // namespace lissom

// The shape rule of Concat, which ConcatFromSequence shares.
#pragma once

#include <optional>
#include <span>

#include "graph/dim.h"

namespace lissom {

/// The shape of the pieces joined along an axis, or nothing if symbols leave even its rank open.
///
/// An empty piece that adds nothing along the axis is skipped, whatever its other sizes: PyTorch exports a
/// tensor of shape [0] beside those of any rank, and a Loop of no trips cannot know its results' sizes.
std::optional<Dims> joined_dims(std::span<const Dims> pieces, int64_t given_axis);

}  // namespace lissom

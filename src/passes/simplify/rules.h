// The rewrites that only a file needs: at load, lowering and views do their work better. All yield
// standard ONNX at the model's own opset. The basic ones are those that ONNX Runtime's basic level has too.
#pragma once

#include <optional>
#include <span>

#include "passes/rewriting/rewriter.h"

namespace lissom {

/// These fold scales, shifts and padding into the GEMMs and convolutions next to them.
std::span<const Rewrite> basic_weight_rewrites();
std::span<const Rewrite> further_weight_rewrites();
/// These shorten chains of nodes that only move elements.
std::span<const Rewrite> basic_layout_rewrites();
std::span<const Rewrite> further_layout_rewrites();

/// A list that moved from an attribute to an input in some opset. Empty if the node has neither, and
/// nothing if it is computed.
std::optional<Shape> constant_list(const Node& node, std::string_view attribute, size_t input);

}  // namespace lissom

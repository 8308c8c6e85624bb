// The blocked layout of com.microsoft.nchwc, into which ONNX Runtime's optimiser turns float images.
//
// With blocks of B channels, an image has the shape [N, C, H, W] but holds [N, C / B, H, W, B], and C is
// padded to whole blocks. Filters have the shape [O, I, H, W] but hold [O / B, I / B, H, W, B, B], or [O / B,
// I, H, W, B] if I is less than a block. B is that of the CPU that wrote the file, which does not say.
#pragma once

#include "graph/node.h"

namespace lissom {

inline constexpr const char* nchwc_domain = "com.microsoft.nchwc";
inline constexpr int64_t narrow_block = 8, wide_block = 16;

/// The block size of ONNX Runtime on this CPU.
int64_t native_block_size();
/// The one that the node was given, or else the native one.
int64_t block_size(const Node& node);
void set_block_size(Node& node, int64_t block);

/// Either layout as [first / outer, second / inner, pixels, inner, outer], from the first two axes of a
/// shape.
struct ChannelBlocks {
  int64_t outer = 1, inner = 1;
};

/// Throws unless a Conv can have filters of this shape.
ChannelBlocks filter_blocking(const Node& conv, const Shape& filters);

/// What computes a node's result in the plain layout, with the same padded channels.
struct PlainForm {
  enum class Source : uint8_t {
    omitted,
    as_it_is,
    image,    // the input, unblocked
    filters,  // likewise
    scales,   // the member below
  };
  struct Input {
    Source source;
    uint8_t position = 0;  // among the node's own inputs
  };

  /// Only a Conv needs the shape of its filters.
  PlainForm(const Node& node, const Shape& filters);

  std::string type;  // as for make_node
  Attributes attributes;
  SmallVector<Input, 5> inputs;
  Tensor scales;
};

/// Whether the node is itself a plain form, as for the operators that do what none of ONNX's does.
bool is_plain_form(const Node& node);

}  // namespace lissom

// Quantisation parameters as the rewrites find them in a graph, and as they hand them to the operators that
// they emit.
#pragma once

#include <optional>

#include "graph/node.h"
#include "kernels/quantize/quant_params.h"

namespace lissom {

inline bool is_byte(ElementType type) { return type == ElementType::i8 || type == ElementType::u8; }

/// The parameters of quantised values of this type, if they are bytes with one f32 scale and one zero point
/// of their own type. The zero point may be null. Either tensor may be unaligned.
std::optional<QuantParams> single_quant_params(ElementType type, const Tensor& scale,
                                               const Tensor* zero_point);
/// The same from a node's inputs `scale` and `scale + 1`, which must be constants.
std::optional<QuantParams> constant_quant_params(const Node& node, size_t scale, ElementType type);

Attribute quant_params_attribute(std::string_view name, const QuantParams& quant);
/// The default parameters if the node has no such attribute.
QuantParams quant_params_in(const Node& node, std::string_view name);

}  // namespace lissom

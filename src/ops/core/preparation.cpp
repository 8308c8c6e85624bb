#include "ops/core/preparation.h"

#include "weights/weight_packer.h"

namespace lissom {

const Tensor* Preparation::constant(size_t input) const {
  const Edge* edge = input < node.inputs.size() ? node.inputs[input] : nullptr;
  return edge && edge->constant ? &edge->constant->tensor : nullptr;
}

std::shared_ptr<const void> Preparation::pack(size_t input, std::string_view layout, size_t bytes,
                                              FunctionRef<void(void*)> fill) {
  packed_inputs.push_back(static_cast<uint32_t>(input));
  return packer_.pack(*node.inputs[input]->constant, layout, bytes, fill);
}

}  // namespace lissom

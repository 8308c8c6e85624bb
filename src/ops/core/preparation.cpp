#include "ops/core/preparation.h"

#include "weights/weight_store.h"

namespace lissom {

const Tensor* Preparation::constant(size_t input) const {
  const Edge* edge = input < node.inputs.size() ? node.inputs[input] : nullptr;
  return edge && edge->constant ? &edge->constant->tensor.get() : nullptr;
}

std::shared_ptr<const void> Preparation::pack(size_t input, std::string_view format, uint64_t bytes,
                                              FunctionRef<void(void*)> fill) {
  packed_inputs.push_back(static_cast<uint32_t>(input));
  return store_->pack(node.inputs[input]->constant, format, bytes, fill);
}

Weight Preparation::pack_later(size_t input) {
  late_inputs.push_back(static_cast<uint32_t>(input));
  return {store_, node.inputs[input]->constant};
}

std::shared_ptr<const void> Preparation::keep_stored(size_t input) {
  const Constant* constant = node.inputs[input]->constant.get();
  if (!constant || !constant->stored) return nullptr;
  packed_inputs.push_back(static_cast<uint32_t>(input));
  Constant stored = *constant->stored;
  stored.keep();
  const Tensor& bytes = stored.tensor;
  return {bytes.owner(), bytes.data()};
}

}  // namespace lissom

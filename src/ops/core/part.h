// Handing some of a node's work to another operator, whose constant inputs are still packed at load.
#pragma once

#include "ops/core/binding.h"
#include "ops/core/preparation.h"

namespace lissom {

struct Part {
  const char* type;  // as for Binding::call
  /// For each of its inputs, the node's input that it is or that stands for it at load.
  SmallVector<uint32_t, 6> inputs;
  Attributes attributes;

  /// What the node's own `prepare` returns.
  std::shared_ptr<const void> prepare(Preparation& op) const;
  /// Returns its first output. `first`, if given, replaces its first input.
  Operand bind(Binding& op, const Operand& first = {}) const;
};

}  // namespace lissom

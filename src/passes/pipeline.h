// The stages between a model and a session:
//
//   Model -canonicalize-> Model -partition-> PartitionedModel -lower-> CompiledModel -> Session
//
// Each takes the same Options. A pass of one's own goes before or after canonicalize().
#pragma once

#include <memory>

#include "graph/model.h"
#include "lissom/options.h"
#include "passes/offload.h"

namespace lissom {

/// A canonical model in which one node stands for each partition that a provider has taken.
struct PartitionedModel {
  std::shared_ptr<const Offload> offload;  // null without providers; it must outlive those nodes
  Model model;
};

/// A model that is ready for binding. Its graph has internal operators, and lacks the weights it has packed.
struct CompiledModel {
  std::shared_ptr<const Offload> offload;
  Model model;
};

/// Takes a model as read or built, or an earlier result that has been edited: its nodes need only be in
/// order. In the result each node has been checked against its operator, each edge has its inferred type and
/// shape, constants are folded, and each spelt-out function is one node. It depends on no CPU or device.
Model canonicalize(Model model, const Options& options);

/// Offers a canonical model's nodes to Options::providers, in order. What they leave stays canonical.
PartitionedModel partition(Model model, const Options& options);

/// Fuses the CPU's nodes for its kernels, and packs their weights.
CompiledModel lower(PartitionedModel partitioned, const Options& options);

/// All three stages.
CompiledModel compile(Model model, const Options& options);

}  // namespace lissom

// Binding several consecutive nodes as one, where their operands make that pay.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/schedule/linker.h"
#include "runtime/tiling/row_tiling.h"

namespace lissom {

/// The nodes from some place in a graph on, of which one call may stand for the first few. Binding and
/// rebinding make that choice in the same way, so that a plan does not depend on how it came about.
class Region {
 public:
  /// Nothing if the first node is always bound alone. `number_of` gives the operand of an edge that has been
  /// computed, and otherwise 0.
  static std::optional<Region> at(Nodes rest, FunctionRef<uint32_t(const Edge&)> number_of);

  void choose(const Schedule& schedule, const Dataflow& dataflow, int threads);
  /// Whether the choice depends on one of the operands whose flags are set.
  bool reads_any(std::span<const uint8_t> operand_flags) const;

  /// What the call binds.
  const Node& node() const { return chosen_.node ? *chosen_.node : *nodes_[0]; }
  /// The nodes that it stands for.
  Nodes covered() const { return nodes_.first(chosen_.node ? chosen_.length : 1); }

 private:
  struct Read {
    const Edge* edge;
    uint32_t operand;
  };

  Nodes nodes_;
  std::vector<Read> reads_;
  TiledNodes chosen_;
};

}  // namespace lissom

#include "runtime/bind/region.h"

#include <algorithm>

#include "base/features.h"

namespace lissom {

std::optional<Region> Region::at(Nodes rest, FunctionRef<uint32_t(const Edge&)> number_of) {
  const auto find = if_linked<tileable_nodes>();
  Region region;
  if (find) region.nodes_ = find(rest);
  if (region.nodes_.empty()) return std::nullopt;
  for (const auto& node : region.nodes_) {
    for (const Edge* edge : node->inputs) {
      if (const uint32_t number = edge ? number_of(*edge) : 0) region.reads_.push_back({edge, number});
    }
  }
  return region;
}

void Region::choose(const Schedule& schedule, const Dataflow& dataflow, int threads) {
  const auto operand_of = [&](const Edge& edge) -> const Operand& {
    const auto read = std::ranges::find(reads_, &edge, &Read::edge);
    const Operand& operand = dataflow.operands[read == reads_.end() ? 0 : read->operand];
    // What is known already is left to be evaluated.
    return schedule.buffers[operand.ref.buffer].storage == Storage::constant ? dataflow.operands[0] : operand;
  };
  chosen_ = if_linked<tile_by_rows>()(nodes_, operand_of, threads);
}

bool Region::reads_any(std::span<const uint8_t> operand_flags) const {
  return std::ranges::any_of(reads_, [&](const Read& read) { return operand_flags[read.operand]; });
}

}  // namespace lissom

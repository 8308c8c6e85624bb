#include "passes/ort_format/narrow_constants.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "base/types/convert.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

struct Widening {
  ElementType narrow, wide;
  int since;  // the opset whose Cast has the narrow type
};

constexpr Widening widenings[] = {
    {ElementType::u4, ElementType::u8, 21},      {ElementType::i4, ElementType::i8, 21},
    {ElementType::f8e8m0, ElementType::f32, 24}, {ElementType::u2, ElementType::u8, 25},
    {ElementType::i2, ElementType::i8, 25},
};

/// Graphs that shared a constant share its wide form.
using WideConstants = std::map<std::shared_ptr<Constant>, std::shared_ptr<Constant>>;

void widen_in(Graph& graph, int opset, WideConstants& made, std::set<std::string>& kept) {
  std::vector<std::unique_ptr<Node>> nodes = std::exchange(graph.nodes, {});
  for (size_t i = 0, count = graph.edges.size(); i < count; ++i) {
    Edge* edge = graph.edges[i].get();
    const ElementType type = edge->inferred.type;
    if (!edge->constant || type <= ElementType::f8e5m2fnuz || std::ranges::count(graph.inputs, edge) > 0)
      continue;
    const auto* widening = std::ranges::find(widenings, type, &Widening::narrow);
    if (widening == std::end(widenings) || opset < widening->since) {
      kept.insert(format_text("{} initializers", type));
      continue;
    }
    std::shared_ptr<Constant>& wide = made[edge->constant];
    if (!wide) wide = Constant::of(converted(edge->constant->tensor.get(), widening->wide));
    edge->constant = nullptr;
    graph.add_node(
        make_node("Cast", {graph.add_constant(wide, edge->name)}, {edge}, {{"to", static_cast<int>(type)}}));
  }
  for (auto& node : nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { widen_in(subgraph, opset, made, kept); });
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

void widen_narrow_constants(Graph& graph, int opset, std::set<std::string>& kept) {
  WideConstants made;
  widen_in(graph, opset, made, kept);
}

}  // namespace lissom

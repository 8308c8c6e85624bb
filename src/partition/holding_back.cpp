#include "partition/holding_back.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/core/operator.h"
#include "partition/schedule.h"

namespace lissom {
namespace {

// A laptop's core and its bus, in nanoseconds. Only the order of magnitude matters.
constexpr double per_flop = 0.02;
constexpr double per_element = 0.2;
constexpr double per_transfer = 20'000;
constexpr double per_transferred_byte = 0.1;

/// What is assumed of a size that is free at load. A first axis is taken for a batch of one.
constexpr double typical_size = 128;

double assumed_size(const Dims& dims, size_t axis) {
  return dims[axis].known() ? static_cast<double>(dims[axis].value()) : axis == 0 ? 1 : typical_size;
}

double assumed_elements(const Edge* edge) {
  if (!edge) return 0;
  if (!edge->inferred.dims) return typical_size * typical_size;
  double count = 1;
  for (size_t axis = 0; axis < edge->inferred.dims->size(); ++axis)
    count *= assumed_size(*edge->inferred.dims, axis);
  return count;
}

/// The terms in each sum of a GEMM or convolution.
double assumed_depth(const Node& node) {
  const bool convolves = node.op->traits.family != Family::gemm;
  const Edge* operand = node.inputs[!convolves ? 0 : node.type == "QLinearConv" ? 3 : 1];
  const std::optional<Dims>& dims = operand->inferred.dims;
  if (!dims || dims->empty()) return typical_size;
  return convolves ? assumed_elements(operand) / std::max(assumed_size(*dims, 0), 1.0)
                   : assumed_size(*dims, dims->size() - 1);
}

double time_on_cpu(const Node& node) {
  constexpr double long_time = 1e9;
  const Traits& traits = node.op->traits;
  if (node.has_subgraphs() || traits.cost == Cost::heavy) return long_time;
  if (traits.cost == Cost::none) return 0;
  const double results = assumed_elements(node.outputs[0]);
  if (traits.family == Family::gemm || traits.family == Family::convolution ||
      traits.family == Family::transposed_convolution)
    return 2 * results * assumed_depth(node) * per_flop;
  const bool reads_all = !node.inputs.empty() && node.inputs[0] && !node.inputs[0]->constant;
  return std::max(results, reads_all ? assumed_elements(node.inputs[0]) : 0) * per_element;
}

bool is_short(const Edge* edge) {
  constexpr int64_t longest = 64;
  if (!edge) return true;
  if (!edge->inferred.dims) return false;
  const Dim count = product(*edge->inferred.dims);
  return count.known() && count.value() <= longest;
}

/// By Edge::id: whether it is a few numbers that follow from shapes and constants alone.
std::vector<bool> find_shape_values(const Graph& graph) {
  std::vector<bool> derived(graph.edges.size());
  const auto is_derived = [&](const Edge* edge) { return edge && derived[edge->id]; };
  for (const auto& node : graph.nodes) {
    const bool short_results = std::ranges::all_of(node->outputs, is_short);
    const auto is_settled = [&](const Edge* edge) {
      return !edge || derived[edge->id] || (edge->constant && (short_results || is_short(edge)));
    };
    const bool arithmetic = !node->has_subgraphs() && (short_results || !node->op->traits.grows) &&
                            std::ranges::any_of(node->inputs, is_derived) &&
                            std::ranges::all_of(node->inputs, is_settled);
    for (const Edge* output : node->outputs) {
      if (output) derived[output->id] = arithmetic || reads_only_shape(*node);
    }
  }
  return derived;
}

bool gives_any(const Node& node, const std::vector<bool>& values) {
  return std::ranges::any_of(node.outputs, [&](const Edge* edge) { return edge && values[edge->id]; });
}

/// Claimed nodes that pass values to each other, or are compiled together.
class Islands {
 public:
  Islands(const Graph& graph, std::span<const Claim> claims) : leaders_(claims.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (const Partition& partition : schedule(graph, claims)) {
      if (partition.group <= Claim::kernel) continue;
      for (const size_t node : partition.nodes) join(node, partition.nodes[0]);
    }
    for (size_t i = 0; i < claims.size(); ++i) {
      if (!claims[i].taken()) continue;
      positions_[graph.nodes[i].get()] = i;
      for (const Edge* input : graph.nodes[i]->inputs) {
        if (const auto found = positions_.find(input ? input->producer : nullptr); found != positions_.end())
          join(i, found->second);
      }
    }
  }

  /// The number of a claimed node's island.
  std::optional<size_t> of(const Node* node) {
    const auto found = positions_.find(node);
    return found == positions_.end() ? std::nullopt : std::optional(leader(found->second));
  }

 private:
  size_t leader(size_t position) {
    while (leaders_[position] != position) position = leaders_[position] = leaders_[leaders_[position]];
    return position;
  }
  void join(size_t a, size_t b) {
    const size_t first = leader(a);
    leaders_[first] = leader(b);
  }

  std::vector<size_t> leaders_;
  std::unordered_map<const Node*, size_t> positions_;
};

struct IslandBalance {
  void cross(const Edge* edge) {
    if (std::ranges::find(crossing, edge) != crossing.end()) return;
    crossing.push_back(edge);
    const auto width = static_cast<double>(std::max<size_t>(size_of(edge->inferred.type), 1));
    transfers += per_transfer + assumed_elements(edge) * width * per_transferred_byte;
  }

  double work = 0;
  double transfers = 0;
  bool borders_cpu = false;
  std::vector<const Edge*> crossing;
};

}  // namespace

bool reads_only_shape(const Node& node) { return node.op->traits.family == Family::shape_query; }

void hold_back_shape_arithmetic(const Graph& graph, std::span<Claim> claims) {
  const std::vector<bool> derived = find_shape_values(graph);
  for (size_t i = 0; i < claims.size(); ++i) {
    if (claims[i].group <= Claim::kernel && gives_any(*graph.nodes[i], derived))
      claims[i] = {.reason = "shape arithmetic, which the CPU does once for each set of shapes"};
  }
}

void hold_back_small_islands(const Graph& graph, std::span<Claim> claims) {
  const std::vector<bool> derived = find_shape_values(graph);
  Islands islands(graph, claims);
  std::vector<IslandBalance> balances(claims.size());
  for (const auto& node : graph.nodes) {
    const std::optional<size_t> own = islands.of(node.get());
    if (own) balances[*own].work += time_on_cpu(*node);
    if (!own && reads_only_shape(*node)) continue;
    for (const Edge* input : node->inputs) {
      if (!input || input->constant) continue;
      const std::optional<size_t> source = islands.of(input->producer);
      if (source == own || (own && derived[input->id])) continue;
      IslandBalance& balance = balances[own ? *own : *source];
      balance.cross(input);
      balance.borders_cpu |= input->producer != nullptr;
    }
  }
  for (const Edge* output : graph.outputs) {
    if (const std::optional<size_t> source = islands.of(output->producer)) balances[*source].cross(output);
  }
  for (size_t i = 0; i < claims.size(); ++i) {
    const std::optional<size_t> own = islands.of(graph.nodes[i].get());
    if (own && balances[*own].borders_cpu && balances[*own].work < balances[*own].transfers)
      claims[i] = {.reason = "in an island too small to pay for its transfers"};
  }
}

}  // namespace lissom

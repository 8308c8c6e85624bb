#include "passes/prepare.h"

#include <algorithm>
#include <unordered_map>

#include "base/check.h"
#include "ops/core/operator.h"
#include "ops/core/preparation.h"
#include "weights/weight_packer.h"

namespace lissom {
namespace {

/// What the readers of one constant need of it.
struct Readers {
  int unvisited = 0;
  bool read_elements = false;
  bool need_alignment = false;
};

/// Visits the graph, then those in its nodes' attributes and those that they fall back on.
void for_each_graph(Graph& graph, FunctionRef<void(Graph&)> visit) {
  visit(graph);
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { for_each_graph(subgraph, visit); });
    if (node->unfused) for_each_graph(*node->unfused, visit);
  }
}

class Preparer {
 public:
  Preparer(Graph& graph, bool may_rewrite)
      : may_rewrite_(may_rewrite), packable_bytes_(count_readers(graph)), packer_(packable_bytes_) {}

  /// While a weight is packed it takes its room twice, so a dominant one goes first, when there is room to
  /// spare.
  void prepare(Graph& graph) {
    std::vector<Node*> nodes;
    for (const auto& node : graph.nodes) nodes.push_back(node.get());
    std::ranges::stable_partition(nodes, [&](const Node* node) {
      return std::ranges::any_of(node->inputs, [&](const Edge* input) {
        return input && input->constant && input->constant->tensor.byte_size() > packable_bytes_ / 8;
      });
    });
    for (Node* node : nodes) prepare(*node);
    for (const Edge* output : graph.outputs) note_reader(output, true, true);
  }

 private:
  /// Returns an estimate of the bytes that will be packed.
  size_t count_readers(Graph& root) {
    size_t packable = 0;
    for_each_graph(root, [&](const Graph& graph) {
      for (const auto& node : graph.nodes) {
        for (const Edge* input : node->inputs) {
          if (!input || !input->constant) continue;
          const bool first = readers_[input->constant.get()].unvisited++ == 0;
          if (first && node->op->prepare) packable += input->constant->tensor.byte_size();
        }
      }
      for (const Edge* output : graph.outputs) {
        if (output->constant) ++readers_[output->constant.get()].unvisited;
      }
    });
    return packable;
  }

  void prepare(Node& node) {
    Preparation preparation(node, packer_, may_rewrite_);
    try {
      if (node.op->prepare) node.prepared = node.op->prepare(preparation);
    } catch (const Error& error) {
      throw blamed(node, {}, error.code(), error.what());
    }
    for (uint32_t i = 0; i < node.inputs.size(); ++i) {
      const bool packed = std::ranges::count(preparation.packed_inputs, i) > 0;
      note_reader(node.inputs[i], !packed, !packed && !(i == 0 && node.op->traits.reads_unaligned));
    }
    for_each_subgraph(node, [&](Graph& subgraph) { prepare(subgraph); });
    if (node.unfused) prepare(*node.unfused);
  }

  /// Settles a constant as soon as its last reader is known, which keeps the peak of memory low.
  void note_reader(const Edge* edge, bool reads_elements, bool needs_alignment) {
    if (!edge || !edge->constant) return;
    Constant& constant = *edge->constant;
    Readers& readers = readers_[&constant];
    readers.read_elements |= reads_elements;
    readers.need_alignment |= needs_alignment;
    if (--readers.unvisited > 0) return;
    if (!readers.read_elements) {
      constant = {.tensor = Tensor::view(constant.tensor.type(), constant.tensor.shape(), nullptr)};
      return;
    }
    if (readers.need_alignment) constant.align();
    constant.keep();
  }

  std::unordered_map<const Constant*, Readers> readers_;
  bool may_rewrite_;
  size_t packable_bytes_;
  WeightPacker packer_;
};

}  // namespace

void prepare_constants(Model& model, const Options& options) {
  Preparer(model.graph, options.rewrite).prepare(model.graph);
  for (const auto& constant : model.input_defaults) {
    constant->align();
    constant->keep();
  }
}

}  // namespace lissom

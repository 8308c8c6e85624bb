#include "passes/prepare.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/check.h"
#include "base/memory/source.h"
#include "base/threads/mutex.h"
#include "base/threads/thread_count.h"
#include "base/threads/thread_pool.h"
#include "ops/core/operator.h"
#include "ops/core/preparation.h"
#include "weights/weight_store.h"

namespace lissom {
namespace {

/// Visits the graph, then those in its nodes' attributes and, if asked, those that the nodes fall back on.
void for_each_graph(Graph& graph, bool with_fallbacks, FunctionRef<void(Graph&)> visit) {
  visit(graph);
  for (const auto& node : graph.nodes) {
    for_each_subgraph(*node, [&](Graph& subgraph) { for_each_graph(subgraph, with_fallbacks, visit); });
    if (with_fallbacks && node->unfused) for_each_graph(*node->unfused, true, visit);
  }
}

void for_each_graph(Model& model, bool with_fallbacks, FunctionRef<void(Graph&)> visit) {
  for_each_graph(model.graph, with_fallbacks, visit);
  if (model.general_graph) for_each_graph(*model.general_graph, with_fallbacks, visit);
}

/// A table's reader keeps it as it is, and packs nothing.
bool packs_weights(const Node& node) { return node.op->prepare && node.op->traits.family != Family::gather; }

/// The bytes of the weights that a node may pack on any thread.
struct WeightBytes {
  explicit WeightBytes(const Node& node) {
    // A custom operator's `prepare` is the user's code, which may expect the thread that loads.
    if (!packs_weights(node) || find_operator(node.domain, node.type) != node.op) return;
    for (const Edge* input : node.inputs) {
      if (!input || !input->constant || input->constant->tensor.byte_size() < min_weight_bytes) continue;
      const Constant& weight = *input->constant;
      all += weight.tensor.byte_size();
      if (weight.file || weight.tensor.has_recipe()) unloaded += weight.tensor.byte_size();
    }
  }

  size_t all = 0;
  size_t unloaded = 0;  // that take no memory yet
};

class Preparer {
 public:
  Preparer(Model& model, bool may_rewrite) : model_(model), may_rewrite_(may_rewrite) {
    count_readers();
    store_ = std::make_shared<WeightStore>(packable_bytes_);
  }

  void run(int threads) {
    std::vector<Node*> with_weights, others;
    for_each_graph(model_, false, [&](const Graph& graph) {
      for (const auto& node : graph.nodes)
        (WeightBytes(*node).all ? with_weights : others).push_back(node.get());
    });
    prepare_in_batches(with_weights, threads);
    for (Node* node : others) prepare_with_fallback(*node);
    for_each_graph(model_, false, [&](const Graph& graph) { note_outputs(graph); });
  }

 private:
  /// What the readers of one constant need of it.
  struct Readers {
    int unvisited = 0;
    bool read_elements = false;
    bool need_alignment = false;
  };

  void count_readers() {
    for_each_graph(model_, true, [&](const Graph& graph) {
      for (const auto& node : graph.nodes) {
        for (const Edge* input : node->inputs) {
          if (!input || !input->constant || readers_[input->constant.get()].unvisited++ > 0) continue;
          const Constant& constant = *input->constant;
          if (packs_weights(*node)) {
            packable_bytes_ += constant.tensor.byte_size();
          } else if (constant.file && constant.file->may_change()) {
            copied_bytes_ += constant.tensor.byte_size();
          }
        }
      }
      for (const Edge* output : graph.outputs) {
        if (output->constant) ++readers_[output->constant.get()].unvisited;
      }
    });
  }

  /// While a weight is packed it takes its room twice. That must not raise the peak of memory, so a dominant
  /// weight goes first, and the weights that are packed at the same time are together no larger than what is
  /// still to be loaded after them. The batches thus halve until the last weight is packed alone.
  void prepare_in_batches(std::span<Node*> nodes, int threads) {
    std::ranges::stable_partition(
        nodes, [&](const Node* node) { return WeightBytes(*node).all > packable_bytes_ / 8; });
    size_t unloaded = copied_bytes_, largest_loaded = 0;
    for (const Node* node : nodes) {
      const WeightBytes bytes(*node);
      unloaded += bytes.unloaded;
      largest_loaded = std::max(largest_loaded, bytes.all - bytes.unloaded);
    }
    while (!nodes.empty()) {
      size_t count = 0;
      for (size_t batch_bytes = 0; count < nodes.size(); ++count) {
        const WeightBytes bytes(*nodes[count]);
        const size_t unloaded_after = unloaded - std::min(unloaded, bytes.unloaded);
        batch_bytes += bytes.all;
        if (count > 0 && batch_bytes > std::max(unloaded_after, largest_loaded)) break;
        unloaded = unloaded_after;
      }
      // In order, so that the weights lie much as a run reads them, and fetching ahead finds the next one.
      std::atomic<size_t> next = 0;
      parallel_for(threads, static_cast<int64_t>(count),
                   [&](int64_t, int) { prepare_with_fallback(*nodes[next++]); });
      nodes = nodes.subspan(count);
    }
  }

  /// A fallback graph reads the node's weights too, which cannot be dropped until it is prepared.
  void prepare_with_fallback(Node& node) {
    prepare(node);
    if (!node.unfused) return;
    for_each_graph(*node.unfused, true, [&](const Graph& graph) {
      for (const auto& part : graph.nodes) prepare(*part);
      note_outputs(graph);
    });
  }

  void prepare(Node& node) {
    Preparation preparation(node, store_, may_rewrite_);
    try {
      if (node.op->prepare) node.prepared = node.op->prepare(preparation);
    } catch (const Error& error) {
      throw blamed(node, {}, error.code(), error.what());
    }
    for (uint32_t i = 0; i < node.inputs.size(); ++i) {
      const bool packed = std::ranges::count(preparation.packed_inputs, i) > 0;
      const bool may_be_unaligned = packed || std::ranges::count(preparation.late_inputs, i) > 0 ||
                                    (i == 0 && node.op->traits.reads_unaligned);
      note_reader(node.inputs[i], !packed, !may_be_unaligned);
    }
  }

  void note_outputs(const Graph& graph) {
    for (const Edge* output : graph.outputs) note_reader(output, true, true);
  }

  /// Settles a constant as soon as its last reader is known, which keeps the peak of memory low.
  void note_reader(const Edge* edge, bool reads_elements, bool needs_alignment) {
    if (!edge || !edge->constant) return;
    Constant& constant = *edge->constant;
    Readers& readers = readers_.at(&constant);
    if (const std::lock_guard lock(mutex_); true) {
      readers.read_elements |= reads_elements;
      readers.need_alignment |= needs_alignment;
      if (--readers.unvisited > 0) return;
    }
    if (!readers.read_elements) return constant.drop();
    if (readers.need_alignment) constant.align();
    constant.keep();
  }

  Model& model_;
  bool may_rewrite_;
  std::unordered_map<const Constant*, Readers> readers_;
  Mutex mutex_;  // of each Readers
  // Estimates of what will be packed, and of what will be copied out of files after that.
  size_t packable_bytes_ = 0;
  size_t copied_bytes_ = 0;
  std::shared_ptr<WeightStore> store_;
};

}  // namespace

void prepare_constants(Model& model, const Options& options) {
  // Whether a model fits its memory limit must not depend on how threads interleave, and workers do not have
  // the session's allocator.
  const int threads = MemorySource::current() ? 1 : granted_threads(options.threads);
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(threads);
  const BusyPeriod busy(pool.get());
  Preparer(model, options.rewrite).run(threads);
  for (const auto& constant : model.input_defaults) {
    constant->align();
    constant->keep();
  }
}

}  // namespace lissom

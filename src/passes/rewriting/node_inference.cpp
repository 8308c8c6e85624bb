#include "passes/rewriting/node_inference.h"

#include <algorithm>

#include "base/text.h"
#include "base/types/convert.h"
#include "ops/core/inference.h"
#include "ops/core/operator.h"
#include "ops/core/routine/builder.h"
#include "passes/rewriting/equality.h"

namespace lissom {
namespace {

class LoadInference final : public Inference {
 public:
  explicit LoadInference(const Node& applied) : Inference(applied) {
    for (size_t i = 0; i < input_count(); ++i) {
      if (has_input(i)) inputs_[i] = node.inputs[i]->inferred;
    }
  }

  void store() {
    apply_rule(false);
    for (size_t i = 0; i < output_count(); ++i) {
      if (has_output(i)) node.outputs[i]->inferred = std::move(outputs_[i]);
    }
  }

  std::optional<Tensor> peek_tensor(size_t input) override {
    if (!has_input(input) || !node.inputs[input]->constant) return std::nullopt;
    const Tensor& tensor = node.inputs[input]->constant->tensor;
    return node.inputs[input]->constant->file ? converted(tensor, tensor.type()) : tensor;
  }

 private:
  void demand(size_t /*input*/) override {}
};

std::string describe_inputs(const Node& node) {
  std::string list;
  for (const Edge* input : node.inputs.slice(0, node.inputs.size() - node.capture_count)) {
    if (!input) {
      append_item(list, "none");
    } else if (input->inferred.dims) {
      append_item(list, format_text("{}{}", input->inferred.type, *input->inferred.dims));
    } else {
      append_item(list, input->inferred.type == ElementType::undefined ? "?" : name_of(input->inferred.type));
    }
  }
  return list;
}

/// The edge's elements, if its rule has given them as numbers.
std::shared_ptr<Constant> from_inferred(const Inferred& inferred) {
  if (!inferred.values || !inferred.dims) return nullptr;
  const std::optional<Shape> values = to_numbers(*inferred.values);
  const std::optional<Shape> shape = to_numbers(*inferred.dims);
  return values && shape ? Constant::of(Tensor::of<int64_t>(*shape, *values)) : nullptr;
}

/// An output of a folded node, with an origin by which other sessions of the file find it.
std::shared_ptr<Constant> result_of(const Node& node, size_t output, Tensor tensor) {
  if (tensor.byte_size() < min_weight_bytes) return Constant::of(std::move(tensor));
  std::vector<const Constant*> sources;
  for (const Edge* input : node.inputs) sources.push_back(input ? input->constant.get() : nullptr);
  return Constant::derived(LazyTensor(std::move(tensor)),
                           format_text("{} {} {}", node.type, hash_of_attributes(node), output), sources);
}

}  // namespace

void infer(const Node& node) {
  try {
    LoadInference(node).store();
  } catch (const Error& error) {
    const ErrorCode code =
        error.code() == ErrorCode::invalid_argument ? ErrorCode::invalid_graph : error.code();
    throw blamed(node, describe_inputs(node), code, error.what());
  }
}

void complete_declared_outputs(Graph& graph, std::span<const std::shared_ptr<const OperatorSource>> sources) {
  std::vector<Inferred> proven;
  for (const auto& edge : graph.edges) proven.push_back(edge->inferred);
  for (size_t i = 0; i < graph.declared_inputs.size(); ++i) {
    Inferred& inferred = graph.inputs[i]->inferred;
    const ValueType& declared = graph.declared_inputs[i].type;
    if (inferred.kind != ValueKind::tensor || inferred.dims || !declared.shape) continue;
    inferred.dims.emplace();
    for (const Dimension& dimension : *declared.shape)
      inferred.dims->push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim::unknown());
  }
  bool consistent = true;
  try {
    for (const auto& node : graph.nodes) {
      if (node->op) infer(*node);
      for (const auto& source : sources) source->promise_shapes(*node);
    }
  } catch (const Error&) {
    consistent = false;
  }
  for (size_t i = 0; consistent && i < graph.declared_outputs.size(); ++i) {
    const std::optional<Dims>& dims = graph.outputs[i]->inferred.dims;
    auto& shape = graph.declared_outputs[i].type.shape;
    if (dims && !shape) shape.emplace(dims->size());
    for (size_t axis = 0; dims && shape->size() == dims->size() && axis < dims->size(); ++axis) {
      if ((*dims)[axis].known() && (*shape)[axis].size < 0) (*shape)[axis] = {.size = (*dims)[axis].value()};
    }
  }
  for (size_t i = 0; i < proven.size(); ++i) graph.edges[i]->inferred = std::move(proven[i]);
}

std::vector<std::shared_ptr<Constant>> evaluate(const Node& node, const FoldLimits& limits) {
  int64_t input_bytes = 0;
  for (const Edge* input : node.inputs) {
    if (input) input_bytes += static_cast<int64_t>(input->constant->tensor.byte_size());
  }
  RoutineBuilder builder(1, limits.slack + limits.growth * input_bytes);
  builder.start();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Edge* input = node.inputs[i];
    if (input && !(i == 0 && node.op->traits.reads_unaligned)) input->constant->align();
    builder.add_argument(input ? builder.add_constant(input->constant->tensor.get()) : Operand());
  }
  const Routine& routine = builder.bind(node);
  if (routine.body) return {};

  std::vector<std::shared_ptr<Constant>> constants(routine.results.size());
  for (size_t i = 0; i < constants.size(); ++i) {
    const Operand& result = routine.results[i];
    if (!node.outputs[i]) continue;
    if (result.kind != ValueKind::tensor) return {};
    const int64_t bytes = result.size() * static_cast<int64_t>(size_of(result.type));
    if (bytes == 0) {  // it may lie in a temporary that no step wrote
      constants[i] = Constant::of(Tensor(result.type, result.shape));
      continue;
    }
    const auto stored = static_cast<int64_t>(routine.buffers[result.ref.buffer].value.tensor().byte_size());
    if (bytes > std::max(stored, limits.broadcast)) return {};
    const auto is_copied = [&](const Edge* input) {
      return input && input->uses > 1 && input->constant->tensor.size() == result.size();
    };
    if (bytes > limits.copy && std::ranges::any_of(node.inputs, is_copied)) return {};
    const Tensor elements = *elements_of(result, routine.buffers);
    constants[i] = result_of(
        node, i, result.type == ElementType::string || bytes < stored ? elements.clone() : elements);
  }
  for (const Edge* input : node.inputs) {
    if (input) input->constant->release_pages();
  }
  return constants;
}

std::vector<std::shared_ptr<Constant>> fold(const Node& node, const FoldLimits& limits) {
  if (node.outputs.size() == 1 && node.outputs[0] && (limits.from_sizes || node.type == "Shape")) {
    if (std::shared_ptr<Constant> constant = from_inferred(node.outputs[0]->inferred))
      return {std::move(constant)};
  }
  const bool constant_inputs =
      std::ranges::all_of(node.inputs, [](const Edge* edge) { return !edge || edge->constant; });
  if (!constant_inputs || node.op->traits.random || node.op->traits.expands_weights || node.has_subgraphs())
    return {};
  return evaluate(node, limits);
}

}  // namespace lissom

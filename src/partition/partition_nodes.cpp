#include "partition/partition_nodes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/graph_copy.h"
#include "ops/core/binding.h"
#include "ops/core/schema.h"
#include "partition/holding_back.h"
#include "partition/locations.h"
#include "partition/run_log.h"

namespace lissom {
namespace {

struct Destination {
  const Device* device = nullptr;  // null for the host
  std::string value;
  std::optional<size_t> output;  // of the model, which may stay where it is
};

/// What was proven of the nodes that these replace still holds.
void keep_inferred(Inference& op) {
  for (size_t i = 0; i < op.output_count(); ++i) {
    const Inferred& inferred = op.node.outputs[i]->inferred;
    if (inferred.type == ElementType::undefined) continue;
    op.set_type(i, inferred.type);
    if (inferred.dims) op.set_dims(i, *inferred.dims);
  }
}

int64_t bytes_in(std::span<const Value> values) {
  size_t bytes = 0;
  for (const Value& value : values) bytes += value.any_tensor().byte_size();
  return static_cast<int64_t>(bytes);
}

/// Later nodes have relied on these sizes, which may come from a model's declarations.
void check_result(const Value& value, const Edge& edge, const Provider& provider) {
  if (!edge.inferred.dims) return;
  const Dims& dims = *edge.inferred.dims;
  const Shape& shape = value.any_tensor().shape();
  const auto fits = [](Dim dim, int64_t size) { return !dim.known() || dim.value() == size; };
  if (std::ranges::equal(dims, shape, fits)) return;
  fail(ErrorCode::fail, "{} gave '{}' the shape {}, but in the model it has {}", provider.name(), edge.name,
       shape, dims);
}

void bind_partition(Binding& op) {
  std::vector<Operand> arguments;
  for (size_t i = 0; i < op.input_count(); ++i) arguments.push_back(op.input(i));
  std::vector<Ref> results;
  for (size_t i = 0; i < op.output_count(); ++i) results.push_back(op.dynamic_output(i));
  op.step([node = &op.node, prepared = op.prepared<PreparedPartition>(), arguments, results](Run& run) {
    RunLog& log = RunLog::current();
    std::vector<Value> inputs, outputs = log.targets[prepared->index];
    for (const Operand& argument : arguments) inputs.push_back(run.value(argument));
    outputs.resize(results.size());
    Placement::Part& figures = log.parts[prepared->index];
    figures.seconds += log.step(node->name, [&] { prepared->partition->run(inputs, outputs, log); });
    figures.bytes_in += bytes_in(inputs);
    figures.bytes_out += bytes_in(outputs);
    for (size_t i = 0; i < results.size(); ++i) {
      check_result(outputs[i], *node->outputs[i], prepared->provider);
      run.set_value(results[i], std::move(outputs[i]));
    }
  });
}

/// A second input is a copy of the first that is on the host already.
void bind_transfer(Binding& op) {
  const Destination* to = op.prepared<Destination>();
  if (!to->device && op.kind(0) != ValueKind::device) return op.set_output(0, op.strided_input(0));
  // What follows from shapes alone, such as positions, is copied once for the plan.
  const bool repeats = op.peek_tensor(0).has_value();
  op.step([node = &op.node, to, from = op.input(0), on_host = op.input_count() > 1 ? op.input(1) : Operand(),
           result = op.dynamic_output(0), kept = repeats ? std::make_shared<Value>() : nullptr](Run& run) {
    RunLog& log = RunLog::current();
    Value value = kept && kept->device() ? *kept : run.value(from);
    log.step(node->name, [&] {
      if (to->output && log.stays_on_device(*to->output)) return;
      value = on_host ? run.owned_value(on_host) : log.move(value, to->device, to->value);
    });
    if (kept) *kept = value;
    run.set_value(result, std::move(value));
  });
}

/// Gives Shape and Size a tensor without elements in place of one on a device.
void bind_outline(Binding& op) {
  if (op.kind(0) != ValueKind::device) return op.set_output(0, op.strided_input(0));
  op.step([node = &op.node, from = op.input(0), result = op.dynamic_output(0)](Run& run) {
    RunLog::current().step(node->name, [&] {
      const Tensor handle = run.value(from).any_tensor();
      run.set_value(result, Tensor::view(handle.type(), handle.shape(), nullptr));
    });
  });
}

constexpr Operator offload_operator(const char* name, void (*bind)(Binding&)) {
  return {.name = name,
          .domain = internal_domain,
          .inputs = "inputs:any*",
          .outputs = "outputs:any*",
          .infer = keep_inferred,
          .bind = bind,
          .traits = {.random = true}};  // never evaluated at bind, where there is no run to log
}

constexpr Operator partition_operator = offload_operator("ProviderPartition", bind_partition);
constexpr Operator transfer_operator = offload_operator("Transfer", bind_transfer);
constexpr Operator outline_operator = offload_operator("Outline", bind_outline);

Node offload_node(const Operator& op, std::string name, Edges inputs, Edges outputs) {
  return {.type = op.name,
          .domain = op.domain,
          .name = std::move(name),
          .opset = 1,
          .inputs = std::move(inputs),
          .outputs = std::move(outputs),
          .op = &op,
          .schema = &schema_of(op, 1)};
}

class TransferInserter {
 public:
  TransferInserter(Graph& graph, size_t& count) : graph_(graph), count_(count), roams_(graph.edges.size()) {}

  void let_roam(const Edge* edge) { roams_[edge->id] = !edge->constant; }

  void connect_nodes() {
    for (auto& node : std::exchange(graph_.nodes, {})) {
      if (const PreparedPartition* prepared = prepared_partition(*node)) {
        connect_partition(*node, *prepared);
      } else if (is_one_of(*node, "If")) {
        connect_branches(*node);
      } else {
        for (size_t i = 0; i < first_passed_input(*node); ++i)
          node->inputs[i] = reads_only_shape(*node) ? outline(node->inputs[i]) : on_host(node->inputs[i]);
        for_each_subgraph(*node, [&](Graph& body) { connect_body(*node, body); });
      }
      graph_.nodes.push_back(std::move(node));
    }
  }

  void connect_model_outputs() {
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      Edge*& output = graph_.outputs[i];
      if (!roams(output)) continue;
      const auto copy = moved_.find({output, nullptr});
      output = transfer(output, {nullptr, graph_.declared_outputs[i].name, i});
      if (copy != moved_.end()) output->producer->inputs.push_back(copy->second);
    }
    graph_.prune();
  }

 private:
  bool roams(const Edge* edge) const { return edge && edge->id < roams_.size() && roams_[edge->id]; }

  void connect_partition(Node& node, const PreparedPartition& prepared) {
    const Device* device = prepared.provider.device();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge*& input = node.inputs[i];
      const Residence wanted = prepared.partition->residences[i];
      const bool is_neighbour = input->producer && provider_of(*input->producer) == &prepared.provider;
      if (wanted == Residence::host) input = on_host(input);
      if (wanted == Residence::device && !is_neighbour) input = moved(input, device);
    }
    for (const Edge* output : node.outputs) roams_[output->id] = device != nullptr;
  }

  /// A branch is spliced into the plan, so its captures and its results can stay where they are.
  void connect_branches(Node& node) {
    node.inputs[0] = on_host(node.inputs[0]);
    for_each_subgraph(node, [&](Graph& branch) {
      TransferInserter inserter(branch, count_);
      for (size_t i = 0; i < branch.inputs.size(); ++i) {
        if (i + 1 < node.inputs.size() && roams(node.inputs[i + 1])) inserter.let_roam(branch.inputs[i]);
      }
      inserter.connect_nodes();
      for (size_t i = 0; i < std::min(node.outputs.size(), branch.outputs.size()); ++i) {
        if (node.outputs[i] && inserter.roams(branch.outputs[i])) let_roam(node.outputs[i]);
      }
      branch.prune();
    });
  }

  /// A capture or a carried value that the body reads on a device alone goes there once, before the first
  /// trip.
  void connect_body(Node& node, Graph& body) {
    const std::vector<Demand> demands = demands_in(body);
    const size_t first = first_passed_input(node), first_capture = node.inputs.size() - node.capture_count;
    TransferInserter inserter(body, count_);
    std::vector<bool> stays(body.outputs.size());
    for (size_t i = first; i < node.inputs.size(); ++i) {
      const Edge* passed = passed_input(node, i, body);
      const Device* device = passed && node.inputs[i] ? demands[passed->id].best_device() : nullptr;
      node.inputs[i] = device ? moved(node.inputs[i], device) : on_host(node.inputs[i]);
      if (!device) continue;
      inserter.let_roam(passed);
      // The body's first output is its condition.
      const size_t carried = i - first;
      if (i >= first_capture || carried + 1 >= stays.size()) continue;
      stays[carried + 1] = true;
      if (carried < node.outputs.size() && node.outputs[carried]) let_roam(node.outputs[carried]);
    }
    inserter.connect_nodes();
    for (size_t i = 0; i < stays.size(); ++i) {
      if (!stays[i]) body.outputs[i] = inserter.on_host(body.outputs[i]);
    }
    body.prune();
  }

  Edge* on_host(Edge* edge) { return roams(edge) ? moved(edge, nullptr) : edge; }

  Edge* moved(Edge* edge, const Device* device) {
    Edge*& result = moved_[{edge, device}];
    if (!result) result = transfer(edge, {device, edge->name});
    return result;
  }

  Edge* outline(Edge* edge) { return roams(edge) ? add(outline_operator, edge)->outputs[0] : edge; }

  Edge* transfer(Edge* edge, Destination destination) {
    Node* node = add(transfer_operator, edge);
    node->prepared = std::make_shared<Destination>(std::move(destination));
    return node->outputs[0];
  }

  Node* add(const Operator& op, Edge* input) {
    Edge* result = graph_.add_edge(input->name);
    result->inferred = input->inferred;
    const std::string name = format_text("{} {} of {}", op.name, ++count_, input->name);
    return graph_.add_node(offload_node(op, name, {input}, {result}));
  }

  Graph& graph_;
  size_t& count_;            // of the nodes added to the whole model, whose names must differ
  std::vector<bool> roams_;  // by Edge::id: whether it may be on a device
  std::map<std::pair<const Edge*, const Device*>, Edge*> moved_;
};

}  // namespace

Node partition_node(const Provider& provider, std::unique_ptr<ProviderPartition> partition, size_t index,
                    Edges inputs, Edges outputs) {
  Node node = offload_node(partition_operator, format_text("part {}", index + 1), std::move(inputs),
                           std::move(outputs));
  node.type = provider.name();
  node.prepared =
      std::make_shared<PreparedPartition>(PreparedPartition{provider, std::move(partition), index});
  return node;
}

const PreparedPartition* prepared_partition(const Node& node) {
  return node.op == &partition_operator ? static_cast<const PreparedPartition*>(node.prepared.get())
                                        : nullptr;
}

const Provider* provider_of(const Node& node) {
  const PreparedPartition* prepared = prepared_partition(node);
  return prepared ? &prepared->provider : nullptr;
}

ProviderPartition* partition_of(const Node& node) {
  const PreparedPartition* prepared = prepared_partition(node);
  return prepared ? prepared->partition.get() : nullptr;
}

void insert_transfers(Graph& graph) {
  size_t count = 0;
  TransferInserter inserter(graph, count);
  for (const Edge* input : graph.inputs) inserter.let_roam(input);
  inserter.connect_nodes();
  inserter.connect_model_outputs();
}

}  // namespace lissom

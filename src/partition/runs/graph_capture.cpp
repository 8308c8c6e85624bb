#include "partition/runs/graph_capture.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/check.h"
#include "partition/partition_nodes.h"

namespace lissom {
namespace {

constexpr const char* graph_id_key = "gpu_graph_id";
constexpr int no_graph = -1;
/// ONNX Runtime's limit on the runs that a provider may take to warm up and capture.
constexpr int most_capture_runs = 8;

int graph_id_in(const NamedTexts& settings) {
  int id = 0;
  for (const auto& [key, text] : settings) {
    if (key != graph_id_key || text.empty()) continue;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), id);
    check(problem == std::errc() && end == text.data() + text.size(), "{} must be an integer, not '{}'", key,
          text);
  }
  return id;
}

/// Why the graph cannot be captured, or nothing.
std::string obstacle_to_capture(const Graph& graph, const Provider& provider) {
  if (!provider.device()) return "it has no memory of its own";
  for (const auto& node : graph.nodes) {
    if (node->has_subgraphs())
      return format_text("the model has control flow nodes, such as '{}'", node->label());
  }
  for (const auto& node : graph.nodes) {
    const Provider* runner = provider_of(*node);
    if (runner ? runner == &provider : provider.recorder()->allows_cpu_nodes()) continue;
    return format_text("not all nodes are assigned to it: '{}' runs on {}", node->label(),
                       runner ? runner->name() : "the CPU");
  }
  const std::string value = first_transferred_value(graph);
  if (value.empty()) return {};
  return format_text("not all compute nodes are assigned to it, so '{}' would be copied to or from the CPU",
                     value);
}

bool is_any_tensor(const Value& value) { return value.kind() == ValueKind::tensor || value.device(); }

bool lies_on(const Value& value, const Device& device) {
  return value.device() && value.device()->is_same(device);
}

Value without_owner(const Value& value) {
  const Tensor& tensor = value.any_tensor();
  return Value::on_device(Tensor::view(tensor.type(), tensor.shape(), tensor.data()),
                          value.device()->shared_from_this());
}

bool has_form_of(const Value& given, const Value& fixed) {
  return is_any_tensor(given) && given.any_tensor().type() == fixed.any_tensor().type() &&
         given.any_tensor().shape() == fixed.any_tensor().shape();
}

bool is_same_tensor(const Value& given, const Value& fixed) {
  return has_form_of(given, fixed) && (fixed.any_tensor().size() == 0 || share_memory(given, fixed));
}

/// False also where that is not quickly known.
bool has_elements_of(const Value& given, const Value& fixed) {
  if (fixed.kind() != ValueKind::tensor)
    return fixed.kind() == ValueKind::none && given.kind() == fixed.kind();
  if (!has_form_of(given, fixed) || fixed.tensor().type() == ElementType::string) return false;
  const size_t bytes = fixed.tensor().byte_size();
  return bytes == 0 || std::memcmp(to_host(given).tensor().data(), fixed.tensor().data(), bytes) == 0;
}

void require_fit(bool fits, int id, const char* what, const char* role, const std::string& name) {
  check(fits,
        "graph {} was captured with another {} for {} '{}'. Update the first tensor in place, release the "
        "graph, "
        "or set {} to another number, or to -1 for a run without a graph",
        id, what, role, name, graph_id_key);
}

/// The next replay overwrites the results, so the caller gets copies.
void hand_out(std::span<const Value> results, std::span<Value> outputs, const RunOptions& options) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& result = results[i];
    if (is_any_tensor(outputs[i]) && is_any_tensor(result) &&
        result.any_tensor().type() != ElementType::string) {
      copy_tensor(result, outputs[i]);
    } else {
      const bool stays = i < options.output_devices.size() && options.output_devices[i];
      outputs[i] = result.device() && !stays ? to_host(result) : result.clone();
    }
  }
}

}  // namespace

GraphCapture::GraphCapture(const Graph& graph, const Provider& provider)
    : provider_(provider), recorder_(*provider.recorder()) {
  if (const std::string obstacle = obstacle_to_capture(graph, provider); !obstacle.empty()) {
    fail(ErrorCode::fail, "this session cannot use the graph capture feature of {}, since {}",
         provider.name(), obstacle);
  }
  const std::vector<Demand> demands = demands_in(graph);
  for (const Edge* input : graph.inputs) {
    Input& added = inputs_.emplace_back(Input{input->name, demands[input->id]});
    added.demand.is_read_on_host |= !added.demand.device && std::ranges::count(graph.outputs, input) > 0;
  }
  for (const ValueInfo& output : graph.declared_outputs) output_names_.push_back(output.name);
}

void GraphCapture::run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options,
                       Execute execute) {
  NamedTexts settings = options.provider_settings ? *options.provider_settings : NamedTexts();
  if (const int id = graph_id_in(settings); id != no_graph) {
    const std::lock_guard lock(mutex_);
    // A plug-in may keep a graph for each thread. They then share their buffers, and take turns.
    const bool is_captured = recorder_.is_captured(id);
    Captured& graph = graphs_[id];
    if (graph.results.empty()) {
      if (is_captured)
        fail(ErrorCode::fail, "the capture of graph {} has failed: set {} to another number", id,
             graph_id_key);
      fix_buffers(graph, inputs, outputs);
    }
    if (feed(graph, id, inputs, outputs)) {
      is_captured ? recorder_.replay(id) : capture(graph, id, options, execute);
      return hand_out(graph.results, outputs, options);
    }
  }
  settings.emplace_back(graph_id_key, "-1");
  RunOptions uncaptured = options;
  uncaptured.provider_settings = &settings;
  execute(inputs, outputs, uncaptured, nullptr);
}

void GraphCapture::release(int id) {
  const std::lock_guard lock(mutex_);
  if (recorder_.release(id)) graphs_.erase(id);
}

void GraphCapture::fix_buffers(Captured& graph, std::span<const Value> inputs,
                               std::span<const Value> outputs) const {
  const Device& device = *provider_.device();
  graph = {};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& input = inputs[i];
    if (!inputs_[i].demand.device) {
      graph.inputs.push_back(to_host(input).clone());
    } else if (lies_on(input, device)) {
      graph.inputs.push_back(without_owner(input));
    } else {
      graph.inputs.push_back(device.allocate(input.any_tensor().type(), input.any_tensor().shape()));
    }
  }
  for (const Value& output : outputs)
    graph.targets.push_back(lies_on(output, device) ? without_owner(output) : Value());
}

/// Returns false if the graph does not serve this run: what the host reads is fixed in it, and has changed.
bool GraphCapture::feed(Captured& graph, int id, std::span<const Value> inputs,
                        std::span<const Value> outputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& fixed = graph.inputs[i];
    const std::string& name = inputs_[i].name;
    if (is_any_tensor(fixed)) require_fit(has_form_of(inputs[i], fixed), id, "shape", "input", name);
    if (inputs_[i].demand.is_read_on_host && !has_elements_of(inputs[i], fixed)) return false;
    if (!fixed.device()) continue;
    if (!fixed.any_tensor().owner().use_count())
      require_fit(is_same_tensor(inputs[i], fixed), id, "buffer", "input", name);
    copy_tensor(inputs[i], fixed);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (graph.targets[i].device())
      require_fit(is_same_tensor(outputs[i], graph.targets[i]), id, "buffer", "output", output_names_[i]);
  }
  return true;
}

void GraphCapture::capture(Captured& graph, int id, const RunOptions& options, Execute execute) const {
  const std::vector<const Device*> devices(graph.targets.size(), provider_.device());
  RunOptions captured = options;
  captured.output_devices = devices;
  std::vector<Value> results;
  graph.results.clear();
  try {
    for (int runs = 0; runs == 0 || !recorder_.is_captured(id); ++runs) {
      if (runs == most_capture_runs)
        fail(ErrorCode::fail, "graph capture did not complete after {} runs on {}", runs, provider_.name());
      results = graph.targets;  // which also returns the last run's blocks to the pool
      execute(graph.inputs, results, captured, &graph.pool);
    }
  } catch (...) {
    recorder_.release(id);  // the provider has kept the part that it got
    throw;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!share_memory(results[i], graph.targets[i])) graph.targets[i] = {};
  }
  graph.results = std::move(results);
}

}  // namespace lissom

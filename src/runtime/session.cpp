#include "lissom/session.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/features.h"
#include "base/memory/source.h"
#include "base/os/os.h"
#include "base/threads/float_mode.h"
#include "base/threads/mutex.h"
#include "base/threads/polling.h"
#include "base/threads/thread_count.h"
#include "format/known_opsets.h"
#include "format/onnx/reader.h"
#include "format/tensor_storage.h"
#include "lissom/device.h"
#include "lissom/system.h"
#include "passes/pipeline.h"
#include "runtime/execute/executor.h"
#include "runtime/profile/trace.h"
#include "runtime/signature.h"

namespace lissom {
namespace {

bool is_aligned(const Value& value) {
  if (value.kind() == ValueKind::sequence) return std::ranges::all_of(value.items(), is_aligned);
  if (value.kind() == ValueKind::map) return is_aligned(value.map_keys()) && is_aligned(value.map_values());
  if (value.kind() != ValueKind::tensor) return true;
  const size_t alignment = std::clamp<size_t>(size_of(value.tensor().type()), 1, 8);
  return (reinterpret_cast<uintptr_t>(value.tensor().data()) & (alignment - 1)) == 0;
}

/// Whether a sequence has maps that view one table of keys and one of values, and nothing else does. ZipMap's
/// do.
bool are_rows_of_own_tables(std::span<const Value> items) {
  for (const Value& item : items) {
    if (item.kind() != ValueKind::map) return false;
    for (const auto part : {&Value::map_keys, &Value::map_values}) {
      const std::shared_ptr<const void>& owner = (item.*part)().owner();
      if (owner != (items[0].*part)().owner() || owner.use_count() != std::ssize(items)) return false;
    }
  }
  return !items.empty();
}

/// Whether a caller who writes to the value could change an input, a constant or another output.
bool is_shared(const Value& value) {
  if (value.kind() == ValueKind::sequence) return !are_rows_of_own_tables(value.items());
  return (value.kind() != ValueKind::tensor && !value.device()) ||
         value.any_tensor().owner().use_count() != 1;
}

/// Brings each output to where the caller wants it: into its `targets` entry, or else onto its device.
void deliver(std::span<Value> outputs, std::span<const Value> targets, const RunOptions& options) {
  // A result may be a view of an input that is also another output's target.
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].device() || share_memory(outputs[i], targets[i])) continue;
    for (size_t other = 0; other < outputs.size(); ++other) {
      if (share_memory(outputs[i], targets[other]) && !share_memory(outputs[other], targets[other]))
        outputs[i] = outputs[i].clone();
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (targets[i].device()) {
      copy_tensor(outputs[i], targets[i]);
      outputs[i] = targets[i];
    } else if (i < options.output_devices.size() && options.output_devices[i]) {
      outputs[i] = to_device(outputs[i], *options.output_devices[i]);
    }
  }
}

/// Lets a program that runs another learn that Lissom did its work.
void report_session(std::string_view source) {
  const char* path = std::getenv("LISSOM_REPORT");
  std::FILE* file = path ? os::open_file(path, "ab") : nullptr;
  if (!file) return;
  std::string line(source);
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, '?');
  std::fprintf(file, "%s\n", line.c_str());
  std::fclose(file);
}

void list_operators(const Graph& graph, std::vector<std::string>& operators) {
  for (const auto& node : graph.nodes) {
    operators.push_back(node->type);
    for_each_subgraph(*node, [&](const Graph& subgraph) { list_operators(subgraph, operators); });
  }
}

void release_file_pages(const Graph& graph) {
  for (const auto& edge : graph.edges) {
    if (edge->constant) edge->constant->release_pages();
  }
  for (const auto& node : graph.nodes)
    for_each_subgraph(*node, [](const Graph& subgraph) { release_file_pages(subgraph); });
}

}  // namespace

struct Session::State {
  explicit State(const Options& options)
      : memory{MemoryLimit::of(options.memory_limit), options.allocator},
        threads(granted_threads(options.threads)),
        flushes_subnormals(options.flush_subnormals),
        pool(thread_pool_for(threads)) {
    if (!options.trace_prefix.empty()) trace.emplace(options.trace_prefix);
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    try {
      collect_provider_events();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "lissom: warning: %s\n", error.what());
    }
  }

  /// `phase` names the reading in a trace.
  void load(const char* phase, FunctionRef<Model()> read, const Options& options) {
    const bool holds_weights = memory.allocator && memory.allocator->holds_weights();
    const MemorySource loading = {memory.limit, holds_weights ? memory.allocator : nullptr};
    const MemorySource::Scope scope(loading);
    const Trace::Time start = Trace::now();
    Model source = read();
    if (trace) trace->add_phase(phase, start);
    const Trace::Time compiling = Trace::now();
    adopt(compile(std::move(source), options));
    if (trace) trace->add_phase("session_initialization", compiling);
  }

  void adopt(CompiledModel compiled) {
    offload = std::move(compiled.offload);
    model = std::move(compiled.model);
    input_names = {model.graph.declared_inputs, "input"};
    output_names = {model.graph.declared_outputs, "output"};
    if (trace && offload) offload->start_trace(trace->elapsed());
  }

  void collect_provider_events() {
    if (trace && offload) trace->add_events(offload->end_trace());
  }

  size_t required_inputs() const { return model.graph.declared_inputs.size() - model.input_defaults.size(); }

  /// Returns the inputs themselves if they are complete and aligned, and otherwise such a copy in `store`.
  std::span<const Value> checked_inputs(std::span<const Value> inputs, std::vector<Value>& store) const {
    const std::vector<ValueInfo>& declared = model.graph.declared_inputs;
    check(inputs.size() <= declared.size(), "{} inputs were given, but the model has {}", inputs.size(),
          declared.size());
    const Graph& graph = model.general_graph ? *model.general_graph : model.graph;
    bool ready = inputs.size() == declared.size() && model.input_defaults.empty();
    for (size_t i = 0; ready && i < inputs.size(); ++i) {
      ready = is_aligned(inputs[i]) && !stands_for_scalar(inputs[i], *graph.inputs[i]);
    }
    if (!ready) {
      store.resize(declared.size());
      for (size_t i = 0; i < store.size(); ++i) {
        if (i < inputs.size()) store[i] = is_aligned(inputs[i]) ? inputs[i] : inputs[i].clone();
        if (stands_for_scalar(store[i], *graph.inputs[i])) store[i] = store[i].tensor().reshaped({});
        if (i >= required_inputs() && store[i].kind() == ValueKind::none) {
          store[i] = model.input_defaults[i - required_inputs()]->tensor.get();
        }
      }
      inputs = store;
    }
    for (size_t i = 0; i < inputs.size(); ++i) check_input(declared[i], *graph.inputs[i], inputs[i]);
    return inputs;
  }

  void execute(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
    const auto on_device = [](const Value& value) { return value.kind() == ValueKind::device; };
    if (!offload && options.output_devices.empty() && std::ranges::none_of(inputs, on_device) &&
        std::ranges::none_of(outputs, on_device)) {
      return execute_graph(inputs, outputs, options);
    }
    const std::vector<Value> targets(outputs.begin(), outputs.end());
    const auto work = [&](std::span<const Value> given, std::span<Value> results) {
      std::ranges::replace_if(results, on_device, Value());
      execute_graph(given, results, options);
    };
    if (offload) {
      offload->run(inputs, outputs, options, work);
    } else {
      std::vector<Value> on_host;
      for (const Value& input : inputs) on_host.push_back(to_host(input));
      work(on_host, outputs);
    }
    deliver(outputs, targets, options);
  }

  void execute_graph(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
    const bool is_general = model.general_graph && !fits_scalars(inputs, model.graph);
    std::vector<std::unique_ptr<Executor>>& idle = idle_executors[is_general];
    std::unique_ptr<Executor> executor;
    if (const std::lock_guard lock(mutex); !idle.empty()) {
      executor = std::move(idle.back());
      idle.pop_back();
    }
    if (!executor)
      executor = std::make_unique<Executor>(is_general ? *model.general_graph : model.graph, threads);
    const BusyPeriod busy(pool.get());
    executor->execute(inputs, outputs, options);
    if (memory.allocator) executor->release_memory();  // so that other sessions can use it
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(executor));
  }

  void execute_traced(std::span<const Value> inputs, std::span<Value> outputs, RunOptions options) {
    std::vector<StepProfile> steps;
    if (!options.profile) options.profile = &steps;
    const size_t earlier = options.profile->size();
    const Trace::Time start = Trace::now();
    execute(inputs, outputs, options);
    trace->add_run(start, std::span(*options.profile).subspan(earlier));
  }

  std::shared_ptr<const Offload> offload;  // outlives the partitions that the model holds
  Model model;
  NameIndex input_names, output_names;
  std::optional<Trace> trace;
  MemorySource memory;
  int threads;
  bool flushes_subnormals;
  bool is_outline = false;
  std::shared_ptr<ThreadPool> pool;  // from the start, since its workers pack the weights too
  Mutex mutex;
  /// For the graph and for the general one: an executor for each caller that has run at the same time.
  std::vector<std::unique_ptr<Executor>> idle_executors[2];
};

Session::Session(const std::string& path, const Options& options) : state_(std::make_shared<State>(options)) {
  state_->load("model_loading_uri", [&] { return read_onnx_file(path, options); }, options);
  report_session(path);
}

Session::Session(std::span<const std::byte> bytes, const Options& options)
    : state_(std::make_shared<State>(options)) {
  state_->load("model_loading_array", [&] { return read_onnx_bytes(bytes, options); }, options);
  report_session(format_text("({} bytes in memory)", bytes.size()));
}

Session::Session(Model&& model, const Options& options) : state_(std::make_shared<State>(options)) {
  state_->load("model_loading_proto", [&] { return std::move(model); }, options);
  report_session("(a model in memory)");
}

Session::Session(CompiledModel&& compiled, const Options& options)
    : state_(std::make_shared<State>(options)) {
  state_->adopt(std::move(compiled));
  report_session("(a compiled model)");
}

Session::Session(std::shared_ptr<State> state) : state_(std::move(state)) {}

Session Session::outline(Model&& model) {
  auto state = std::make_shared<State>(Options{.threads = 1});
  state->is_outline = true;
  // It keeps no weight alive.
  model.graph.outputs.clear();
  model.graph.prune();
  std::ranges::fill(model.input_defaults, nullptr);
  state->adopt({.model = std::move(model)});
  return Session(std::move(state));
}

std::span<const ValueInfo> Session::inputs() const {
  return std::span(state_->model.graph.declared_inputs).first(state_->required_inputs());
}

std::span<const ValueInfo> Session::overridable_inputs() const {
  return std::span(state_->model.graph.declared_inputs).subspan(state_->required_inputs());
}

std::span<const ValueInfo> Session::outputs() const { return state_->model.graph.declared_outputs; }

const Metadata& Session::metadata() const { return state_->model.metadata; }

std::optional<int> Session::opset(std::string_view domain) const {
  const OpsetImport* import = find_import(state_->model.opsets, domain);
  return import ? std::optional(import->version) : std::nullopt;
}

size_t Session::input_index(std::string_view name) const { return state_->input_names.position_of(name); }

size_t Session::output_index(std::string_view name) const { return state_->output_names.position_of(name); }

std::vector<Value> Session::run(const std::vector<Feed>& feeds, const RunOptions& options) const {
  std::vector<Value> values(state_->model.graph.declared_inputs.size());
  for (const Feed& feed : feeds) {
    Value& value = values[input_index(feed.name)];
    check(value.kind() == ValueKind::none, "input '{}' is given twice", feed.name);
    value = feed.value;
  }
  std::vector<Value> results(outputs().size());
  run_into(values, results, options);
  return results;
}

void Session::run_into(std::span<const Value> inputs, std::span<Value> results,
                       const RunOptions& options) const {
  if (state_->is_outline) fail(ErrorCode::fail, "the session cannot run until it is finalized");
  check(results.size() == outputs().size(), "there is room for {} outputs, but the model has {}",
        results.size(), outputs().size());
  const MemorySource::Scope scope(state_->memory);
  std::optional<FloatMode::Scope> flushing;
  if (state_->flushes_subnormals) flushing.emplace(FloatMode::current().flushing_subnormals());
  std::optional<Polling> polling;
  if (options.interrupted) polling.emplace(options.interrupted);
  std::vector<Value> completed;
  inputs = state_->checked_inputs(inputs, completed);

  SmallVector<bool, 16> given(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    given[i] = results[i].kind() == ValueKind::tensor || results[i].kind() == ValueKind::device;
    if (!given[i]) {
      results[i] = {};
      continue;
    }
    check(is_aligned(results[i]), "the tensor given for output '{}' is not aligned to its elements",
          outputs()[i].name);
  }

  if (state_->trace && state_->trace->recording()) {
    state_->execute_traced(inputs, results, options);
  } else {
    state_->execute(inputs, results, options);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (given[i]) continue;
    // A model's sparse constants are dense once it is read.
    if (outputs()[i].type.kind == ValueKind::sparse && results[i].kind() == ValueKind::tensor) {
      results[i] = linked<sparse_from_dense>()(results[i].tensor());
    } else if (is_shared(results[i])) {
      results[i] = results[i].clone();
    }
  }
}

std::vector<std::string> Session::operators() const {
  std::vector<std::string> operators;
  list_operators(state_->model.graph, operators);
  return operators;
}

Placement Session::placement() const { return state_->offload ? state_->offload->placement() : Placement(); }

Location Session::input_location(size_t input) const {
  return state_->offload ? state_->offload->input_locations.at(input) : Location();
}

Location Session::output_location(size_t output) const {
  return state_->offload ? state_->offload->output_locations.at(output) : Location();
}

void Session::release_captured_graph(int id) const {
  if (state_->offload) state_->offload->release_captured_graph(id);
}

std::string Session::end_trace() const {
  state_->collect_provider_events();
  return state_->trace ? state_->trace->finish() : "";
}

uint64_t Session::trace_start_time() const { return state_->trace ? state_->trace->start_time() : 0; }

void Session::trim() const {
  for (auto& executors : state_->idle_executors) {
    std::vector<std::unique_ptr<Executor>> idle;  // freed after the lock is released
    const std::lock_guard lock(state_->mutex);
    idle.swap(executors);
  }
  release_file_pages(state_->model.graph);
  if (state_->memory.allocator) state_->memory.allocator->trim();
  os::trim_heap();
}

}  // namespace lissom

#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/metadata.h"
#include "lissom/options.h"
#include "lissom/value.h"

namespace lissom {

struct CompiledModel;
struct Location;
struct Placement;

/// A value for the input with this name.
struct Feed {
  std::string_view name;
  Value value;
};

/// A loaded model. It never changes, so any number of threads may run it at once. Copies share it.
///
///     lissom::Session session("model.onnx");
///     auto outputs = session.run({{"x", lissom::Tensor::of<float>({1, 2}, {3, 4})}});
///     for (float y : outputs[0].values<float>()) std::cout << y << '\n';
class Session {
 public:
  /// Loads the file at a UTF-8 path, which may be rewritten or removed afterwards.
  explicit Session(const std::string& path, const Options& options = {});
  /// Loads a model from memory, which may be freed afterwards.
  explicit Session(std::span<const std::byte> bytes, const Options& options = {});

  // For Lissom's own front ends: both types are internal. See src/passes/pipeline.h.

  /// Compiles a model that was built by calls.
  explicit Session(Model&& model, const Options& options = {});
  /// Takes a model after the last stage. Options::memory_limit does not count the weights that it holds.
  explicit Session(CompiledModel&& compiled, const Options& options = {});
  /// Describes a model that is still being edited, and refuses to run.
  static Session outline(Model&& model);

  /// The inputs that a run needs.
  std::span<const ValueInfo> inputs() const;
  /// The inputs for which the model has a default.
  std::span<const ValueInfo> overridable_inputs() const;
  std::span<const ValueInfo> outputs() const;
  const Metadata& metadata() const;
  /// The version at which the model imports a domain, if it does. ONNX's default domain is "".
  std::optional<int> opset(std::string_view domain) const;

  /// The position in inputs() followed by overridable_inputs(). Throws, listing them, if there is none.
  size_t input_index(std::string_view name) const;
  /// The position in outputs(). Throws, listing them, if there is none.
  size_t output_index(std::string_view name) const;

  /// Returns all outputs, in the order of outputs(). Inputs are read in place and never written.
  /// Outputs own their memory, and outlive the session.
  std::vector<Value> run(const std::vector<Feed>& feeds, const RunOptions& options = {}) const;

  /// The same by position, without look-ups. `inputs` follows input_index(), and may end early or hold
  /// `none` where there is a default. `outputs` has an entry for each output: a tensor there is written
  /// in place, and must have the result's type and shape; `none` is replaced with the result. Any of
  /// the tensors may be on a device.
  void run_into(std::span<const Value> inputs, std::span<Value> outputs,
                const RunOptions& options = {}) const;

  /// The operator of each node that is left after rewrites, subgraphs included, in order.
  std::vector<std::string> operators() const;

  /// What runs where, and why, with the transfers of the last run. See placement.h.
  Placement placement() const;
  /// By input_index() and output_index(): where tensors are best given. See placement.h.
  Location input_location(size_t input) const;
  Location output_location(size_t output) const;

  /// Frees the graph that a provider has captured for runs with this gpu_graph_id, if there is one.
  void release_captured_graph(int id) const;

  /// Writes the trace that Options::trace_prefix asked for, stops tracing, and returns the file's path.
  /// Without this call the file is written when the session ends. Empty if there is no trace.
  std::string end_trace() const;
  /// When the trace began, in nanoseconds since 1970, or else 0.
  uint64_t trace_start_time() const;

  /// Returns to the system the plans, working memory and pages of files that earlier runs left for later
  /// ones.
  void trim() const;

 private:
  struct State;
  explicit Session(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace lissom

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lissom/tensor.h"

namespace lissom {

struct Model;

class Device;
class OperatorSource;
class Providers;

using NamedSizes = std::vector<std::pair<std::string, int64_t>>;
using NamedTexts = std::vector<std::pair<std::string, std::string>>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// The format of a saved model. By its name, it is `ort` if that ends in ".ort", and otherwise `onnx`.
enum class ModelFormat : uint8_t { by_name, onnx, ort };

/// A source of sessions' memory in place of the heap. Any thread may call it.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// A block that starts at a multiple of 64, and goes back with its last owner. Throws if there is none.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// The same for the working memory of a run, which goes back when the run ends.
  virtual std::shared_ptr<void> allocate_scratch(size_t bytes) { return allocate(bytes); }
  /// Whether loading uses it too. The session then shares no weights with others.
  virtual bool holds_weights() const { return true; }
  /// Called by Session::trim().
  virtual void trim() {}
};

/// How a session is made.
struct Options {
  /// The most threads that one run uses, the caller's included. 0 means default_thread_count().
  int threads = 0;
  /// Whether to fold, merge and fuse nodes. Without it each node runs as the model spells it, and no
  /// convolution takes Winograd's method.
  bool rewrite = true;
  /// Whether runs read and write subnormal numbers as zero, which is quicker on some processors. Otherwise
  /// they compute in the caller's floating-point mode.
  bool flush_subnormals = false;
  /// Whether the nodes between DequantizeLinear and QuantizeLinear may be computed in integers.
  bool fuse_qdq = true;
  /// Whether MatMulNBits may round its activations to 8 bits, where its accuracy_level allows that.
  bool quantize_activations = true;
  /// Whether the value caches that GroupQueryAttention takes from the caller, and gives back, have the axes
  /// [batch, heads, head size, length].
  bool transpose_value_caches = false;
  /// Whether a type or shape that the model declares for a node's output is an error if it cannot be true.
  bool check_declarations = false;
  /// Where the model's external data lies. Empty means beside its file, or for bytes the working folder.
  std::string external_data_folder;
  /// Fixes the inputs' free dimensions that have these names.
  NamedSizes dimensions;
  /// Fixes those that have these denotations, such as "DATA_BATCH", in either case of letters.
  NamedSizes denoted_dimensions;
  /// Each replaces the main graph's initializer of its name, and must have its type and shape. They are read
  /// in place, and external data that they replace need not exist.
  NamedTensors initializers;
  /// The names among those that the model need not have, as where several models share a set.
  std::vector<std::string> optional_initializers;
  /// The contents of all external data files, under the locations that the model gives. They are copied.
  std::vector<std::pair<std::string, std::span<const std::byte>>> external_files;
  /// Operators from load_custom_operators(). They may replace the engine's, but not in the default domain.
  std::vector<std::shared_ptr<const OperatorSource>> custom_operators;
  /// Accelerators, from choose_providers(). Without them all runs on the CPU.
  std::shared_ptr<const Providers> providers;
  /// Where to save the model after folding and before fusion, so that any runtime can run it.
  std::string optimized_model_path;
  ModelFormat optimized_model_format = ModelFormat::by_name;
  /// If it is saved as ONNX: the file, relative to its folder, for initializers of at least this size.
  std::string optimized_model_data_file;
  size_t optimized_model_min_data_bytes = 1024;
  /// If set, all runs are traced into a JSON file whose path starts with this. See Session::end_trace().
  std::string trace_prefix;
  /// Receives each warning. Without it warnings go to standard error.
  std::function<void(std::string_view)> on_warning;
  /// Hears of each rewrite whose pattern matched at a node, with the reason if it then declined.
  std::function<void(std::string_view rewrite, std::string_view node, std::string_view declined)> on_rewrite;
  /// For Lissom's own tools, such as watch_values(): has the model after each of the stages "read",
  /// "resolve", "simplify" and "lower".
  std::function<void(std::string_view stage, Model& model)> on_stage;
  /// The most bytes that the session may hold in weights, arenas and tensors, its outputs included.
  /// Loading or a run that needs more ends with an Error. 0 means no limit.
  size_t memory_limit = 0;
  /// Where the session's tensors, arenas and packed weights come from. Null means the heap.
  std::shared_ptr<Allocator> allocator;
  /// Whether the session copies what it still reads after loading, such as embedding tables. False leaves
  /// that in the mapped files, which saves memory and time, but they must not change while the session lives.
  bool copy_files = true;
};

/// One executed step of a profiled run.
struct StepProfile {
  std::string op;                  // the operator that ran, after fusion
  std::vector<std::string> nodes;  // the model's nodes that it stands for
  std::string shapes;              // "[1,16,384], [384,384] -> [1,16,384]"
  double flops = 0;
  bool integer = false;  // whether those are products of bytes
  /// What its node must at least read and write. A node of several steps counts them in its first.
  double bytes = 0;
  double weight_bytes = 0;  // of those, in the model's constants
  double start = 0;         // seconds since the run began
  double seconds = 0;
  double parallel_seconds = 0;  // of those, in loops that several threads may share
  int64_t tasks = 1;            // of the longest such loop
  std::string provider;         // empty for the CPU
  std::string operands;         // their types, shapes and sizes, as JSON members with ONNX Runtime's names
};

/// How one run goes.
struct RunOptions {
  /// Once this is true, from any thread, the run ends with an Error.
  const std::atomic<bool>* cancel = nullptr;
  /// Receives an entry for each step, in the order of execution.
  std::vector<StepProfile>* profile = nullptr;
  /// For each output that the run allocates, the device to leave it on. Null or absent means the host.
  std::span<const Device* const> output_devices;
  /// Settings that providers read at the start and the end of the run.
  const NamedTexts* provider_settings = nullptr;
  /// An OrtSyncStream of the caller's, on which its provider then works.
  void* stream = nullptr;
  /// Asked several times a second on the caller's thread, if there is `cancel`. True cancels the run.
  bool (*interrupted)() = nullptr;
};

}  // namespace lissom

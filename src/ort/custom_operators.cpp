#include "ort/custom_operators.h"

#include <algorithm>
#include <climits>
#include <mutex>

#include "base/thread_count.h"
#include "lissom/extensions.h"
#include "lissom/system.h"
#include "ops/core/binding.h"
#include "ops/core/operator_source.h"
#include "ops/core/preparation.h"
#include "ops/core/schema.h"
#include "ort/options.h"
#include "ort/types.h"

struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

namespace lissom::ort {
namespace {

using Types = SmallVector<ElementType, 16>;

/// An operator's inputs or its outputs. A type is `undefined` where any will do.
struct Ports {
  ElementType type(size_t i) const { return types[std::min(i, types.size() - 1)]; }

  void check_arity(const Edges& edges, const char* what) const {
    check(variadic || edges.size() <= types.size(), "it has {} {}s, but the operator has at most {}",
          edges.size(), what, types.size());
    check(edges.size() >= least, "it has {} {}s, but the operator needs {}", edges.size(), what, least);
    for (size_t i = 0; i < required.size(); ++i) {
      check(!required[i] || (i < edges.size() && edges[i]), "{} {} is missing", what, i);
    }
  }

  Types types;
  SmallVector<bool, 16> required;
  bool variadic = false;
  size_t least = 0;
};

Ports ports_of(const OrtCustomOp& op, bool inputs) {
  const auto characteristic = op.version < 8 ? nullptr
                              : inputs       ? op.GetInputCharacteristic
                                             : op.GetOutputCharacteristic;
  const size_t count = (inputs ? op.GetInputTypeCount : op.GetOutputTypeCount)(&op);
  Ports ports;
  for (size_t i = 0; i < count; ++i) {
    const auto kind = characteristic ? characteristic(&op, i) : INPUT_OUTPUT_REQUIRED;
    ports.types.push_back(element_type((inputs ? op.GetInputType : op.GetOutputType)(&op, i)));
    ports.required.push_back(kind == INPUT_OUTPUT_REQUIRED);
    ports.variadic = kind == INPUT_OUTPUT_VARIADIC && op.version >= 14;
  }
  if (!ports.variadic) return ports;
  const auto least_arity = inputs ? op.GetVariadicInputMinArity : op.GetVariadicOutputMinArity;
  if (const int least = least_arity ? least_arity(&op) : 1; least > 0) ports.least = count - 1 + least;
  return ports;
}

int first_version(const OrtCustomOp& op) {
  return op.version >= 17 && op.GetStartVersion ? op.GetStartVersion(&op) : 1;
}

int last_version(const OrtCustomOp& op) {
  return op.version >= 17 && op.GetEndVersion ? op.GetEndVersion(&op) : INT_MAX;
}

/// Calls the caller's code, which reports a failure with a status or an exception of its own.
void call_out(FunctionRef<OrtStatus*()> call) {
  OrtStatus* status = nullptr;
  try {
    status = call();
  } catch (const std::exception& error) {
    fail(ErrorCode::runtime_exception, "{}", error.what());
  }
  throw_status(status);
}

/// One of the operators of a name, which differ in their types, and its kernel for one node.
class Overload {
 public:
  explicit Overload(const OrtCustomOp& op)
      : inputs(ports_of(op, true)), outputs(ports_of(op, false)), op_(op) {}
  Overload(const Overload&) = delete;
  Overload& operator=(const Overload&) = delete;
  ~Overload() {
    if (info_ && op_.KernelDestroy) op_.KernelDestroy(kernel_);
  }

  bool admits(const Types& given) const {
    for (size_t i = 0; i < given.size(); ++i) {
      const ElementType type = inputs.type(i);
      if (type != ElementType::undefined && given[i] != ElementType::undefined && type != given[i])
        return false;
    }
    return true;
  }

  /// An output that may have any type has that of the first input that may.
  Types output_types(const Types& given, size_t count) const {
    size_t free = 0;
    while (free < given.size() && inputs.type(free) != ElementType::undefined) ++free;
    Types types(count, free < given.size() ? given[free] : ElementType::undefined);
    for (size_t i = 0; i < count; ++i) {
      if (outputs.type(i) != ElementType::undefined) types[i] = outputs.type(i);
    }
    return types;
  }

  /// Makes the kernel, once.
  void create(const Node& node, const std::shared_ptr<const KernelSettings>& settings) {
    const std::lock_guard lock(mutex_);
    if (info_) return;
    auto info = std::make_unique<OrtKernelInfo>(OrtKernelInfo{&node, settings, first_version(op_)});
    for (const Edge* input : node.inputs) {
      if (input && input->constant) input->constant->align();
      info->constants.emplace_back(input && input->constant ? Value(input->constant->tensor) : Value());
    }
    const OrtApi* api = api_base.GetApi(ORT_API_VERSION);
    call_out([&]() -> OrtStatus* {
      if (op_.version >= 16 && op_.CreateKernelV2) return op_.CreateKernelV2(&op_, api, info.get(), &kernel_);
      kernel_ = op_.CreateKernel(&op_, api, info.get());
      return nullptr;
    });
    info_ = std::move(info);
  }

  void compute(lissom::Run& run, std::span<const Operand> arguments, std::span<const Ref> results,
               const Types& types, int threads) const {
    OrtKernelContext context{*info_, threads, {}, types, std::vector<OrtValue>(results.size())};
    context.inputs.reserve(arguments.size());
    for (const Operand& argument : arguments) context.inputs.emplace_back(run.value(argument));
    call_out([&]() -> OrtStatus* {
      if (op_.version >= 16 && op_.KernelComputeV2) return op_.KernelComputeV2(kernel_, &context);
      op_.KernelCompute(kernel_, &context);
      return nullptr;
    });
    for (size_t i = 0; i < results.size(); ++i) {
      const Edge* edge = info_->node->outputs[i];
      if (context.outputs[i].kind == ValueKind::tensor) {
        run.set_value(results[i], context.outputs[i].shared());
      } else if (edge && edge->uses) {
        fail(ErrorCode::fail, "its kernel did not produce output {}", i);
      }
    }
  }

  const Ports inputs;
  const Ports outputs;

 private:
  const OrtCustomOp& op_;
  std::mutex mutex_;
  std::unique_ptr<OrtKernelInfo> info_;  // once there is a kernel
  void* kernel_ = nullptr;
};

/// The definition that one custom node has to itself, and keeps in `prepared`.
struct Definition : Operator {
  static Definition& of(const Node& node) {
    return *const_cast<Definition*>(static_cast<const Definition*>(node.op));
  }

  Overload& choose(const Types& given) const {
    for (const auto& overload : overloads) {
      if (overload->admits(given)) return *overload;
    }
    std::string types;
    for (const ElementType type : given) append_item(types, name_of(type));
    fail(ErrorCode::invalid_argument, "the operator does not take inputs of the types {}", types);
  }

  std::vector<std::unique_ptr<Overload>> overloads;
  std::shared_ptr<const KernelSettings> settings;
};

Types input_types(const Inference& op) {
  Types types;
  for (size_t i = 0; i < op.input_count(); ++i) types.push_back(op.type(i));
  return types;
}

// What the operator's own shape inference says is a promise that nothing checks, so it is not asked.
void infer_custom(Inference& op) {
  const Types given = input_types(op);
  const Types types = Definition::of(op.node).choose(given).output_types(given, op.output_count());
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i] != ElementType::undefined) op.set_type(i, types[i]);
  }
}

/// Makes the kernel at load if the types are known well enough, so that its errors come early.
std::shared_ptr<const void> prepare_custom(Preparation& op) {
  const Definition& definition = Definition::of(op.node);
  Types given;
  for (const Edge* input : op.node.inputs)
    given.push_back(input ? input->facts.type : ElementType::undefined);
  const auto admits = [&](const auto& overload) { return overload->admits(given); };
  if (std::ranges::count_if(definition.overloads, admits) == 1) {
    definition.choose(given).create(op.node, definition.settings);
  }
  return op.node.prepared;
}

void bind_custom(Binding& op) {
  const Definition& definition = Definition::of(op.node);
  const Types given = input_types(op);
  Overload& overload = definition.choose(given);
  overload.create(op.node, definition.settings);
  constexpr double unknown_duration = 1e9;  // a kernel that asks for threads may have them all
  std::vector<Operand> arguments;
  for (size_t i = 0; i < op.input_count(); ++i) {
    arguments.push_back(op.kind(i) == ValueKind::tensor ? op.input(i) : op.strided_input(i));
  }
  SmallVector<Ref, 4> results;
  for (size_t i = 0; i < op.output_count(); ++i) results.push_back(op.dynamic_output(i));
  op.step([&overload, arguments = std::move(arguments), results, threads = op.threads_for(unknown_duration),
           types = overload.output_types(given, op.output_count())](lissom::Run& run) {
    overload.compute(run, arguments, results, types, threads);
  });
}

constexpr Operator any_custom_operator = {
    .name = "(custom)",
    .inputs = "inputs:any*",
    .outputs = "outputs:tensors*",
    .infer = infer_custom,
    .bind = bind_custom,
    .prepare = prepare_custom,
    .traits = {.random = true},  // a kernel may have state or effects
};

class CustomOperators final : public OperatorSource {
 public:
  bool resolve(Node& node) const override {
    auto definition = std::make_shared<Definition>(Definition{any_custom_operator});
    for (const OrtCustomOpDomain& domain : domains) {
      if (domain.name != node.domain) continue;
      for (const OrtCustomOp* op : domain.operators) {
        if (!serves(*op, node)) continue;
        auto overload = std::make_unique<Overload>(*op);
        overload->inputs.check_arity(node.inputs, "input");
        overload->outputs.check_arity(node.outputs, "output");
        definition->overloads.push_back(std::move(overload));
      }
    }
    if (definition->overloads.empty()) return false;
    check(!node.has_subgraphs(), "a custom operator cannot have subgraphs");
    definition->settings = settings;
    node.op = definition.get();
    node.schema = &schema_of(any_custom_operator, 1);
    node.prepared = std::move(definition);
    return true;
  }

  std::vector<OrtCustomOpDomain> domains;
  std::shared_ptr<const KernelSettings> settings;

 private:
  static bool serves(const OrtCustomOp& op, const Node& node) {
    if (node.type != op.GetName(&op)) return false;
    const char* provider = op.GetExecutionProviderType ? op.GetExecutionProviderType(&op) : nullptr;
    return (!provider || std::string_view(provider) == "CPUExecutionProvider") &&
           node.opset >= first_version(op) && node.opset <= last_version(op);
  }
};

void register_with(OrtSessionOptions* options, void* library, const char* function, const char* place) {
  const auto enter = reinterpret_cast<RegisterCustomOpsFn>(os::find_symbol(library, function));
  if (!enter) fail(ErrorCode::fail, "{} has no function {}", place, function);
  call_out([&] { return enter(options, &api_base); });
}

}  // namespace

std::shared_ptr<const OperatorSource> custom_operators(const OrtSessionOptions& options,
                                                       const OrtLogger& logger, int threads) {
  auto source = std::make_shared<CustomOperators>();
  for (const OrtCustomOpDomain* domain : options.domains) source->domains.push_back(*domain);
  source->settings =
      std::make_shared<KernelSettings>(KernelSettings{logger, options.config, granted_threads(threads)});
  return source;
}

void CreateCustomOpDomain(const char* name, OrtCustomOpDomain** out) {
  *out = new OrtCustomOpDomain{std::string_view(name) == "ai.onnx" ? "" : name};
}

void ReleaseCustomOpDomain(OrtCustomOpDomain* domain) { delete domain; }

void CustomOpDomain_Add(OrtCustomOpDomain* domain, const OrtCustomOp* op) {
  check(
      op->GetName && op->GetInputTypeCount && op->GetOutputTypeCount && op->GetInputType && op->GetOutputType,
      "the operator lacks a function for its name or its types");
  check((op->CreateKernel || (op->version >= 16 && op->CreateKernelV2)) &&
            (op->KernelCompute || (op->version >= 16 && op->KernelComputeV2)),
        "the operator '{}' lacks a function to create or to compute its kernel", op->GetName(op));
  domain->operators.push_back(op);
}

void AddCustomOpDomain(OrtSessionOptions* options, OrtCustomOpDomain* domain) {
  options->domains.push_back(domain);
}

void RegisterCustomOpsLibrary(OrtSessionOptions* options, const char* path, void** handle) {
  void* library = os::open_library(path);
  if (handle) *handle = library;
  register_with(options, library, "RegisterCustomOps", format_text("the library '{}'", path).c_str());
}

void RegisterCustomOpsLibrary_V2(OrtSessionOptions* options, const ORTCHAR_T* path) {
  RegisterCustomOpsLibrary(options, utf8(path).c_str(), nullptr);
}

void RegisterCustomOpsUsingFunction(OrtSessionOptions* options, const char* function) {
  register_with(options, nullptr, function, "the program");
}

}  // namespace lissom::ort

std::shared_ptr<const lissom::OperatorSource> lissom::load_custom_operators(const std::string& library_path) {
  OrtSessionOptions options;
  ort::RegisterCustomOpsLibrary(&options, library_path.c_str(), nullptr);
  return ort::custom_operators(options, {}, 0);
}

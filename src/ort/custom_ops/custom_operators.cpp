#include "ort/custom_ops/custom_operators.h"

#include <algorithm>
#include <climits>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/threads/thread_count.h"
#include "lissom/extensions.h"
#include "lissom/system.h"
#include "ops/core/binding.h"
#include "ops/core/operator_source.h"
#include "ops/core/preparation.h"
#include "ops/core/schema.h"
#include "ort/c_api/types.h"
#include "ort/core/session_options.h"
#include "runtime/execute/executor.h"

struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

namespace lissom::ort {
namespace {

using Types = SmallVector<ElementType, 16>;

bool agree(ElementType a, ElementType b) {
  return a == b || a == ElementType::undefined || b == ElementType::undefined;
}

/// An operator's inputs or its outputs. A type is `undefined` where any will do.
struct Ports {
  ElementType type(size_t i) const { return types[std::min(i, types.size() - 1)]; }
  bool is_repeated(size_t i) const { return variadic && i + 1 >= types.size(); }
  /// Whether its type is unrelated to any other's.
  bool is_mixed(size_t i) const { return is_repeated(i) && !homogeneous; }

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
  bool homogeneous = true;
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
  const auto is_homogeneous = inputs ? op.GetVariadicInputHomogeneity : op.GetVariadicOutputHomogeneity;
  ports.homogeneous = !is_homogeneous || is_homogeneous(&op) != 0;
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

/// What is proven of a value, completed with what the model declares.
ValueType described(const Edge* edge, ElementType element, const ValueType& declared) {
  ValueType type = proven_type(edge ? edge->inferred : Inferred());
  if (declared.kind != ValueKind::none && declared.kind != ValueKind::tensor) return declared;
  type.element = element == ElementType::undefined ? declared.element : element;
  if (!type.shape) type.shape = declared.shape;
  if (!declared.shape || declared.shape->size() != type.shape->size()) return type;
  for (size_t axis = 0; axis < type.shape->size(); ++axis) {
    if ((*type.shape)[axis].size < 0) (*type.shape)[axis] = (*declared.shape)[axis];
  }
  return type;
}

/// The caller's tensor for a kernel's output, if the kernel can write it as it is. Otherwise absent.
OrtValue target_for(const lissom::Run& run, const Edge* output, ElementType type) {
  const auto* executor = dynamic_cast<const Executor*>(&run);
  const Value* given = executor ? executor->given_output(output) : nullptr;
  const bool fits =
      given && given->tensor().type() == type && type != ElementType::string && bit_width(type) >= 8;
  return fits ? OrtValue(*given) : OrtValue();
}

/// One of the operators of a name, which differ in their types, and its kernel for one node.
class Overload {
 public:
  Overload(const OrtCustomOp& op, const Node& node, const Graph& graph)
      : inputs(ports_of(op, true)), outputs(ports_of(op, false)), op_(op) {
    inputs.check_arity(node.inputs, "input");
    outputs.check_arity(node.outputs, "output");
    for (const Edges* edges : {&node.inputs, &node.outputs}) {
      for (const Edge* edge : *edges) {
        const auto found = edge ? graph.declared_types.find(edge->name) : graph.declared_types.end();
        declared_.push_back(found == graph.declared_types.end() ? ValueType() : found->second);
      }
    }
  }
  Overload(const Overload&) = delete;
  Overload& operator=(const Overload&) = delete;
  ~Overload() {
    if (info_ && op_.KernelDestroy) op_.KernelDestroy(kernel_);
  }

  bool admits(const Types& given) const {
    for (size_t i = 0; i < given.size(); ++i) {
      const bool as_before = i > 0 && inputs.is_repeated(i - 1) && inputs.homogeneous;
      if (!agree(given[i], inputs.type(i)) || (as_before && !agree(given[i], given[i - 1]))) return false;
    }
    return true;
  }

  /// What the operator's own inference says of each output. It is asked once for the inputs' types. It may
  /// count on their ranks, so it is asked without them only if an output's type is open.
  std::vector<ValueType> promises(const Node& node, const Types& given) const {
    const std::lock_guard lock(promise_mutex_);
    if (promised_for_ == given) return promised_;
    std::vector<ValueType> answers(node.outputs.size());
    if (op_.version < 17 || !op_.InferOutputShapeFn) return answers;
    OrtShapeInferContext context{.outputs = answers};
    bool has_ranks = true;
    for (size_t i = 0; i < given.size(); ++i) {
      context.inputs.push_back({described(node.inputs[i], given[i], declared_[i])});
      has_ranks &= !node.inputs[i] || context.inputs.back().shape;
    }
    if (!has_ranks && std::ranges::count(outputs.types, ElementType::undefined) == 0) return answers;
    for (const Attribute& attribute : node.attributes) context.attributes.push_back({attribute});
    call_out([&] { return op_.InferOutputShapeFn(&op_, &context); });
    promised_for_ = given;
    return promised_ = std::move(answers);
  }

  /// A kernel writes to the memory that it is given without asking its type, so that is never a guess.
  Types output_types(const Node& node, const Types& given) const {
    Types types;
    for (const ValueType& promised : promises(node, given)) {
      const bool is_open = promised.element == ElementType::undefined;
      types.push_back(is_open ? following_inputs(given, types.size()) : promised.element);
    }
    for (size_t i = 0; i < types.size(); ++i) {
      const ElementType declared = declared_[given.size() + i].element;
      if (outputs.type(i) != ElementType::undefined) types[i] = outputs.type(i);
      check(agree(types[i], declared), "its output {} has the type {}, but the model declares {}", i,
            types[i], declared);
      if (types[i] == ElementType::undefined) types[i] = declared;
      check(types[i] != ElementType::undefined || !node.outputs[i],
            "the operator leaves the type of its output {} open, and the model does not declare it", i);
    }
    return types;
  }

  /// Makes the kernel, once.
  void create(const Node& node, const Types& given, const std::shared_ptr<const KernelSettings>& settings) {
    const std::lock_guard lock(mutex_);
    if (info_) return;
    auto info = std::make_unique<OrtKernelInfo>(OrtKernelInfo{&node, settings, first_version(op_)});
    for (const Edge* input : node.inputs) {
      if (input && input->constant) {
        input->constant->align();
        input->constant->keep();
      }
      info->constants.emplace_back(input && input->constant ? Value(input->constant->tensor) : Value());
    }
    const Types results = output_types(node, given);
    for (size_t i = 0; i < given.size(); ++i)
      info->types.push_back(described(node.inputs[i], given[i], declared_[i]));
    for (size_t i = 0; i < results.size(); ++i)
      info->types.push_back(described(node.outputs[i], results[i], declared_[given.size() + i]));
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
    for (size_t i = 0; i < results.size(); ++i)
      context.targets.push_back(target_for(run, info_->node->outputs[i], types[i]));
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
  /// An output that may have any type has that of the last input that may, unless either is mixed.
  ElementType following_inputs(const Types& given, size_t output) const {
    ElementType type = ElementType::undefined;
    if (outputs.is_mixed(output)) return type;
    for (size_t i = 0; i < given.size(); ++i) {
      if (inputs.is_mixed(i)) return ElementType::undefined;
      if (inputs.type(i) == ElementType::undefined && given[i] != ElementType::undefined) type = given[i];
    }
    return type;
  }

  const OrtCustomOp& op_;
  std::vector<ValueType> declared_;  // for the node's inputs, then its outputs
  mutable std::mutex promise_mutex_;
  mutable std::optional<Types> promised_for_;
  mutable std::vector<ValueType> promised_;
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

void infer_custom(Inference& op) {
  const Types given = input_types(op);
  const Types types = Definition::of(op.node).choose(given).output_types(op.node, given);
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i] != ElementType::undefined) op.set_type(i, types[i]);
  }
}

/// Nothing unless all are known.
std::optional<Types> inferred_input_types(const Node& node) {
  Types types;
  for (const Edge* input : node.inputs) {
    types.push_back(input ? input->inferred.type : ElementType::undefined);
    if (input && types.back() == ElementType::undefined) return std::nullopt;
  }
  return types;
}

/// Makes the kernel at load if the types are known, so that its errors come early.
std::shared_ptr<const void> prepare_custom(Preparation& op) {
  const Definition& definition = Definition::of(op.node);
  if (const std::optional<Types> given = inferred_input_types(op.node))
    definition.choose(*given).create(op.node, *given, definition.settings);
  return op.node.prepared;
}

void bind_custom(Binding& op) {
  const Definition& definition = Definition::of(op.node);
  const Types given = input_types(op);
  Overload& overload = definition.choose(given);
  overload.create(op.node, given, definition.settings);
  constexpr double unknown_duration = 1e9;  // a kernel that asks for threads may have them all
  std::vector<Operand> arguments;
  for (size_t i = 0; i < op.input_count(); ++i) {
    arguments.push_back(op.kind(i) == ValueKind::tensor ? op.input(i) : op.strided_input(i));
  }
  SmallVector<Ref, 4> results;
  for (size_t i = 0; i < op.output_count(); ++i) results.push_back(op.dynamic_output(i));
  op.step([&overload, arguments = std::move(arguments), results, threads = op.threads_for(unknown_duration),
           types = overload.output_types(op.node, given)](lissom::Run& run) {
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
  bool resolve(Node& node, const Graph& graph) const override {
    auto definition = std::make_shared<Definition>(Definition{any_custom_operator});
    for (const OrtCustomOp* op : candidates(node))
      definition->overloads.push_back(std::make_unique<Overload>(*op, node, graph));
    if (definition->overloads.empty()) return false;
    check(!node.has_subgraphs(), "a custom operator cannot have subgraphs");
    definition->settings = settings;
    node.op = definition.get();
    node.schema = &schema_of(any_custom_operator, 1);
    node.prepared = std::move(definition);
    return true;
  }

  void promise_shapes(const Node& node) const override {
    const std::optional<Types> given = inferred_input_types(node);
    if (!node.op || node.op->bind != bind_custom || !given) return;
    const Overload& overload = Definition::of(node).choose(*given);
    const std::vector<ValueType> promises = overload.promises(node, *given);
    const Types types = overload.output_types(node, *given);
    for (size_t i = 0; i < promises.size(); ++i) {
      if (!node.outputs[i] || !promises[i].shape) continue;
      Dims dims;
      for (const Dimension& dimension : *promises[i].shape)
        dims.push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim::unknown());
      node.outputs[i]->inferred = {ValueKind::tensor, types[i], std::move(dims)};
    }
  }

  std::vector<OrtCustomOpDomain> domains;
  std::shared_ptr<const KernelSettings> settings;

 private:
  /// As in ONNX Runtime, an operator also serves opsets after its last, which Rust's binding gives as -1.
  /// That is unless another's range has the node's opset.
  std::vector<const OrtCustomOp*> candidates(const Node& node) const {
    std::vector<const OrtCustomOp*> current, ended;
    for (const OrtCustomOpDomain& domain : domains) {
      if (domain.name != node.domain) continue;
      for (const OrtCustomOp* op : domain.operators) {
        if (serves(*op, node)) (node.opset <= last_version(*op) ? current : ended).push_back(op);
      }
    }
    return current.empty() ? ended : current;
  }

  static bool serves(const OrtCustomOp& op, const Node& node) {
    if (node.type != op.GetName(&op)) return false;
    const char* provider = op.GetExecutionProviderType ? op.GetExecutionProviderType(&op) : nullptr;
    return (!provider || std::string_view(provider) == "CPUExecutionProvider") &&
           node.opset >= first_version(op);
  }
};

void register_with(OrtSessionOptions* options, void* library, const char* function, const char* place) {
  const auto enter = reinterpret_cast<RegisterCustomOpsFn>(os::find_symbol(library, function));
  if (!enter) fail(ErrorCode::fail, "{} has no function {}", place, function);
  call_out([&] { return enter(options, &api_base); });
}

/// The operators that the options' domains hold now.
std::shared_ptr<const OperatorSource> operators_in_domains(const OrtSessionOptions& options,
                                                           const OrtLogger& logger) {
  auto source = std::make_shared<CustomOperators>();
  for (const OrtCustomOpDomain* domain : options.domains) source->domains.push_back(*domain);
  source->settings = std::make_shared<KernelSettings>(
      KernelSettings{logger, options.config, granted_threads(options.engine.threads)});
  return source;
}

}  // namespace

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
  options->operators_in_domains = operators_in_domains;
}

// ONNX Runtime's packages do not have onnxruntime-extensions built in either.
void EnableOrtCustomOps(OrtSessionOptions*) {
  fail(ErrorCode::fail,
       "the operators of onnxruntime-extensions are not built in: load its library with "
       "RegisterCustomOpsLibrary_V2");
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
  return ort::operators_in_domains(options, {});
}

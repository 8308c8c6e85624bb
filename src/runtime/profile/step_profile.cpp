#include "runtime/profile/step_profile.h"

#include <algorithm>

#include "base/text.h"
#include "graph/graph.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

double bytes_of(const Operand& operand) {
  if (operand.kind != ValueKind::tensor) return 0;
  return static_cast<double>(operand.size()) * static_cast<double>(size_of(operand.type));
}

/// Whether the node picks from this input no more than it writes.
bool is_table(const Node& node, size_t input) {
  if (node.op && node.op->traits.family == Family::gather) return input != 1;  // all but the indices
  if (node.type == "Slice") return input == 0;
  return node.schema && input < node.schema->inputs.size() &&
         has_word("cos_cache sin_cache word_embedding position_embedding", node.schema->input(input).name);
}

size_t input_count(const Node& node, std::span<const Operand> signature) {
  return std::min(signature.size(), node.inputs.size() - node.capture_count);
}

void count_bytes(const Node& node, std::span<const Operand> signature, StepProfile& entry) {
  const size_t inputs = input_count(node, signature);
  for (const Operand& output : signature.subspan(inputs)) entry.bytes += bytes_of(output);
  for (size_t i = 0; i < inputs; ++i) {
    double bytes = bytes_of(signature[i]);
    if (is_table(node, i) && inputs < signature.size()) bytes = std::min(bytes, bytes_of(signature[inputs]));
    entry.bytes += bytes;
    if (node.inputs[i] && node.inputs[i]->constant) entry.weight_bytes += bytes;
  }
}

/// A list such as {"float": [2,3]}, {"int64": []}. Adds each tensor's size to its sum.
std::string list_tensors(const Node& node, std::span<const Operand> operands, size_t& bytes,
                         size_t* constant_bytes) {
  std::string list;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].kind != ValueKind::tensor) continue;
    append_item(list, format_text(R"({"{}": {}})", operands[i].type, operands[i].shape));
    const bool is_weight = constant_bytes && node.inputs[i] && node.inputs[i]->constant;
    (is_weight ? *constant_bytes : bytes) += static_cast<size_t>(bytes_of(operands[i]));
  }
  return list;
}

std::string describe_operands(const Node& node, std::span<const Operand> signature) {
  const size_t count = input_count(node, signature);
  size_t activations = 0, parameters = 0, results = 0;
  const std::string inputs = list_tensors(node, signature.first(count), activations, &parameters);
  const std::string outputs = list_tensors(node, signature.subspan(count), results, nullptr);
  return format_text(R"("input_type_shape": [{}], "output_type_shape": [{}], "activation_size": "{}", )"
                     R"("parameter_size": "{}", "output_size": "{}")",
                     inputs, outputs, activations, parameters, results);
}

bool multiplies_bytes(const Node& node, std::span<const Operand> signature) {
  constexpr int64_t int8_accuracy = 4;
  if (node.has("block_size"))
    return node.has("accuracy_level") && node.integer("accuracy_level") == int8_accuracy;
  return std::ranges::any_of(signature, [](const Operand& operand) {
    return operand.type == ElementType::u8 || operand.type == ElementType::i8;
  });
}

}  // namespace

StepTimer::StepTimer(StepProfile& entry, std::chrono::steady_clock::time_point run_start)
    : entry_(entry), run_start_(run_start) {
  entry_.start = seconds_into_run();
}

StepTimer::~StepTimer() {
  entry_.seconds = seconds_into_run() - entry_.start;
  entry_.parallel_seconds = loops_.seconds();
  entry_.tasks = loops_.tasks();
}

double StepTimer::seconds_into_run() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - run_start_).count();
}

void describe_steps(const Node* node, const RoutineBody& body, StepProfile* entries) {
  const std::vector<Operand> signature = body.signature.operands();
  if (node) count_bytes(*node, signature, entries[0]);
  for (const Step& step : body.steps) {
    StepProfile& entry = *entries++;
    entry.op = operator_of(node);
    entry.flops = step.flops;
    if (!node) continue;
    entry.shapes = body.signature.describe_shapes();
    entry.operands = describe_operands(*node, signature);
    list_origins(*node, entry.nodes);
    entry.integer = step.flops > 0 && multiplies_bytes(*node, signature);
  }
}

void list_origins(const Node& node, std::vector<std::string>& labels) {
  if (const auto origins = node.texts(origins_attribute); !origins.empty()) {
    labels.insert(labels.end(), origins.begin(), origins.end());
    return;
  }
  if (!node.unfused) return labels.push_back(std::string(node.label()));
  for (const auto& part : node.unfused->nodes) list_origins(*part, labels);
}

}  // namespace lissom

#include "ops/core/routine/call_signature.h"

#include "base/text.h"

namespace lissom {
namespace {

constexpr size_t words_before_sizes = 3;

std::string describe_list(std::span<const Operand> operands, bool with_types) {
  std::string list;
  for (const Operand& operand : operands) {
    if (operand.kind == ValueKind::tensor) {
      append_item(list, format_text("{}{}", with_types ? name_of(operand.type) : "", operand.shape));
    } else if (with_types || operand.kind != ValueKind::none) {
      append_item(list, name_of(operand.kind));
    }
  }
  return list;
}

}  // namespace

CallSignature::CallSignature(std::span<const Operand> inputs, std::span<const Operand> outputs)
    : input_count_(inputs.size()) {
  size_t count = 0;
  for (const std::span<const Operand> list : {inputs, outputs}) {
    for (const Operand& operand : list) count += words_before_sizes + operand.rank();
  }
  words_.resize(count);
  int64_t* next = words_.data();
  for (const std::span<const Operand> list : {inputs, outputs}) {
    for (const Operand& operand : list) {
      *next++ = static_cast<int64_t>(operand.kind);
      *next++ = static_cast<int64_t>(operand.type);
      *next++ = std::ssize(operand.shape);
      for (const int64_t size : operand.shape) *next++ = size;
    }
  }
}

std::vector<Operand> CallSignature::operands() const {
  std::vector<Operand> operands;
  for (std::span<const int64_t> rest = words_; !rest.empty();) {
    Operand& operand = operands.emplace_back();
    operand.kind = static_cast<ValueKind>(rest[0]);
    operand.type = static_cast<ElementType>(rest[1]);
    operand.shape = Shape(rest.subspan(words_before_sizes, static_cast<size_t>(rest[2])));
    rest = rest.subspan(words_before_sizes + operand.rank());
  }
  return operands;
}

std::string CallSignature::describe_inputs() const {
  const std::vector<Operand> all = operands();
  return describe_list(std::span(all).first(input_count_), true);
}

std::string CallSignature::describe_shapes() const {
  const std::vector<Operand> all = operands();
  return format_text("{} -> {}", describe_list(std::span(all).first(input_count_), false),
                     describe_list(std::span(all).subspan(input_count_), false));
}

}  // namespace lissom

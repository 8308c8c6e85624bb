// An optional is `none`, or else simply what it contains. Kinds are part of a plan's key, so bind knows
// which.
#include "ops/core/binding.h"

namespace lissom {
namespace {

void infer_contained(Inference& op) {
  if (!op.has_input(0) || op.kind(0) != ValueKind::tensor) return;
  op.set_type(0, op.type(0));
  same_shape(op);
}

void bind_optional(Binding& op) {
  if (op.has_input(0)) return op.set_output(0, op.strided_input(0));
  op.step([y = op.dynamic_output(0)](Run& run) { run.set_value(y, {}); });
}

void bind_get_element(Binding& op) {
  check(op.kind(0) != ValueKind::none, "the optional has no value");
  op.set_output(0, op.strided_input(0));
}

void infer_has_element(Inference& op) { op.set_dims(0, {}); }

void bind_has_element(Binding& op) {
  op.set_output(0, op.constant(Tensor::scalar(op.strided_input(0).kind != ValueKind::none)));
}

}  // namespace

extern const Operator op_Optional = {
    .name = "Optional",
    .versions = "15 28",
    .inputs = "input:V?",
    .outputs = "output:O",
    .types = "V=tensors|sequences O=any",
    .attributes = "type:type?",
    .infer = infer_contained,
    .bind = bind_optional,
};

extern const Operator op_OptionalGetElement = {
    .name = "OptionalGetElement",
    .versions = "15 18 28",
    .inputs = "input:O",
    .outputs = "output:V",
    .types = "O=any V=tensors|sequences",
    .infer = infer_contained,
    .bind = bind_get_element,
};

extern const Operator op_OptionalHasElement = {
    .name = "OptionalHasElement",
    .versions = "15 18 28",
    .inputs = "input:O@..17 input:O?@18..",
    .outputs = "output:B",
    .types = "O=any B=bool",
    .infer = infer_has_element,
    .bind = bind_has_element,
};

}  // namespace lissom

// LookUp: any function from one 8-bit value to another, as a table from each stored byte.

#include "kernels/quantize/int8_elementwise.h"
#include "ops/elementwise/program.h"

namespace lissom {
namespace {

void infer_look_up(Inference& op) {
  op.set_type(0, static_cast<ElementType>(op.node.integer("to")));
  same_shape(op);
}

void bind_look_up(Binding& op) {
  Program program(op);
  program.write_output(
      0, program.emit(kernels<Int8ElementwiseKernels>().look_up, op.output_type(0), {program.raw_input(0)},
                      cost::vector, {.data = op.node.text("table").data()}));
}

}  // namespace

extern const Operator op_LookUp = {
    .name = "LookUp",
    .domain = internal_domain,
    .inputs = "X:T1",
    .outputs = "Y:T2",
    .types = "T1=int8|uint8 T2=int8|uint8",
    .attributes = "table:string to:int",
    .infer = infer_look_up,
    .bind = bind_look_up,
    .traits = {.family = Family::unary},
};

}  // namespace lissom

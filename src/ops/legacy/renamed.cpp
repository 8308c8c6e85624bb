// Operators that are ONNX's own under an older name or in Microsoft's domain, at most with other parameters.

#include "ops/attention/heads.h"
#include "ops/conv/geometry.h"
#include "ops/core/part.h"
#include "ops/core/schema.h"
#include "ops/elementwise/formula.h"
#include "ops/gemm/steps.h"

namespace lissom {

extern const Operator op_GatherND, op_GridSample, op_Identity, op_Pad, op_Range, op_Slice, op_Trilu,
    op_Unsqueeze;

namespace {

/// A definition with the rule and the binding of another, which must read its nodes alike.
template <const Operator& original>
constexpr Operator alias_of(Operator alias) {
  alias.infer = [](Inference& op) { original.infer(op); };
  alias.bind = [](Binding& op) { original.bind(op); };
  return alias;
}

constexpr Operator identity_named(const char* name, const char* domain, const char* types) {
  return alias_of<op_Identity>({.name = name,
                                .domain = domain,
                                .inputs = "X:T",
                                .outputs = "Y:T",
                                .types = types,
                                .traits = {.cost = Cost::none}});
}

void infer_expand_dims(Inference& op) {
  const std::optional<int64_t> axis = op.read_integer(1);
  if (!axis) return op.set_dims(0, unknown_dims(op.rank(0) + 1));
  Dims dims = op.dims(0);
  dims.insert(normalize_axis(*axis, dims.size() + 1), 1);
  op.set_dims(0, std::move(dims));
}

/// Without a delta, the call of Range gives the shape.
void infer_counted_range(Inference& op) {
  if (op.has_input(2)) return op_Range.infer(op);
  const bool has_start = op.read_tensor(0).has_value(), has_limit = op.read_tensor(1).has_value();
  if (!has_start || !has_limit) op.set_dims(0, unknown_dims(1));
}

void bind_counted_range(Binding& op) {
  if (op.has_input(2)) return op_Range.bind(op);
  op.set_output(0, op.call("Range", {op.strided_input(0), op.strided_input(1), op.scalar(1, op.type(0))}));
}

// ConvTransposeWithDynamicPads

constexpr size_t pads_input = 2;

Part transposed_convolution(const Node& node, const Shape& pads) {
  Part part{"ConvTranspose", {0, 1, 3}};
  for (const Attribute& attribute : node.attributes) {
    // The pads also apply with VALID.
    if (attribute.name != "auto_pad" || node.text("auto_pad") != "VALID")
      part.attributes.push_back(attribute);
  }
  part.attributes.push_back({"pads", pads});
  return part;
}

void infer_dynamic_pads(Inference& op) {
  const Dims &x = op.dims(0), &w = dims_of_rank(op, 1, x.size());
  check(x.size() >= 3, "the input must have rank 3 or more, not {}", x.size());
  const std::optional<Shape> pads = op.read_list("pads", pads_input);
  if (!pads) return op.set_dims(0, unknown_dims(x.size()));
  const Node padded = make_node("ConvTranspose", {op.node.inputs[0], op.node.inputs[1]}, op.node.outputs,
                                transposed_convolution(op.node, *pads).attributes);
  op.set_dims(0, windowed_dims(padded, WindowUse::transposed_convolution, x, w[1] * op.node.integer("group"),
                               w.from(2)));
}

std::shared_ptr<const void> prepare_dynamic_pads(Preparation& op) {
  const Tensor* pads = op.constant(pads_input);
  if (!pads || pads->type() != ElementType::i64) return nullptr;
  return transposed_convolution(op.node, Shape(pads->clone().values<const int64_t>())).prepare(op);
}

void bind_dynamic_pads(Binding& op) {
  op.set_output(0, transposed_convolution(op.node, *op.read_list("pads", pads_input)).bind(op));
}

/// Each factor is 256 times a signed byte plus an unsigned one, so the 8-bit GEMM does the work.
void bind_matmul_of_int16(Binding& op) {
  Program program(op);
  Operand bytes[2][2];
  for (const size_t i : {0, 1}) {
    bytes[i][0] = op.input_as(i, ElementType::u8);
    const Term low = program.convert(program.read(bytes[i][0]), ElementType::i64);
    bytes[i][1] = program.evaluate(program.convert((program.input(i) - low) / 256, ElementType::i8));
  }
  Term sum = program.constant(0, ElementType::i64);
  for (const int pair : {0, 1, 2, 3}) {
    const Operand product = op.call("MatMulInteger", {bytes[0][pair / 2], bytes[1][pair % 2]});
    sum = sum + program.convert(program.read(product), ElementType::i64) * (1 << 8 * (pair / 2 + pair % 2));
  }
  program.write_output(0, sum);
}

}  // namespace

extern const Operator op_DynamicSlice = alias_of<op_Slice>({
    .name = "DynamicSlice",
    .versions = "1 10",
    .inputs = "data:T starts:Tind ends:Tind axes:Tind?",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .attributes = "*",
    .traits = {.cost = Cost::none},
});

// ONNX Runtime saves these where a provider's nodes meet the CPU's.
extern const Operator op_MemcpyFromHost = identity_named("MemcpyFromHost", "", "T=any");
extern const Operator op_MemcpyToHost = identity_named("MemcpyToHost", "", "T=any");

extern const Operator op_ms_SampleOp = identity_named("SampleOp", microsoft_domain, "T=numbers");

extern const Operator op_ms_GatherND = alias_of<op_GatherND>({
    .name = "GatherND",
    .domain = microsoft_domain,
    .inputs = "data:T indices:Tind",
    .outputs = "output:T",
    .types = "T=tensors Tind=int32|int64",
    .traits = {.family = Family::gather},
});

extern const Operator op_ms_GridSample = alias_of<op_GridSample>({
    .name = "GridSample",
    .domain = microsoft_domain,
    .inputs = "X:T1 Grid:T1",
    .outputs = "Y:T2",
    .types = "T1=floats T2=floats",
    .attributes = "align_corners:int=0 padding_mode:string=zeros mode:string=bilinear",
});

extern const Operator op_ms_Pad = alias_of<op_Pad>({
    .name = "Pad",
    .domain = microsoft_domain,
    .inputs = "data:T pads:int64 value:T?",
    .outputs = "output:T",
    .types = "T=floats",
    .attributes = "mode:string=constant",
    .traits = {.grows = true},
});

extern const Operator op_ms_Trilu = alias_of<op_Trilu>({
    .name = "Trilu",
    .domain = microsoft_domain,
    .inputs = "X:T k:int64?",
    .outputs = "Y:T",
    .types = "T=tensors",
    .attributes = "upper:int=1",
});

extern const Operator op_ms_ExpandDims = {
    .name = "ExpandDims",
    .domain = microsoft_domain,
    .inputs = "X:T axis:int32",
    .outputs = "Y:T",
    .types = "T=tensors",
    .infer = infer_expand_dims,
    .bind = [](Binding& op) { op_Unsqueeze.bind(op); },
    .traits = {.cost = Cost::none},
};

extern const Operator op_ms_Range = {
    .name = "Range",
    .domain = microsoft_domain,
    .inputs = "start:T limit:T delta:T?",
    .outputs = "Y:T",
    .types = "T=float|double|signed_integers",
    .infer = infer_counted_range,
    .bind = bind_counted_range,
    .calls = "Range",
    .traits = {.grows = true},
};

extern const Operator op_ms_ConvTransposeWithDynamicPads = {
    .name = "ConvTransposeWithDynamicPads",
    .domain = microsoft_domain,
    .inputs = "X:T W:T Pads:int64? B:T?",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes =
        "auto_pad:string=NOTSET dilations:ints? group:int=1 kernel_shape:ints? output_padding:ints? "
        "strides:ints?",
    .infer = infer_dynamic_pads,
    .bind = bind_dynamic_pads,
    .prepare = prepare_dynamic_pads,
    .calls = "ConvTranspose",
    .traits = {.family = Family::transposed_convolution},
};

extern const Operator op_ms_MatMulInteger16 = {
    .name = "MatMulInteger16",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2",
    .outputs = "Y:T3",
    .types = "T1=int16 T2=int16 T3=int32",
    .infer = [](Inference& op) { op.set_dims(0, matmul_dims(op.dims(0), op.dims(1))); },
    .bind = bind_matmul_of_int16,
    .calls = "MatMulInteger",
    .traits = {.family = Family::gemm},
};

}  // namespace lissom

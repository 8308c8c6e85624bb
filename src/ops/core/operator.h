// What defines an operator. docs/contributing.md walks through an example.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace lissom {

class Binding;
class Inference;
class Preparation;
struct Locality;
struct Node;
struct VectorOperation;

inline constexpr const char* ml_domain = "ai.onnx.ml";
inline constexpr const char* microsoft_domain = "com.microsoft";
/// Operators that only rewrites emit. A model cannot name them.
inline constexpr const char* internal_domain = "lissom";

/// The version of a node that Lissom makes itself: the newest meaning of its operator.
inline constexpr int newest_opset = 1 << 20;

/// What an operator computes, as far as passes tell operators apart.
enum class Family : uint8_t {
  other,
  unary,         // element by element from the first input; any others are single values
  broadcasting,  // element by element from inputs that broadcast together
  quantization,  // between real and quantised values, with parameters that may run along an axis
  reduction,     // over the list `axes`, with `keepdims`
  gemm,          // sums over the last axis of the first input
  convolution,
  transposed_convolution,
  gather,       // picks from its other inputs what the second one indexes
  shape_query,  // reads the shape of its input, and no element
};

/// How long a node takes on the CPU, roughly and before its shapes are known.
enum class Cost : uint8_t {
  usual,  // a multiply-add for each term of a GEMM or convolution, and otherwise one pass over the elements
  none,   // its result is a view, or is known at bind
  heavy,  // longer than any copy of its operands
};

/// A bit for each position.
using InputSet = uint16_t;
template <int... positions>
inline constexpr InputSet inputs_at = (0 | ... | (1 << positions));

/// Passes ask these, and never guess from an operator's name.
struct Traits {
  Family family = Family::other;
  Cost cost = Cost::usual;
  /// Results differ between runs, so nodes are never folded or merged.
  bool random : 1 = false;
  /// The result is much larger than the constants that it comes from, so it is not folded at load.
  bool expands_weights : 1 = false;
  /// The first input may be unaligned, so a large table can stay in its file.
  bool reads_unaligned : 1 = false;
  /// Values or attributes give the size of the result, which may be far larger than the inputs.
  bool grows : 1 = false;
  /// For com.microsoft's operators: a rewrite's formula matches it by its bare name, because ONNX and Lissom
  /// have no other operator of that name, or one that means the same.
  bool named_in_formulas : 1 = false;
  /// The row inputs after the first have one axis for all its rows, and do not broadcast.
  bool flattens_rows : 1 = false;
  /// For an operator that works row by row, a row being all from the attribute `axis` on, or else the last
  /// axis: the inputs of which a row of the results needs only the same row. They broadcast to the results.
  /// Element-wise families and reductions need not say so.
  InputSet row_inputs = 0;
  /// Its inputs that hold one value, or else a list with one for each row.
  InputSet row_parameters = 0;
};

struct Operator {
  const char* name;
  const char* domain = "";

  // The schema, as words separated by spaces. A word that ends in "@13..", "@..12" or "@11..12" holds
  // for those opsets only. Nodes are checked against it at load, and their types again at bind.

  /// The opsets at which the operator changed: "1 11 13".
  const char* versions = "1";
  /// "name:Type", where Type is a constraint's name or a set of types, followed by "?" if optional, "+"
  /// for one or more, or "*" for any number: "X:T W:T B:T? axes:int64?@13..".
  const char* inputs = "";
  const char* outputs = "";
  /// "Name=set" under ONNX's constraint names, or "Name~set" if its values may differ in type. A set
  /// joins with "|" element types ("float", "int64") and the classes in schema_parser.cpp ("floats",
  /// "numbers", "tensors", "sequences", "any"). It may be wider than ONNX's, if all of it works.
  const char* types = "";
  /// "name:kind" if required, "name:kind?" if optional, "name:kind=default". The kinds are int, float,
  /// string, ints, floats, strings, tensor, graph and type. A default list is written "1,1". A "flag" is an
  /// int that is set to 0 unless it is 1. The word "*" lets a node have other attributes, which are dropped.
  const char* attributes = "";
  /// The inputs that kernels read in their storage type. They may stay float16 or bfloat16 when the node is
  /// promoted to f32, each on its own, so `infer` and `bind` must take either type for each. "name:constant"
  /// stays narrow only if it is a constant. "name>output" is state that the node may update in place, and
  /// the output then has the type of that input: "B:constant", "K V past_key>present_key".
  const char* narrow_inputs = "";

  /// The shape rule, used at load and at bind. It also rejects all that is invalid, so that `bind` and
  /// the steps need only check what depends on the elements, such as indices.
  void (*infer)(Inference&) = nullptr;
  /// Chooses kernels and emits steps, or makes the outputs views. Not called if all outputs are empty.
  void (*bind)(Binding&) = nullptr;
  /// Optional: packs constant inputs or compiles attributes, once at load. `bind` must also work without.
  std::shared_ptr<const void> (*prepare)(Preparation&) = nullptr;
  /// Optional: says which vector operation the node is on f32, if any. That lets it join element-wise
  /// programs and the epilogues of products.
  bool (*as_vector_operation)(const Node&, VectorOperation&) = nullptr;
  /// Optional: which rows of its inputs each row of its results needs. That lets it join row tiling.
  const Locality* locality = nullptr;
  /// The operators that `bind` may call, so that a reduced build keeps them: "MatMul Add".
  const char* calls = "";
  Traits traits = {};
};

/// Null if this build does not have it.
const Operator* find_operator(std::string_view domain, std::string_view name);

}  // namespace lissom

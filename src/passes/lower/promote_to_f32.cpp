#include "passes/lower/promote_to_f32.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "ops/core/schema.h"
#include "passes/rewriting/fp16_rounding.h"

namespace lissom {
namespace {

using enum ElementType;

bool is_narrow(const Edge* edge) { return edge && is_fp16_or_bf16(edge->inferred.type); }

class Promoter {
 public:
  Promoter(Graph& graph, bool is_for_file)
      : graph_(graph), is_for_file_(is_for_file), forms_(graph.edges.size()) {
    for (const Edge* output : graph.outputs) forms_[output->id].is_output = true;
  }

  bool run() {
    bool has_narrow =
        std::ranges::any_of(graph_.edges, [](const auto& edge) { return is_narrow(edge.get()); });
    for (auto& node : std::exchange(graph_.nodes, {})) {
      for_each_subgraph(*node,
                        [&](Graph& subgraph) { has_narrow |= Promoter(subgraph, is_for_file_).run(); });
      for (Edge*& input : node->inputs) {
        if (input && forms_[input->id].replacement) input = forms_[input->id].replacement;
      }
      if ((is_for_file_ && lacks_float16_kernel(*node)) || (can_promote(*node) && gains(*node))) {
        promote(std::move(*node));
      } else {
        if (is_cast(*node)) bypass_rounding(*node);
        if (!is_for_file_) bypass_widening(*node);
        graph_.nodes.push_back(std::move(node));
      }
    }
    if (has_narrow) graph_.prune();
    return has_narrow;
  }

 private:
  /// What is known of an edge.
  struct Forms {
    Edge* wide = nullptr;        // the same value in f32
    bool computed_wide = false;  // and not cast from the narrow one
    Edge* unrounded = nullptr;  // what a float16 value is the rounding of, for readers that take that instead
    Edge* replacement = nullptr;  // for a cast that has become idle
    bool is_output = false;
  };

  /// Whether the schema shows that the node means the same in f32: no result's type is left to its rule.
  static bool can_promote(const Node& node) {
    if (node.has_subgraphs() || node.op->traits.expands_weights) return false;
    // In the first two the narrow type says how to round, IsInf asks whether it has overflowed, and Sign
    // treats a float16 NaN otherwise than an f32 one.
    if (has_word("CastLike QuantizeLinear IsInf Sign", node.type)) return false;
    const Schema& schema = *node.schema;
    SmallVector<bool, 16> bound(schema.constraints.size(), false);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i]) continue;
      const size_t index = schema.input(i).constraint;
      const TypeConstraint& constraint = schema.constraints[index];
      if (node.inputs[i]->inferred.type == undefined) return false;
      if (is_narrow(node.inputs[i]) && !constraint.tensors.contains(f32)) return false;
      bound[index] = constraint.uniform;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const size_t index = schema.output(i).constraint;
      const bool fixed = schema.constraints[index].tensors.only() != undefined && !is_narrow(node.outputs[i]);
      if (node.outputs[i] && ((!bound[index] && !fixed) || node.outputs[i]->inferred.type == undefined))
        return false;
    }
    return true;
  }

  /// Lissom leaves these narrow, which gives the same results, but ONNX Runtime has no kernel for that. Their
  /// narrow results all follow the type of an input.
  static bool lacks_float16_kernel(const Node& node) {
    const auto is_float16 = [](const Edge* edge) { return edge && edge->inferred.type == f16; };
    if (std::ranges::none_of(node.inputs, is_float16)) return false;
    if (node.domain == microsoft_domain) return has_word("DequantizeLinear QuantizeLinear", node.type);
    if (has_word("LayerNormalization RMSNormalization SimplifiedLayerNormalization", node.type))
      return is_float16(node.inputs[0]) != is_float16(node.inputs[1]);
    if (node.type == "Dropout" || (node.type == "EyeLike" && !node.has("dtype"))) return true;
    return has_word("EyeLike MelWeightMatrix Multinomial Size", node.type) && !is_narrow(node.outputs[0]);
  }

  /// A node that only moves elements is wide only if its data is already. So an embedding table stays narrow.
  bool gains(const Node& node) const {
    if (computes_float16_in_f32(node)) return true;
    for (size_t i = 0; !is_for_file_ && i < node.inputs.size(); ++i) {
      const Edge* input = node.inputs[i];
      if (is_narrow(input) && (!only_moves(node, i) || forms_[input->id].computed_wide)) return true;
    }
    return false;
  }

  void add_cast(Edge* from, Edge* to, ElementType type, std::string_view name) {
    graph_.add_node(make_node("Cast", {from}, {to}, {{"to", static_cast<int>(type)}}))->name = name;
  }

  /// A cast reads past the rounding of the arithmetic before it, and lets that after it read past its own.
  void bypass_rounding(Node& cast) {
    Edge*& input = cast.inputs[0];
    const Edge& output = *cast.outputs[0];
    const Forms& from = forms_[input->id];
    Forms& to = forms_[output.id];
    if (input->inferred.type == f16 && output.inferred.type == f16) {
      to = {from.wide, from.computed_wide, from.unrounded, nullptr, to.is_output};
    } else if (output.inferred.type == f16) {
      to.unrounded = input;
    } else if (from.computed_wide && from.unrounded && !from.is_output) {
      input = from.unrounded;
      if (output.inferred.type == f32) to.replacement = input;
    }
  }

  /// An f32 GEMM reads a narrow matrix past the model's own cast, which changes no value.
  static void bypass_widening(Node& node) {
    if (node.op->traits.family != Family::gemm) return;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Node* cast = node.inputs[i] ? node.inputs[i]->producer : nullptr;
      if (!cast || node.schema->input(i).stays_narrow == StaysNarrow::never || !widens_weight(*cast) ||
          cast->inputs[0]->constant->tensor.rank() != 2)
        continue;
      node.inputs[i] = cast->inputs[0];
      node.mixed_precision = true;
    }
  }

  Edge* in_f32(Edge* edge, std::string_view name) {
    if (edge->inferred.type == f32) return edge;
    Edge*& wide = forms_[edge->id].wide;
    if (wide) return wide;
    wide = graph_.add_edge();
    wide->inferred.type = f32;
    add_cast(edge, wide, f32, name);
    return wide;
  }

  Edge* promoted_result(const Edge& narrow, bool skips_rounding) {
    Forms& forms = forms_[narrow.id];
    forms.wide = graph_.add_edge(narrow.name);  // to be watched
    forms.wide->inferred.type = f32;
    forms.computed_wide = true;
    if (skips_rounding) forms.unrounded = forms.wide;
    forms_.resize(graph_.edges.size());
    return forms_[narrow.id].wide;
  }

  /// An omitted bound is the largest number of the narrow type.
  void spell_bounds(Node& clip) {
    const float largest = clip.outputs[0]->inferred.type == f16 ? 0x1.ffcp15F : 0x1.fep127F;
    clip.inputs.resize(3, nullptr);
    for (const size_t bound : {1, 2}) {
      if (!clip.inputs[bound])
        clip.inputs[bound] = graph_.add_constant(Tensor::scalar(bound == 1 ? -largest : largest));
    }
  }

  /// Whether a kernel reads the input as it is stored. A value that exists in f32 is read unrounded instead.
  bool stays_narrow(const Node& node, size_t i) const {
    const StaysNarrow rule = node.schema->input(i).stays_narrow;
    const Edge& input = *node.inputs[i];
    if (is_for_file_ || rule == StaysNarrow::never || forms_[input.id].computed_wide) return false;
    return rule == StaysNarrow::always || input.constant;
  }

  /// The types of the results, now that the node has its promoted inputs.
  static std::vector<Inferred> result_types(const Node& node) {
    std::vector<Inferred> inputs(node.inputs.size()), outputs(node.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs[i]) inputs[i].type = node.inputs[i]->inferred.type;
    }
    apply_type_constraints(node, inputs, outputs);
    return outputs;
  }

  void promote(Node node) {
    node.name = std::string(node.label());
    const bool skips_rounding = computes_float16_in_f32(node);
    node.mixed_precision = true;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge*& input = node.inputs[i];
      if (!is_narrow(input)) continue;
      if (skips_rounding && forms_[input->id].unrounded) {
        input = in_f32(forms_[input->id].unrounded, node.name);
      } else if (!stays_narrow(node, i)) {
        input = in_f32(input, node.name);
      }
    }
    if (node.type == "Clip" && node.opset >= 12) spell_bounds(node);
    const std::vector<Inferred> results = result_types(node);
    Edges narrow;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Edge*& output = node.outputs[i];
      if (!is_narrow(output) || is_fp16_or_bf16(results[i].type)) continue;
      narrow.push_back(output);
      output = promoted_result(*output, skips_rounding);
    }
    const Node& added = *graph_.add_node(std::move(node));
    // Pruning removes those that nothing narrow reads.
    for (Edge* output : narrow) add_cast(forms_[output->id].wide, output, output->inferred.type, added.name);
  }

  Graph& graph_;
  bool is_for_file_;
  std::vector<Forms> forms_;  // by Edge::id
};

}  // namespace

bool promote_to_f32(Graph& graph) { return Promoter(graph, false).run(); }

void promote_for_file(Graph& graph) { Promoter(graph, true).run(); }

}  // namespace lissom

// Nodes that a plug-in runs one by one. A result that has no other place is allocated as its kernel asks for
// it, since a device's pointer may be a handle that takes no offset, and is freed after its last reader.
#include "ort/host/kernel_part.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "ops/core/schema.h"
#include "ort/host/prepacked_weights.h"
#include "partition/holding_back.h"
#include "partition/run_log.h"

namespace lissom::ort {
namespace {

struct KernelCall {
  const Node& node;
  const OrtKernelDef& definition;
  OrtKernelInfo info;
  std::vector<PrepackedWeight> shared_weights;
  PluginKernel kernel = {nullptr, &ReleaseKernelImpl};
  std::vector<ElementType> output_types;
  std::vector<uint32_t> last_reads;  // the edges that nothing needs afterwards
};

/// An edge's value, in either place or in both.
struct Copies {
  Value& in(bool host) { return host ? on_host : on_device; }
  const Value& in(bool host) const { return host ? on_host : on_device; }
  const Value& any() const { return on_device.device() ? on_device : on_host; }

  Value on_host;
  Value on_device;
};

/// The state of one run.
struct Frame {
  std::vector<Copies> values;  // by Edge::id
  std::span<const Value> targets;
  RunLog& log;
};

OrtValue with_shape(OrtValue value, std::span<const int64_t> shape) {
  value.shape = shape;
  return value;
}

class KernelPart final : public ProviderPartition {
 public:
  KernelPart(Instance& instance, const OrtKernelRegistry& registry, Graph graph)
      : instance_(instance), graph_(std::move(graph)) {
    for (const auto& node : graph_.nodes) add_call(*node, registry);
    for (const auto& edge : graph_.edges) edge->constant.reset();  // the kernels hold what they need
    plan_lifetimes();
    plan_places();
    for (const Edge* input : graph_.inputs) residences.push_back(residence_of(input));
  }

  void run(std::span<const Value> inputs, std::span<Value> outputs, RunLog& log) const override {
    Frame frame = {std::vector<Copies>(graph_.edges.size()), outputs, log};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Edge& edge = *graph_.inputs[i];
      const Value value =
          inputs[i].device() ? log.move(inputs[i], instance_.memory.get(), edge.name) : inputs[i];
      frame.values[edge.id].in(!value.device()) = value;
    }
    for (const KernelCall& call : calls_) {
      compute(call, frame);
      for (const uint32_t edge : call.last_reads) frame.values[edge] = {};
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = frame.values[graph_.outputs[i]->id].any();
    instance_.hand_over();
  }

 private:
  bool reads_on_host(const KernelCall& call, size_t input) const {
    return !instance_.memory || call.definition.reads_on_host(input);
  }

  bool writes_on_host(const KernelCall& call, size_t output) const {
    return !instance_.memory || call.definition.writes_on_host(output);
  }

  /// Whether the output is on the host, but comes from elements on the device, and so from queued work.
  bool downloads(const KernelCall& call, size_t output) const {
    if (!writes_on_host(call, output) || reads_only_shape(call.node)) return false;
    for (size_t i = 0; i < call.node.inputs.size(); ++i) {
      if (call.node.inputs[i] && !reads_on_host(call, i)) return true;
    }
    return false;
  }

  void add_call(const Node& node, const OrtKernelRegistry& registry) {
    std::string reason;
    const OrtKernelRegistry::Entry& entry = *registry.find(node, reason);
    KernelCall& call = calls_.emplace_back(
        KernelCall{node, entry.definition, {&node, instance_.settings, node.schema->since}});
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool fixed = node.inputs[i] && node.inputs[i]->constant;
      call.info.constants.push_back(fixed ? instance_.weight(node.inputs[i]->constant, reads_on_host(call, i))
                                          : OrtValue());
    }
    for (const Edge* output : node.outputs)
      call.output_types.push_back(output ? output->inferred.type : ElementType());
    call.kernel = make_kernel(instance_, entry, call.info);
    if (!call.kernel->Compute)
      fail(provider_failure, "{}'s kernel for '{}' has no Compute", instance_.factory->name, node.name);
    for (size_t i = 0; call.kernel->PrePackWeight && i < node.inputs.size(); ++i) {
      if (call.info.constants[i].kind != ValueKind::none) prepack(call, i);
    }
  }

  /// Only what lies in the host's memory can be compared, and so shared.
  void prepack(KernelCall& call, size_t input) {
    OrtKernelImpl* kernel = call.kernel.get();
    const std::string what = format_text("to pack a weight of '{}' ({})", call.node.name, call.node.type);
    OrtAllocator* allocator = instance_.memory ? instance_.memory->allocator() : default_allocator();
    const auto stored = instance_.memory ? nullptr : std::make_shared<OrtSharedPrePackedWeightCache>();
    const auto position = static_cast<int>(input);
    bool packed = false;
    instance_.call(what, [&] {
      return kernel->PrePackWeight(kernel, &call.info.constants[input], position, allocator, stored.get(),
                                   &packed);
    });
    if (stored && !stored->buffers.empty()) {
      if (!packed || !kernel->SetSharedPrePackedWeight) {
        fail(provider_failure, "{} failed {}: it stored buffers to share, but does not take them back",
             instance_.factory->name, what);
      }
      const auto& shared = *call.shared_weights.emplace_back(shared_copy_of(stored));
      instance_.call(what, [&] {
        return kernel->SetSharedPrePackedWeight(kernel, shared.buffers.data(), shared.sizes.data(),
                                                shared.buffers.size(), position);
      });
    }
    if (!packed) return;
    call.info.constants[input] = OrtValue();
    instance_.forget_weight(call.node.inputs[input]->constant);
  }

  void plan_lifetimes() {
    std::vector<bool> is_needed(graph_.edges.size());
    for (const Edge* output : graph_.outputs) is_needed[output->id] = true;
    for (auto call = calls_.rbegin(); call != calls_.rend(); ++call) {
      for (const Edges* edges : {&call->node.outputs, &call->node.inputs}) {
        for (const Edge* edge : *edges) {
          if (!edge || is_needed[edge->id]) continue;
          is_needed[edge->id] = true;
          call->last_reads.push_back(edge->id);
        }
      }
    }
  }

  /// Follows each value to the one whose memory it has. That one is written into the target of an output.
  void plan_places() {
    std::vector<const Edge*> bases;
    std::vector<bool> is_on_host(graph_.edges.size());
    for (const auto& edge : graph_.edges) bases.push_back(edge.get());
    for (const KernelCall& call : calls_) {
      const Node& node = call.node;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Edge* input = node.inputs[i];
        if (input && input->producer && is_on_host[input->id] != reads_on_host(call, i))
          transferred_value = input->name;
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (!node.outputs[i]) continue;
        is_on_host[node.outputs[i]->id] = writes_on_host(call, i);
        if (downloads(call, i)) transferred_value = node.outputs[i]->name;
        if (const auto input = viewed_input(call, i))
          bases[node.outputs[i]->id] = bases[node.inputs[*input]->id];
      }
    }
    const auto input_behind = [&](const Edge* edge) -> std::optional<size_t> {
      const auto found = std::ranges::find(graph_.inputs, bases[edge->id]);
      return found == graph_.inputs.end() ? std::nullopt
                                          : std::optional<size_t>(found - graph_.inputs.begin());
    };
    for (const auto& edge : graph_.edges) {
      if (input_behind(edge.get())) borrowed_.push_back(edge.get());
    }
    targets_.resize(graph_.edges.size());
    for (const Edge* output : graph_.outputs) {
      targets_[bases[output->id]->id] = results.size();
      results.push_back({is_on_host[output->id], input_behind(output)});
    }
  }

  /// The input whose memory an output is, as the result of a Reshape is its data's.
  std::optional<size_t> viewed_input(const KernelCall& call, size_t output) const {
    for (const OrtKernelDef::Alias& alias : call.definition.aliases) {
      if (alias.output != output || alias.is_mutable || alias.input >= call.node.inputs.size()) continue;
      const Edge* input = call.node.inputs[alias.input];
      if (input && input->inferred.type == call.output_types[output] &&
          reads_on_host(call, alias.input) == writes_on_host(call, output))
        return alias.input;
    }
    return std::nullopt;
  }

  Residence residence_of(const Edge* input) const {
    bool on_host = false, on_device = false;
    for (const KernelCall& call : calls_) {
      for (size_t i = 0; i < call.node.inputs.size(); ++i) {
        if (call.node.inputs[i] == input) (reads_on_host(call, i) ? on_host : on_device) = true;
      }
    }
    return !on_device ? Residence::host : on_host ? Residence::either : Residence::device;
  }

  void compute(const KernelCall& call, Frame& frame) const {
    const Node& node = call.node;
    OrtKernelContext context = instance_.context(call.info, call.output_types);
    context.inputs = call.info.constants;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i]) continue;
      Copies& copies = frame.values[node.inputs[i]->id];
      if (copies.any().kind() == ValueKind::none) continue;  // a constant
      const bool on_host = reads_on_host(call, i);
      if (copies.in(on_host).kind() == ValueKind::none)
        copies.in(on_host) =
            frame.log.move(copies.any(), on_host ? nullptr : instance_.memory.get(), node.inputs[i]->name);
      context.inputs[i] = OrtValue(copies.in(on_host));
    }
    const auto make_output = [&](size_t index, std::span<const int64_t> shape) {
      return place_output(call, context, frame, index, shape);
    };
    context.make_output = make_output;
    instance_.dispatch(node, node.type, frame.log,
                       [&] { return call.kernel->Compute(call.kernel.get(), &context); });
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i]) continue;
      // A result in the host's memory may be written by queued work too. A shape is known at once.
      if (context.stream && writes_on_host(call, i) && !reads_only_shape(node) && !frame.log.is_captured())
        context.stream->wait();
      if (node.outputs[i]->uses == 0) continue;
      if (context.outputs[i].kind == ValueKind::none)
        fail(provider_failure, "{} gave no output {} for '{}' ({})", instance_.factory->name, i, node.name,
             node.type);
      Value result = context.outputs[i].shared();
      frame.values[node.outputs[i]->id].in(!result.device()) = std::move(result);
    }
  }

  /// The first that serves of: the input that it is a view of, the caller's tensor, an input that may be
  /// overwritten, and a new tensor.
  OrtValue place_output(const KernelCall& call, const OrtKernelContext& context, const Frame& frame,
                        size_t index, std::span<const int64_t> shape) const {
    const bool on_host = writes_on_host(call, index);
    const ElementType type = call.output_types[index];
    const int64_t count = element_count(shape);
    if (const std::optional<size_t> viewed = viewed_input(call, index)) {
      const OrtValue& input = context.inputs[*viewed];
      const bool lasts = !on_host || input.owner || call.node.inputs[*viewed]->producer;
      if (input.kind == ValueKind::tensor && lasts && static_cast<int64_t>(input.size) == count)
        return with_shape(input, shape);
    }
    const OrtValue* overwritable = overwritable_input(call, context, index, shape);
    if (const std::optional<size_t> output = targets_[call.node.outputs[index]->id]) {
      const Value& target = frame.targets[*output];
      const Edge* spared = overwritable ? call.node.inputs[overwritable - context.inputs.data()] : nullptr;
      const auto is_still_read = [&](const Edge* edge) {
        const Value& held = frame.values[edge->id].in(on_host);
        return share_memory(held, target) &&
               (edge != spared || overwritable->data != target.any_tensor().data());
      };
      if (instance_.can_write(target, type, on_host) && target.any_tensor().size() == count &&
          std::ranges::none_of(borrowed_, is_still_read))
        return with_shape(OrtValue(target), shape);
    }
    // The frame and the context hold it. Anything more is a view of it, or the caller's.
    if (overwritable && overwritable->owner.use_count() == 2) return *overwritable;
    return instance_.new_tensor(type, shape, on_host);
  }

  /// An input that the kernel can update in place to give this output, and that has no later reader.
  const OrtValue* overwritable_input(const KernelCall& call, const OrtKernelContext& context, size_t output,
                                     std::span<const int64_t> shape) const {
    for (const OrtKernelDef::Alias& alias : call.definition.aliases) {
      if (alias.output != output || !alias.is_mutable || alias.input >= context.inputs.size()) continue;
      const Edge* edge = call.node.inputs[alias.input];
      const OrtValue& input = context.inputs[alias.input];
      const bool is_weight = call.info.constants[alias.input].kind != ValueKind::none;
      if (edge && !is_weight && input.type == call.output_types[output] && input.shape == Shape(shape) &&
          reads_on_host(call, alias.input) == writes_on_host(call, output) &&
          std::ranges::count(call.last_reads, edge->id) == 1 &&
          std::ranges::count(call.node.inputs, edge) == 1)
        return &input;
    }
    return nullptr;
  }

  Instance& instance_;
  Graph graph_;
  std::deque<KernelCall> calls_;                // a kernel keeps the address of its `info`
  std::vector<std::optional<size_t>> targets_;  // by Edge::id: the output whose target it is written into
  std::vector<const Edge*> borrowed_;  // the inputs and their views, which may be the caller's memory
};

}  // namespace

PluginKernel make_kernel(const Instance& instance, const OrtKernelRegistry::Entry& entry,
                         const OrtKernelInfo& info) {
  const std::string what = format_text("to make the kernel of '{}' ({})", info.node->name, info.node->type);
  OrtKernelImpl* made = nullptr;
  instance.call(what, [&] { return entry.create(entry.state, &info, &made); });
  if (!made) fail(provider_failure, "{} failed {}", instance.factory->name, what);
  return {made, &ReleaseKernelImpl};
}

std::unique_ptr<ProviderPartition> new_kernel_part(Instance& instance, const OrtKernelRegistry& registry,
                                                   Graph graph) {
  return std::make_unique<KernelPart>(instance, registry, std::move(graph));
}

void ReleaseKernelImpl(OrtKernelImpl* kernel) {
  if (kernel->Release) kernel->Release(kernel);
}

}  // namespace lissom::ort

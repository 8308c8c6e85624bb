// Nodes that a plug-in runs one by one. Each result is allocated as its kernel asks for it, since a device's
// pointer may be a handle that takes no offset, and is freed after its last reader.
#include "ort/host/kernel_part.h"

#include <algorithm>
#include <deque>

#include "ops/core/schema.h"
#include "partition/run_log.h"

namespace lissom::ort {
namespace {

struct KernelCall {
  const Node& node;
  const OrtKernelDef& definition;
  OrtKernelInfo info;
  std::unique_ptr<OrtKernelImpl, void (*)(OrtKernelImpl*)> kernel = {nullptr, &ReleaseKernelImpl};
  std::vector<ElementType> output_types;
  std::vector<uint32_t> last_reads;  // the edges that nothing needs afterwards
};

/// An edge's value, in either place or in both.
struct Copies {
  Value& in(bool host) { return host ? on_host : on_device; }
  const Value& any() const { return on_device.device() ? on_device : on_host; }

  Value on_host;
  Value on_device;
};

class KernelPart final : public ProviderPartition {
 public:
  KernelPart(Instance& instance, const OrtKernelRegistry& registry, Graph graph)
      : instance_(instance), graph_(std::move(graph)) {
    for (const auto& node : graph_.nodes) add_call(*node, registry);
    for (const auto& edge : graph_.edges) edge->constant.reset();  // the kernels hold what they need
    plan_lifetimes();
    for (const Edge* input : graph_.inputs) residences.push_back(residence_of(input));
  }

  void run(std::span<const Value> inputs, std::span<Value> outputs, RunLog& log) const override {
    std::vector<Copies> values(graph_.edges.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Edge& edge = *graph_.inputs[i];
      const Value value =
          inputs[i].device() ? log.move(inputs[i], instance_.memory.get(), edge.name) : inputs[i];
      values[edge.id].in(!value.device()) = value;
    }
    for (const KernelCall& call : calls_) {
      compute(call, values, log);
      for (const uint32_t edge : call.last_reads) values[edge] = {};
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = values[graph_.outputs[i]->id].any();
    instance_.hand_over();
  }

 private:
  bool reads_on_host(const KernelCall& call, size_t input) const {
    return !instance_.memory || call.definition.reads_on_host(input);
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

    const std::string what = format_text("to make the kernel of '{}' ({})", node.name, node.type);
    OrtKernelImpl* made = nullptr;
    instance_.call(what, [&] { return entry.create(entry.state, &call.info, &made); });
    call.kernel.reset(made);
    if (!made || !made->Compute) fail(provider_failure, "{} failed {}", instance_.factory->name, what);

    OrtAllocator* allocator = instance_.memory ? instance_.memory->allocator() : default_allocator();
    for (size_t i = 0; made->PrePackWeight && i < node.inputs.size(); ++i) {
      OrtValue& weight = call.info.constants[i];
      bool packed = false;
      if (weight.kind == ValueKind::none) continue;
      instance_.call(what, [&] {
        return made->PrePackWeight(made, &weight, static_cast<int>(i), allocator, nullptr, &packed);
      });
      if (!packed) continue;
      weight = OrtValue();
      instance_.forget_weight(node.inputs[i]->constant);
    }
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

  Residence residence_of(const Edge* input) const {
    bool on_host = false, on_device = false;
    for (const KernelCall& call : calls_) {
      for (size_t i = 0; i < call.node.inputs.size(); ++i) {
        if (call.node.inputs[i] == input) (reads_on_host(call, i) ? on_host : on_device) = true;
      }
    }
    return !on_device ? Residence::host : on_host ? Residence::either : Residence::device;
  }

  void compute(const KernelCall& call, std::vector<Copies>& values, RunLog& log) const {
    const Node& node = call.node;
    OrtKernelContext context = instance_.context(call.info, call.output_types);
    context.inputs = call.info.constants;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i]) continue;
      Copies& copies = values[node.inputs[i]->id];
      if (copies.any().kind() == ValueKind::none) continue;  // a constant
      const bool on_host = reads_on_host(call, i);
      if (copies.in(on_host).kind() == ValueKind::none)
        copies.in(on_host) =
            log.move(copies.any(), on_host ? nullptr : instance_.memory.get(), node.inputs[i]->name);
      context.inputs[i] = OrtValue(copies.in(on_host));
    }
    const auto make_output = [&](size_t index, std::span<const int64_t> shape) {
      return new_output(call, context, index, shape);
    };
    context.make_output = make_output;
    instance_.dispatch(node, node.type, log,
                       [&] { return call.kernel->Compute(call.kernel.get(), &context); });
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i] || node.outputs[i]->uses == 0) continue;
      if (context.outputs[i].kind == ValueKind::none)
        fail(provider_failure, "{} gave no output {} for '{}' ({})", instance_.factory->name, i, node.name,
             node.type);
      Value result = context.outputs[i].shared();
      values[node.outputs[i]->id].in(!result.device()) = std::move(result);
    }
  }

  OrtValue new_output(const KernelCall& call, const OrtKernelContext& context, size_t index,
                      std::span<const int64_t> shape) const {
    const bool on_host = !instance_.memory || call.definition.writes_on_host(index);
    const auto alias = call.definition.aliases.find(index);
    if (alias != call.definition.aliases.end() && alias->second < context.inputs.size()) {
      OrtValue same = context.inputs[alias->second];
      if (same.owner && same.type == call.output_types[index] && same.memory->on_host() == on_host &&
          static_cast<int64_t>(same.size) == element_count(shape)) {
        same.shape = shape;
        return same;
      }
    }
    return instance_.new_tensor(call.output_types[index], shape, on_host);
  }

  Instance& instance_;
  Graph graph_;
  std::deque<KernelCall> calls_;  // a kernel keeps the address of its `info`
};

}  // namespace

std::unique_ptr<ProviderPartition> new_kernel_part(Instance& instance, const OrtKernelRegistry& registry,
                                                   Graph graph) {
  return std::make_unique<KernelPart>(instance, registry, std::move(graph));
}

void ReleaseKernelImpl(OrtKernelImpl* kernel) {
  if (kernel->Release) kernel->Release(kernel);
}

}  // namespace lissom::ort

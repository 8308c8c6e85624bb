#include "ops/bands/bands.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "graph/graph.h"
#include "ops/bands/band.h"
#include "ops/core/schema.h"

namespace lissom {
namespace {

/// What the node has as `prepared`.
struct BandPlan {
  struct Band {
    size_t steps;
    Shape first_rows;  // by port
  };

  std::vector<Shape> output_shapes;
  std::vector<std::unique_ptr<BandSteps>> steps;
  std::vector<Band> bands;  // of one image
  int threads = 1;          // that take whole bands
  int64_t scratch_bytes = 0;
  double flops = 0;
};

void infer_bands(Inference& op) {
  const auto& plan = *static_cast<const BandPlan*>(op.node.prepared.get());
  for (size_t i = 0; i < op.output_count(); ++i) op.set_dims(i, to_dims(plan.output_shapes[i]));
}

void bind_bands(Binding& op) {
  struct Port {
    Ref ref;
    int64_t image_bytes, row_bytes;
  };
  const BandPlan& plan = *op.prepared<BandPlan>();
  const size_t rank = plan.output_shapes[0].size();
  std::vector<Port> ports;
  const auto add = [&](const Operand& whole) {
    const auto bytes = [&](size_t axis) {
      return whole.rank() == rank && whole.shape[axis] > 1 ? whole.strides[axis] * int64_t{sizeof(float)} : 0;
    };
    ports.push_back({whole.ref, bytes(0), bytes(2)});
  };
  for (size_t i = 0; i < op.input_count(); ++i) add(op.strided_input(i));
  for (size_t i = 0; i < op.output_count(); ++i) add(op.output(i, channels_last_order(rank)));
  const Ref scratch = op.scratch(checked_multiply(plan.scratch_bytes, plan.threads));
  op.step(
      [&plan, scratch, ports = std::move(ports)](Run& run) {
        const int64_t bands = std::ssize(plan.bands);
        run.parallel_for(plan.threads, plan.output_shapes[0][0] * bands, [&](int64_t task, int worker) {
          const BandPlan::Band& band = plan.bands[task % bands];
          SmallVector<std::byte*, 16> addresses;
          for (size_t i = 0; i < ports.size(); ++i) {
            addresses.push_back(run.data(ports[i].ref) + task / bands * ports[i].image_bytes +
                                band.first_rows[i] * ports[i].row_bytes);
          }
          plan.steps[band.steps]->run(addresses, run.data(scratch) + worker * plan.scratch_bytes);
        });
      },
      plan.flops);
}

/// Only binding makes such nodes, so it is in no list.
constexpr Operator op_Bands = {
    .name = "Bands",
    .domain = internal_domain,
    .inputs = "inputs:float+",
    .outputs = "outputs:float+",
    .infer = infer_bands,
    .bind = bind_bands,
};

std::shared_ptr<BandPlan> plan_bands(const Chain& chain, const BandCut& cut, const BandPorts& ports,
                                     int threads) {
  auto plan = std::make_shared<BandPlan>();
  for (const int output : std::span(ports.images).subspan(ports.input_count))
    plan->output_shapes.push_back(chain.images[output].shape);
  for (const Chain::Link& link : std::span(chain.links).first(cut.links)) plan->flops += link.flops;
  // With too few bands to go round, the threads share each step instead.
  const int64_t tasks = plan->output_shapes[0][0] * cut.bands;
  if (tasks % threads == 0 || tasks >= int64_t{4} * threads) plan->threads = threads;

  std::vector<int64_t> pattern;
  for (int64_t band = 0; band < cut.bands; ++band) {
    BandRows rows(chain, cut, band);
    if (rows.pattern != pattern) {
      plan->steps.push_back(
          std::make_unique<BandSteps>(chain, cut.links, ports, rows, threads / plan->threads));
      plan->scratch_bytes = std::max(plan->scratch_bytes, plan->steps.back()->scratch_bytes());
      pattern = std::move(rows.pattern);
    }
    Shape first_rows;
    for (size_t port = 0; port < ports.images.size(); ++port)
      first_rows.push_back(chain.images[ports.images[port]].has_rows ? rows.of_port(ports, port).begin : 0);
    plan->bands.push_back({plan->steps.size() - 1, std::move(first_rows)});
  }
  return plan;
}

}  // namespace

std::unique_ptr<Node> in_bands(std::span<const std::unique_ptr<Node>> nodes,
                               FunctionRef<const Operand&(const Edge&)> operand_of, int threads) {
  const Chain chain = find_chain(nodes, operand_of);
  const std::optional<BandCut> cut = choose_cut(chain);
  if (!cut) return nullptr;
  const BandPorts ports(chain, cut->links);
  auto node =
      std::make_unique<Node>(Node{.type = op_Bands.name, .domain = internal_domain, .opset = newest_opset});
  try {
    node->prepared = plan_bands(chain, *cut, ports, threads);
  } catch (const Error&) {
    return nullptr;  // binding the nodes one by one will report it, or fall back
  }
  for (size_t port = 0; port < ports.images.size(); ++port)
    (port < ports.input_count ? node->inputs : node->outputs)
        .push_back(chain.images[ports.images[port]].edge);
  resolve(*node, op_Bands);
  node->name = nodes[0]->label();
  node->unfused = std::make_shared<Graph>();  // only to say what it stands for
  for (const auto& part : nodes.first(cut->links))
    node->unfused->nodes.push_back(
        std::make_unique<Node>(Node{.name = std::string(part->label()), .unfused = part->unfused}));
  return node;
}

}  // namespace lissom

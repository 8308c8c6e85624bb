#include "runtime/tiling/row_tiling.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/core/binding.h"
#include "ops/core/schema.h"
#include "runtime/profile/step_profile.h"
#include "runtime/tiling/tile.h"

namespace lissom {
namespace {

/// What the node has as `prepared`.
struct TilingPlan {
  struct Tile {
    size_t schedule;
    Shape first_rows;  // by port
  };

  std::vector<Shape> output_shapes;
  std::vector<std::unique_ptr<TileSchedule>> schedules;
  std::vector<Tile> tiles;  // of one image
  int threads = 1;          // that take whole tiles
  int64_t scratch_bytes = 0;
  double flops = 0;
};

void infer_tiles(Inference& op) {
  const auto& plan = *static_cast<const TilingPlan*>(op.node.prepared.get());
  for (size_t i = 0; i < op.output_count(); ++i) op.set_dims(i, to_dims(plan.output_shapes[i]));
}

void bind_tiles(Binding& op) {
  struct Port {
    Ref ref;
    int64_t image_bytes, row_bytes;
  };
  const TilingPlan& plan = *op.prepared<TilingPlan>();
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
        const int64_t tiles = std::ssize(plan.tiles);
        run.parallel_for(plan.threads, plan.output_shapes[0][0] * tiles, [&](int64_t task, int worker) {
          const TilingPlan::Tile& tile = plan.tiles[task % tiles];
          SmallVector<std::byte*, 16> addresses;
          for (size_t i = 0; i < ports.size(); ++i) {
            addresses.push_back(run.data(ports[i].ref) + task / tiles * ports[i].image_bytes +
                                tile.first_rows[i] * ports[i].row_bytes);
          }
          plan.schedules[tile.schedule]->run(addresses, run.data(scratch) + worker * plan.scratch_bytes);
        });
      },
      plan.flops);
}

/// Only binding makes such nodes, so it is in no list.
constexpr Operator op_RowTiles = {
    .name = "RowTiles",
    .domain = internal_domain,
    .inputs = "inputs:float+",
    .outputs = "outputs:float+",
    .infer = infer_tiles,
    .bind = bind_tiles,
};

std::shared_ptr<TilingPlan> plan_tiles(const Chain& chain, const Cut& cut, const TilePorts& ports,
                                       int threads) {
  auto plan = std::make_shared<TilingPlan>();
  for (const int output : std::span(ports.images).subspan(ports.input_count))
    plan->output_shapes.push_back(chain.images[output].shape);
  for (const Chain::Link& link : std::span(chain.links).first(cut.links)) plan->flops += link.flops;
  // With too few tiles to go round, the threads share each step instead.
  const int64_t tasks = plan->output_shapes[0][0] * cut.tiles;
  if (tasks % threads == 0 || tasks >= int64_t{4} * threads) plan->threads = threads;

  std::vector<int64_t> pattern;
  for (int64_t tile = 0; tile < cut.tiles; ++tile) {
    TileRows rows(chain, cut, tile);
    if (rows.pattern != pattern) {
      plan->schedules.push_back(
          std::make_unique<TileSchedule>(chain, cut.links, ports, rows, threads / plan->threads));
      plan->scratch_bytes = std::max(plan->scratch_bytes, plan->schedules.back()->scratch_bytes());
      pattern = std::move(rows.pattern);
    }
    Shape first_rows;
    for (size_t port = 0; port < ports.images.size(); ++port)
      first_rows.push_back(chain.images[ports.images[port]].has_rows ? rows.of_port(ports, port).begin : 0);
    plan->tiles.push_back({plan->schedules.size() - 1, std::move(first_rows)});
  }
  return plan;
}

}  // namespace

TiledNodes tile_by_rows(Nodes tileable, OperandOf operand_of, int threads) {
  const Chain chain = find_chain(tileable, operand_of);
  const std::optional<Cut> cut = choose_cut(chain);
  if (!cut) return {};
  const TilePorts ports(chain, cut->links);
  auto node = std::make_unique<Node>(
      Node{.type = op_RowTiles.name, .domain = internal_domain, .opset = newest_opset});
  try {
    node->prepared = plan_tiles(chain, *cut, ports, threads);
  } catch (const Error&) {
    return {};  // binding the nodes one by one will report it, or fall back
  }
  for (size_t port = 0; port < ports.images.size(); ++port)
    (port < ports.input_count ? node->inputs : node->outputs)
        .push_back(chain.images[ports.images[port]].edge);
  resolve(*node, op_RowTiles);
  node->name = tileable[0]->label();
  std::vector<std::string> origins;
  for (const auto& part : tileable.first(cut->links)) list_origins(*part, origins);
  node->set({std::string(origins_attribute), std::move(origins)});
  return {std::move(node), static_cast<size_t>(cut->links)};
}

}  // namespace lissom

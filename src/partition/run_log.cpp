#include "partition/run_log.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/types/element_traits.h"

namespace lissom {
namespace {

thread_local RunLog* current_log = nullptr;

}  // namespace

Value BlockPool::allocate(const Device& device, ElementType type, const Shape& shape) {
  const int64_t count = element_count(shape);
  auto block = std::ranges::find_if(blocks_, [&](const Value& each) {
    const Tensor& tensor = each.any_tensor();
    return tensor.owner().use_count() == 1 && tensor.size() == count &&
           bit_width(tensor.type()) == bit_width(type);
  });
  if (block == blocks_.end()) block = blocks_.insert(block, device.allocate(type, shape));
  // An owner of its own, so that its count of uses is that of any new tensor.
  const Tensor& tensor = block->any_tensor();
  return Value::on_device(Tensor::view(type, shape, tensor.data(), std::make_shared<Tensor>(tensor)),
                          device.shared_from_this());
}

RunLog::RunLog(const RunOptions& options, std::span<const Value> outputs, size_t partition_count,
               BlockPool* pool)
    : parts(partition_count),
      options_(options),
      pool_(pool),
      outer_(current_log),
      stays_(outputs.size()),
      first_entry_(options.profile ? options.profile->size() : 0) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool asked = i < options.output_devices.size() && options.output_devices[i];
    stays_[i] = outputs[i].device() || (asked && outputs[i].kind() == ValueKind::none);
  }
  current_log = this;
}

RunLog::~RunLog() { current_log = outer_; }

RunLog& RunLog::current() { return *current_log; }

Value RunLog::allocate(const Device& device, ElementType type, const Shape& shape) {
  return pool_ ? pool_->allocate(device, type, shape) : device.allocate(type, shape);
}

Value RunLog::move(const Value& value, const Device* device, std::string_view name) {
  const Device* source = value.device();
  if (source == device || (source && device && source->is_same(*device))) return value;
  if (source && device) return move(move(value, nullptr, name), device, name);
  const double start = in_step();
  Value moved = device ? to_device(value, *device) : to_host(value);
  const Tensor& tensor = value.any_tensor();
  const Placement::Transfer& transfer = transfers.emplace_back(
      Placement::Transfer{std::string(name), (device ? device : source)->provider(), device != nullptr,
                          static_cast<int64_t>(tensor.byte_size()), in_step() - start});
  if (options_.profile) {
    details_.back().entries.push_back({.op = device ? "MemcpyFromHost" : "MemcpyToHost",
                                       .nodes = {transfer.value},
                                       .shapes = format_text("{}", tensor.shape()),
                                       .start = start,
                                       .seconds = transfer.seconds,
                                       .provider = transfer.provider});
  }
  return moved;
}

void RunLog::dispatch(std::string_view provider, std::string_view op, std::string_view node,
                      FunctionRef<void()> work) {
  if (options_.cancel && options_.cancel->load(std::memory_order_relaxed))
    fail(ErrorCode::fail, "the run was cancelled");
  if (!options_.profile) return work();
  const double start = in_step();
  work();
  details_.back().entries.push_back({.op = std::string(op),
                                     .nodes = {std::string(node)},
                                     .start = start,
                                     .seconds = in_step() - start,
                                     .provider = std::string(provider)});
}

double RunLog::step(std::string_view label, FunctionRef<void()> work) {
  if (options_.profile) details_.push_back({label});
  step_start_ = Clock::now();
  work();
  return in_step();
}

void RunLog::refine_profile() {
  if (!options_.profile) return;
  std::vector<StepProfile>& profile = *options_.profile;
  const std::vector<StepProfile> coarse(profile.begin() + static_cast<ptrdiff_t>(first_entry_),
                                        profile.end());
  profile.resize(first_entry_);
  auto next = details_.begin();
  for (const StepProfile& step : coarse) {
    // The steps of a loop's body have details, but no entries.
    const auto detail = step.nodes.size() == 1
                            ? std::ranges::find(next, details_.end(), step.nodes[0], &StepDetail::label)
                            : details_.end();
    if (detail == details_.end()) {
      profile.push_back(step);
      continue;
    }
    for (StepProfile& entry : detail->entries) {
      entry.start += step.start;
      if (detail->entries.size() == 1 && entry.shapes.empty()) entry.shapes = step.shapes;
      profile.push_back(std::move(entry));
    }
    next = detail + 1;
  }
}

}  // namespace lissom

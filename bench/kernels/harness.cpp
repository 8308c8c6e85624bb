#include "harness.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <string>

#include "base/arithmetic.h"
#include "base/memory/allocation.h"
#include "bursts.h"
#include "kernels/simd/dispatch.h"
#include "lissom/system.h"

namespace lissom {
namespace {

constexpr int64_t cold_bytes = 256 << 20;
constexpr int64_t cold_burst = 4 << 20;
constexpr int64_t warm_burst = 128 << 10;

/// One half for the kernels, and one for the peak.
std::byte* cold_memory() {
  static const std::shared_ptr<void> pages = [] {
    std::shared_ptr<void> fresh = allocate_pages(2 * cold_bytes);
    std::memset(fresh.get(), 1, 2 * cold_bytes);
    return fresh;
  }();
  return static_cast<std::byte*>(pages.get());
}

double burst(Peak peak) {
  const BurstKernels& bursts = kernels<BurstKernels>();
  static const Memory warm(2 * warm_burst);
  static int64_t at = 0;
  double done = 0;
  switch (peak) {
    case Peak::fma: return bursts.fma(4000);
    case Peak::dot:
      return (includes(active_target().features, bursts.dot_feature) ? bursts.native_dot
                                                                     : bursts.composed_dot)(4000);
    case Peak::memory:
      return bursts.read(cold_memory() + cold_bytes + (at = (at + cold_burst) % cold_bytes), cold_burst);
    case Peak::copy:
      for (int i = 0; i < 8; ++i) done += bursts.copy(warm.data(), warm.data() + warm_burst, warm_burst);
  }
  return done;
}

double seconds_of(FunctionRef<void()> action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void measure(benchmark::State& state, Peak peak, double work, FunctionRef<void()> kernel) {
  double best = 0, best_peak = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    if (peak == Peak::copy) kernel();  // the burst has pushed its data out of the cache
    const double seconds = seconds_of(kernel);
    state.SetIterationTime(seconds);
    best = std::max(best, work / seconds);
    double done = 0;
    const double burst_seconds = seconds_of([&] { done = burst(peak); });
    best_peak = std::max(best_peak, done / burst_seconds);
  }
  state.counters["G/s"] = best / 1e9;
  state.counters["peak"] = best_peak / 1e9;
  state.counters["% of peak"] = 100 * best / best_peak;
  constexpr const char* names[] = {"FMA", "dot", "memory", "copy"};
  state.SetLabel(names[static_cast<int>(peak)]);
}

Memory::Memory(int64_t bytes) : owner_(allocate(bytes + 1)) {
  std::minstd_rand random;
  std::generate_n(data<uint8_t>(), bytes, [&] { return static_cast<uint8_t>(random() >> 8); });
}

Memory Memory::of_floats(int64_t count) {
  Memory memory(4 * count);
  for (int64_t i = 0; i < count; ++i)
    memory.data<float>()[i] = static_cast<float>(memory.data<int8_t>()[4 * i]) / 128;
  return memory;
}

ColdWeights::ColdWeights(const Memory& weights, int64_t bytes) : bytes_(round_up(bytes, 64)) {
  for (int64_t at = 0; at + bytes_ <= cold_bytes; at += bytes_)
    std::memcpy(cold_memory() + at, weights.data(), bytes);
}

const std::byte* ColdWeights::next() {
  if (at_ + bytes_ > cold_bytes) at_ = 0;
  at_ += bytes_;
  return cold_memory() + at_ - bytes_;
}

void GemmRunner::run(GemmData data) const {
  data.shared = shared_.data();
  plan_.prepare_rows(data, 0, plan_.rows_to_prepare());
  plan_.run(data, 0, plan_.task_count(), scratch_.data());
}

Image::Image(const benchmark::State& state) : channels(state.range(1)) {
  const int64_t side = state.range(0), kernel = state.range(2), stride = state.range(3);
  window[1] = window[2] = {side, ceil_div(side, stride), kernel, stride, 1, kernel / 2, kernel / 2};
  strides = {side * side * channels, 0, side * channels, channels};
}

}  // namespace lissom

int main(int count, char** arguments) {
  lissom::register_microkernels();
  benchmark::Initialize(&count, arguments);
  if (benchmark::ReportUnrecognizedArguments(count, arguments)) return 1;
  benchmark::AddCustomContext("instruction set", std::string(lissom::instruction_set()));
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}

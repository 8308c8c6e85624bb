#include "runtime/schedule/memory_check.h"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

#include "base/memory/allocation.h"
#include "lissom/error.h"
#include "runtime/schedule/arena_poison.h"
#include "runtime/schedule/memory_plan.h"

namespace lissom {
namespace {

Buffer living(uint32_t first_step, uint32_t last_step, int64_t bytes) {
  return {.storage = Storage::arena,
          .used = true,
          .first_step = first_step,
          .last_step = last_step,
          .bytes = bytes};
}

TEST(CheckView, TakesViewsInsideTheirBufferAndNoOthers) {
  const std::vector<Buffer> buffers{{}, living(0, 0, 48)};
  const Operand whole(ElementType::f32, {3, 4}, {.buffer = 1});
  EXPECT_NO_THROW(check_view(whole, buffers));
  EXPECT_NO_THROW(check_view(whole.sliced(0, 2, 3, -1), buffers));
  EXPECT_NO_THROW(check_view(whole.expanded({100, 3, 4}), buffers));
  EXPECT_NO_THROW(check_view(Operand(ElementType::f32, {0, 100}, {.buffer = 1, .offset = 400}), buffers));
  EXPECT_THROW(check_view(whole.sliced(1, 1, 4), buffers), Error);
  EXPECT_THROW(check_view(whole.sliced(0, 1, 3, -1), buffers), Error);
  EXPECT_THROW(check_view(Operand(ElementType::f64, {3, 4}, {.buffer = 1}), buffers), Error);
}

TEST(CheckArena, FindsABufferThatHasOutgrownItsPlace) {
  std::vector<Buffer> buffers{{}, living(0, 1, 100), living(1, 2, 100)};
  const int64_t bytes = plan_arena(buffers);
  EXPECT_NO_THROW(check_arena(buffers, bytes));
  EXPECT_THROW(check_arena(buffers, buffers[2].offset + 99), Error);
  buffers[1].bytes = buffers[1].reserved + 1;
  EXPECT_THROW(check_arena(buffers, bytes), Error);
}

TEST(CheckOverlaps, LetsBuffersShareMemoryOnlyInTurnOrInPlace) {
  std::vector<Buffer> buffers{{}, living(0, 0, 100), living(1, 2, 100), living(2, 3, 100)};
  buffers[3].may_replace = 2;
  plan_arena(buffers);
  ASSERT_EQ(buffers[3].offset, buffers[1].offset);
  EXPECT_NO_THROW(check_overlaps(buffers));
  for (const int prolonged : {1, 2}) {
    std::vector<Buffer> wrong = buffers;
    ++wrong[prolonged].last_step;
    EXPECT_THROW(check_overlaps(wrong), Error);
  }
  buffers[3].offset += 64;
  EXPECT_THROW(check_overlaps(buffers), Error);
}

#if defined(LISSOM_ADDRESS_SANITIZER)
TEST(ArenaPoison, ShowsGapsAndBuffersThatDoNotLive) {
  std::vector<Buffer> buffers{{}, living(0, 0, 64), living(0, 1, 128), living(2, 2, 500)};
  const int64_t bytes = plan_arena(buffers);
  const std::shared_ptr<void> memory = allocate(bytes);
  auto* const arena = static_cast<std::byte*>(memory.get());
  const auto write = [&](int buffer, size_t count) { std::memset(arena + buffers[buffer].offset, 0, count); };
  ArenaPoison poison(buffers, arena, bytes);
  poison.begin_step();
  write(1, 64);
  EXPECT_DEATH(write(1, 65), "use-after-poison");
  poison.begin_step();
  write(2, 128);
  EXPECT_DEATH(write(1, 1), "use-after-poison");
  poison.begin_step();
  write(3, 500);
  EXPECT_DEATH(write(3, 501), "use-after-poison");
}
#endif

}  // namespace
}  // namespace lissom

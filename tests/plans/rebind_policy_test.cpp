#include "runtime/bind/rebind_policy.h"

#include <gtest/gtest.h>

namespace lissom {
namespace {

TEST(RebindPolicy, KeepsMorePlansOnlyWhileShapesRepeat) {
  constexpr size_t plan = 10 << 20;
  RebindPolicy policy;
  for (uint64_t key = 1; key < 20; ++key) policy.note_run(key);
  EXPECT_LT(policy.budget(plan), plan);
  for (uint64_t run = 0; run < 8; ++run) policy.note_run(100 + run % 2);  // missed, but seen lately
  EXPECT_EQ(policy.budget(plan), 4 * plan);
}

TEST(RebindPolicy, GivesAShapeThatComesBackAPlanToKeep) {
  RebindPolicy policy;
  policy.note_run(7);
  policy.note_lost(7);
  EXPECT_TRUE(policy.should_rebind(7));  // it may be chance
  for (int run = 0; run < 8; ++run) policy.note_run(std::nullopt);
  EXPECT_TRUE(policy.should_rebind(8));
  EXPECT_FALSE(policy.should_rebind(7));
}

TEST(RebindPolicy, TriesRarelyWhatKeepsFailing) {
  RebindPolicy policy;
  int attempts = 0;
  for (uint64_t run = 1; run <= 10'000; ++run) {
    policy.note_run(run);
    if (!policy.should_rebind(run)) continue;
    policy.note_failed_rebind();
    ++attempts;
  }
  EXPECT_GT(attempts, 100);
  EXPECT_LT(attempts, 200);
}

TEST(RebindPolicy, ForgivesADecoderTwoFailuresForEachPrompt) {
  RebindPolicy policy;
  for (uint64_t run = 1; run <= 100; ++run) {
    policy.note_run(run);
    ASSERT_TRUE(policy.should_rebind(run));
    run % 10 < 2 ? policy.note_failed_rebind() : policy.note_rebound_plan();
  }
}

}  // namespace
}  // namespace lissom

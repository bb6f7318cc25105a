#include "engines/native/codegen/code_library.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "cache/model_cache.h"
#include "engines/native/codegen/ir.h"

namespace fusewright::native {
namespace {

/// The first of routines that return their own numbers.
Routine compile_numbers(int64_t first, int64_t count) {
  CodeLibrary code(chosen_target());
  std::vector<Routine> routines;
  for (int64_t number = first; number < first + count; ++number)
    routines.push_back(code.request(fmt::format("number {}", number), [number] { ir::leave(number); }));
  cache::ModelCache none;
  code.compile(none, 1, [] {});
  return routines.front();
}

bool is_generated_anew(int64_t number) {
  const int64_t before = CodeLibrary::generated_count();
  EXPECT_EQ(compile_numbers(number, 1)(0), number);
  return CodeLibrary::generated_count() > before;
}

TEST(CodeLibrary, KeepsWhatIsInUseAndTheLatestOfTheRest) {
  constexpr auto kSpare = static_cast<int64_t>(CodeLibrary::kSpareRoutines);
  const Routine in_use = compile_numbers(1, 2);
  compile_numbers(3, 1);
  compile_numbers(100, kSpare);
  compile_numbers(4, 1);  // Each compilation drops what was unused before it.
  EXPECT_TRUE(is_generated_anew(2));
  EXPECT_TRUE(is_generated_anew(3));
  EXPECT_FALSE(is_generated_anew(100 + kSpare - 1));
  EXPECT_FALSE(is_generated_anew(1));
  EXPECT_EQ(in_use(0), 1);
}

}  // namespace
}  // namespace fusewright::native

// Buffers and grids.
#include <new>

#include "runtime/memory.hpp"
#include "support.hpp"

namespace pyrnn::test {
namespace {

bool on_cache_line(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) % 64 == 0; }

TEST_CASE("sizes that overflow are refused, not wrapped") {
  constexpr Index kHalfTheBits = Index{1} << 32;
  CHECK_EQ(checked_product(kHalfTheBits, 3), 3 * kHalfTheBits);
  CHECK_THROWS_AS(checked_product(kHalfTheBits, kHalfTheBits), std::bad_alloc);
  CHECK_THROWS_AS(Buffer<float>(-1), std::bad_alloc);
  CHECK_THROWS_AS(Buffer<double>(Index{1} << 61), std::bad_alloc);
  CHECK_THROWS_AS(Grid<float>(kHalfTheBits, kHalfTheBits), std::bad_alloc);
}

TEST_CASE("live buffers are aligned and never overlap, as others come and go") {
  Random random;
  std::vector<Buffer<Index>> buffers(16);
  std::vector<Index> sizes(16);
  for (int round = 0; round < 500; ++round) {
    const Index i = random.below(16);
    CHECK_EQ(std::count(buffers[i].data(), buffers[i].data() + sizes[i], i), sizes[i]);
    sizes[i] = random.below(Index{1} << random.below(14));
    buffers[i] = Buffer<Index>(sizes[i]);
    CHECK_UNARY(on_cache_line(buffers[i].data()));
    std::fill_n(buffers[i].data(), sizes[i], i);
  }
}

TEST_CASE("a grid's rows start on cache lines, and a vector can be read from its last column") {
  CHECK_FALSE(Grid<float>(3, 0));
  for (const Index columns : {1, 16, 17, 128}) {
    const auto grid = Grid<float>::zeros(3, columns);
    CHECK_UNARY(on_cache_line(grid[1]));
    CHECK_GE(grid[1] - grid[0], columns);
    CHECK_EQ(std::count(grid[2] + columns - 1, grid[2] + columns + 15, 0.0F), 16);
  }
}

}  // namespace
}  // namespace pyrnn::test

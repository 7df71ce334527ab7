// Buffers and grids.
#include <new>

#include "runtime/memory.hpp"
#include "support.hpp"

#ifdef PYRNN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>

extern "C" int __sanitizer_get_ownership(const volatile void* pointer);  // GCC ships no header for it
#endif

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

TEST_CASE("a released block serves the next request of about its size, but no larger and no far smaller one") {
  constexpr Index kSize = 3 << 20;  // beyond any other case's
  const char* const block = Buffer<char>(kSize).data();
  for (const Index size : {kSize, kSize - 1000, kSize * 2 / 3}) CHECK_UNARY(Buffer<char>(size).data() == block);
  for (const Index size : {kSize / 3, kSize + 1}) CHECK_UNARY(Buffer<char>(size).data() != block);
}

#ifdef PYRNN_ADDRESS_SANITIZER
TEST_CASE("the address sanitizer sees the true size and life of recycled buffers") {
  char* released = nullptr;
  for (const Index size : {1000, 900, 1021}) {
    {
      const Buffer<char> buffer(size);
      if (released) CHECK_UNARY(buffer.data() == released);
      CHECK_FALSE(__asan_region_is_poisoned(buffer.data(), size));
      CHECK_UNARY(__asan_address_is_poisoned(buffer.data() - 1));
      CHECK_UNARY(__asan_address_is_poisoned(buffer.data() + size));
      released = buffer.data();
    }
    CHECK_UNARY(__asan_address_is_poisoned(released));
    CHECK_UNARY(__asan_address_is_poisoned(released + size - 1));
  }
}

TEST_CASE("idle memory beyond the limit goes back to the system") {
  const auto is_kept = [](Index size) {
    char* const block = Buffer<char>(size).data();
    return __sanitizer_get_ownership(block - 64) != 0;  // the allocation starts with a header
  };
  CHECK_UNARY(is_kept(Index{100} << 20));
  CHECK_FALSE(is_kept(Index{300} << 20));
}
#endif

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

// Streams: the bits of a whole-sequence call, and no allocation.
#include <atomic>
#include <cstdlib>
#include <new>

#include "engine/stream.hpp"
#include "network.hpp"

namespace {

std::atomic<long> allocations{0};

void* counted(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

// Sanitized builds recycle no memory, so there every buffer of the core comes through these.
void* operator new(std::size_t bytes) { return counted(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }

namespace pyrnn::test {
namespace {

void check_stream(const Architecture& shape, Index batch) {
  constexpr Index kSteps = 30;
  Problem problem(shape, std::vector<Index>(batch, kSteps));
  for (const char* name : {"h", "c"}) std::ranges::fill(problem.inputs[name], 0);
  const std::vector<float> x(problem.inputs["x"].begin(), problem.inputs["x"].end());
  std::vector<float> y(batch * kSteps * shape.h_width());

  const long before_building = allocations;
  Stream<float> stream(pack_of<float>(problem), batch);
  const long before_stepping = allocations;
  stream.step(x.data(), y.data());
  for (Index row = 0; row < batch; ++row) stream.reset(row);
  stream.run(x.data(), kSteps, y.data());
  const long after = allocations;

  CHECK_GT(before_stepping, before_building);
  CHECK_EQ(after, before_stepping);
  CHECK_UNARY(same_bits(Values(y.begin(), y.end()), solve<float>(problem, Run::kInfer).outputs["y"]));
}

TEST_CASE("a stream allocates nothing, and gives the bits of one call") {
  on_each_set([] {
    for (Variant variant : variants(33, 35)) {
      INFO(variant.name);
      variant.shape.layers = 2;
      for (const Precision precision : {Precision::kFull, Precision::kBfloat16, Precision::kInt8}) {
        variant.shape.precision = precision;
        check_stream(variant.shape, 1);
        if (variant.name == "LSTM") check_stream(variant.shape, 27);
      }
    }
  });
}

}  // namespace
}  // namespace pyrnn::test

#include "runtime/memory.hpp"

#include <array>
#include <bit>
#include <exception>
#include <mutex>
#include <new>
#include <utility>

#include "runtime/fork.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

// The address sanitizer is told each buffer's true size and life, which recycling would hide from it.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>  // its macros do nothing in other builds
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace pyrnn {
namespace {

constexpr Index kMaxIdleBytes = Index{256} << 20;
constexpr Index kMaxBytes = Index{1} << 46;
constexpr std::align_val_t kAlignment{64};

/// The cache line in front of each buffer.
struct alignas(64) Header {
  Index bytes;
  Header* next;
};

/// Leaves only the first `usable` bytes after the header open to the program.
void* expose(Header* block, [[maybe_unused]] Index usable) {
  ASAN_POISON_MEMORY_REGION(&block->next + 1, sizeof(Header) - sizeof(Index) - sizeof(void*) + block->bytes);
  ASAN_UNPOISON_MEMORY_REGION(block + 1, usable);
  return block + 1;
}

/// Sizes are rounded up to four steps an octave, so that similar calls share blocks.
Index rounded_size(Index bytes) {
  const auto octave = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(most(bytes, 256))));
  return round_up(most(bytes, 256), octave / 4);
}

std::size_t size_class(Index rounded) {
  const auto bytes = static_cast<std::size_t>(rounded);
  const std::size_t octave = std::bit_width(bytes) - 1;
  return 4 * octave + ((bytes >> (octave - 2)) & 3);
}

Header* allocate(Index bytes) {
  void* memory = ::operator new(sizeof(Header) + static_cast<std::size_t>(bytes), kAlignment);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{2} << 20;  // fewer faults and TLB misses on tapes and large packs
  void* start = memory;
  auto space = static_cast<std::size_t>(bytes);
  if (std::align(kHugePage, kHugePage, start, space)) madvise(start, space / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return new (memory) Header{bytes, nullptr};
}

/// Idle blocks by size. Together with the live ones they never exceed twice the most that was ever live.
class Recycler {
 public:
  Header* take(Index bytes) {
    const std::scoped_lock lock(mutex_);
    const std::size_t smallest = size_class(bytes);
    for (std::size_t i = smallest; i < smallest + 4; ++i) {  // up to twice the size, as batches vary in length
      if (!idle_[i]) continue;
      live_bytes_ += idle_[i]->bytes;
      return pop(i);
    }
    const Index peak = most(peak_bytes_, live_bytes_ + bytes);
    trim(2 * peak - live_bytes_ - bytes);
    Header* block = allocate(bytes);
    peak_bytes_ = peak;  // only now, or one refused request would lift the limit for good
    live_bytes_ += bytes;
    return block;
  }

  void give(Header* block) {
    const std::scoped_lock lock(mutex_);
    block->next = std::exchange(idle_[size_class(block->bytes)], block);
    idle_bytes_ += block->bytes;
    live_bytes_ = most(0, live_bytes_ - block->bytes);  // a forked child also returns its parent's blocks
    trim(kMaxIdleBytes);
  }

 private:
  Header* pop(std::size_t i) {
    idle_bytes_ -= idle_[i]->bytes;
    return std::exchange(idle_[i], idle_[i]->next);
  }

  void trim(Index limit) {
    for (std::size_t i = idle_.size(); idle_bytes_ > limit && i-- > 0;) {
      while (idle_[i] && idle_bytes_ > limit) ::operator delete(pop(i), kAlignment);
    }
  }

  std::mutex mutex_;
  std::array<Header*, 256> idle_{};
  Index idle_bytes_ = 0, live_bytes_ = 0, peak_bytes_ = 0;
};

}  // namespace

Index checked_product(Index a, Index b) {
  Index product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product < 0 || product > kMaxBytes) throw std::bad_alloc();
  return product;
}

void* acquire_memory(Index bytes) { return expose(per_process<Recycler>().take(rounded_size(bytes)), bytes); }

void release_memory(void* memory) noexcept {
  Header* block = static_cast<Header*>(memory) - 1;
  expose(block, 0);
  try {
    per_process<Recycler>().give(block);
  } catch (const std::bad_alloc&) {  // a forked child had no memory for a recycler of its own
    ::operator delete(block, kAlignment);
  }
}

void prepare_to_throw() noexcept { [[maybe_unused]] const volatile int state = std::uncaught_exceptions(); }

}  // namespace pyrnn

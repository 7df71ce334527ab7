// Vanishing gradients pass through the denormal range, where arithmetic is many times slower. Kernels flush them.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace pyrnn {

/// Sets this thread's flush-to-zero flags for a scope, then gives the caller's flags back.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool flush = true) : before_(read() & kFlags), during_(flush ? kFlags : 0) {
    if (before_ != during_) write((read() & ~kFlags) | during_);
  }
  ~FlushDenormals() {
    if (before_ != during_) write((read() & ~kFlags) | before_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlags = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t flags) { _mm_setcsr(static_cast<unsigned>(flags)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlags = 1 << 24;  // FPCR.FZ
  static std::uint64_t read() {
    std::uint64_t flags = 0;
    asm volatile("mrs %0, fpcr" : "=r"(flags));
    return flags;
  }
  static void write(std::uint64_t flags) { asm volatile("msr fpcr, %0" : : "r"(flags)); }
#else
  static constexpr std::uint64_t kFlags = 0;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t) {}
#endif

  std::uint64_t before_, during_;
};

}  // namespace pyrnn

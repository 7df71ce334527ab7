// A stream as the Cython module sees it. It comes in a capsule, so that only one module holds the core.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pyrnn::bindings {

inline constexpr const char* kStreamCapsule = "pyrnn.stream";

struct StreamSizes {
  std::ptrdiff_t item_bytes, batch, layers, inputs, h_width, c_width;
};

struct AnyStream {
  virtual ~AnyStream() = default;
  /// False if memory ran out, which only the widest narrow layers need.
  virtual bool run_part(const void* x, std::ptrdiff_t steps, void* y, std::ptrdiff_t length) noexcept = 0;
  /// One row of a layer's live h or c.
  virtual void* state(bool cell, std::ptrdiff_t layer, std::ptrdiff_t row) noexcept = 0;
  virtual void reset(std::ptrdiff_t row) noexcept = 0;

  StreamSizes sizes{};
};

enum Stepped : std::uint8_t { kDone, kOverflowed, kOutOfMemory };

/// A whole model's. As an `AnyStream` it has no layers, and goes from raw float32 numbers to its answers.
struct AnyProgramStream : AnyStream {
  /// One step of every sequence. Either result may be null.
  virtual Stepped step(const double* raw, std::int32_t* choices, double* answers) noexcept = 0;
};

}  // namespace pyrnn::bindings

// A stream as the Cython module sees it. It comes in a capsule, so that only one module holds the core.
#pragma once

#include <cstddef>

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

}  // namespace pyrnn::bindings

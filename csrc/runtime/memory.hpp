// Aligned buffers, recycled between calls: page faults on fresh memory cost as much as a small layer's arithmetic.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "common/views.hpp"

namespace pyrnn {

/// Both throw std::bad_alloc: the first if the product overflows, the second if memory runs out.
Index checked_product(Index a, Index b);
void* acquire_memory(Index bytes);
void release_memory(void* memory) noexcept;

/// A thread's first exception allocates its thread-local state, and the C library aborts if that fails. Called while
/// there is still memory, this lets the thread throw std::bad_alloc later.
void prepare_to_throw() noexcept;

/// Uninitialised elements on a cache line's boundary.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : data_(static_cast<T*>(acquire_memory(checked_product(size, kBytes<T>)))) {}

  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data_.get()[i]; }

 private:
  struct Release {
    void operator()(T* memory) const { release_memory(const_cast<void*>(static_cast<const void*>(memory))); }
  };
  std::unique_ptr<T, Release> data_;
};

/// A matrix whose rows start on a cache line and are padded to the next; absent if it has no columns.
/// One more line follows the last row, so a whole vector can be read from any column.
template <class T>
class Grid {
 public:
  static constexpr Index kLine = 64 / kBytes<T>;

  Grid() = default;
  Grid(Index rows, Index columns) : stride_(round_up(columns, kLine)), rows_(rows) {
    // Rows a multiple of 1 KB apart would compete for a few sets of the L1 cache.
    if (stride_ % (16 * kLine) == 0) stride_ += kLine;
    if (columns > 0) buffer_ = Buffer<T>(checked_product(rows, stride_) + kLine);
  }

  static Grid zeros(Index rows, Index columns) {
    Grid grid(rows, columns);
    if (columns > 0) std::fill_n(grid[0], grid.rows_ * grid.stride_ + kLine, T{});
    return grid;
  }

  T* operator[](Index row) const { return buffer_.data() + row * stride_; }
  explicit operator bool() const { return buffer_.data() != nullptr; }
  Rows<T> from(Index row, Index column = 0) const { return Rows<T>{buffer_.data(), stride_}.from(row, column); }

 private:
  Index stride_ = 0, rows_ = 0;
  Buffer<T> buffer_;
};

}  // namespace pyrnn

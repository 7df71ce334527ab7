// Lets the caller end a long call, as Ctrl-C must.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "runtime/denormals.hpp"

namespace pyrnn {

struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

class Interrupt {
 public:
  /// `requested` is asked ten times a second, on the thread that made this object.
  explicit Interrupt(bool (*requested)() = nullptr) : requested_(requested) {}

  /// Throws Interrupted, on every thread that calls it, once `requested` has said yes.
  void poll() {
    if (requested_ && std::this_thread::get_id() == owner_ && Clock::now() > due_) {
      const FlushDenormals callers_arithmetic(false);
      if (requested_()) stopped_ = true;
      due_ = Clock::now() + kInterval;
    }
    if (stopped_.load(std::memory_order_relaxed)) throw Interrupted();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  bool (*requested_)();
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kInterval;
  std::atomic<bool> stopped_{false};
};

}  // namespace pyrnn

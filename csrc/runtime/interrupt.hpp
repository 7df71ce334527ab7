// Lets the caller end a long call, as Ctrl-C must.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>
#include <utility>

#include "common/views.hpp"
#include "runtime/denormals.hpp"

namespace pyrnn {

struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

class Interrupt {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  /// Puts this thread's calls, and the tasks that they give to the pool, under an interrupt; null means none.
  class Scope {
   public:
    explicit Scope(Interrupt* interrupt) : before_(std::exchange(current_, interrupt)) {}
    ~Scope() { current_ = before_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Interrupt* before_;
  };

  /// `requested` is asked once an interval until it says yes, on the thread that made this object.
  explicit Interrupt(std::function<bool()> requested) : requested_(std::move(requested)) {}

  static Interrupt* current() { return current_; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  /// Asks `requested`, if this is the thread and the time for it.
  static void ask() {
    Interrupt* const self = current_;
    if (!self || std::this_thread::get_id() != self->owner_ || self->stopped() || Clock::now() < self->due_) return;
    const FlushDenormals callers_arithmetic(false);
    const Scope callers_calls(nullptr);  // a signal handler may use the core too
    self->stopped_ = self->requested_();
    self->due_ = Clock::now() + kInterval;
  }

  /// Throws Interrupted, on every thread that calls it, once `requested` has said yes.
  static void poll() {
    ask();
    if (current_ && current_->stopped()) throw Interrupted();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static inline constinit thread_local Interrupt* current_ = nullptr;

  std::function<bool()> requested_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kInterval;
  std::atomic<bool> stopped_{false};
};

/// Calls body(piece) on all of `range` in order, and polls between the pieces. `work` is one item's cost in
/// multiply-adds, and a piece holds a multiple of `grain` items.
template <class Body>
void in_pieces(Range range, double work, Index grain, const Body& body) {
  constexpr double kPieceWork = 1e9;  // some hundredths of a second
  const bool brief = work * static_cast<double>(range.size()) <= kPieceWork;
  const Index size = brief ? range.size() : round_up(1 + static_cast<Index>(kPieceWork / work), grain);
  for (Index first = range.begin; first < range.end; first += size) {
    if (first > range.begin) Interrupt::poll();
    body(Range{first, least(first + size, range.end)});
  }
}

/// The same, with a call of body(index) for each item.
template <class Body>
void each_in(Range range, double work, const Body& body) {
  in_pieces(range, work, 1, [&](Range piece) {
    for (Index index = piece.begin; index < piece.end; ++index) body(index);
  });
}

}  // namespace pyrnn

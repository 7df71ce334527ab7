#include "runtime/pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cores.hpp"
#include "runtime/fork.hpp"
#include "runtime/memory.hpp"
#include "runtime/simulation.hpp"

namespace pyrnn {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to stay awake while Python prepares the next call; waking a sleeper costs tens of microseconds.
constexpr auto kPatience = std::chrono::microseconds(500);

/// Waits for `ready` without sleeping; false if patience runs out. It soon yields, in case threads outnumber cores.
template <class Ready>
bool spin_until(const Ready& ready) {
  constexpr int kSpins = 256;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline; std::this_thread::yield()) {
    if (ready()) return true;
  }
  return false;
}

/// Tasks first, first + stride, ... below `tasks`.
struct Share {
  void (*call)(const void*, Index) = nullptr;
  const void* body = nullptr;
  Index first = 0, stride = 1, tasks = 0;
  Interrupt* interrupt = nullptr;

  std::exception_ptr run() const noexcept {
    const Interrupt::Scope scope(interrupt);
    try {
      for (Index task = first; task < tasks; task += stride) call(body, task);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }
};

/// The C library allocates thread-local storage at its first use, and aborts if it cannot. This uses it now, or returns
/// false if memory is too short for that.
bool claim_thread_storage() {
  constexpr std::size_t kAmple = std::size_t{256} << 10;
  void* volatile probe = std::malloc(kAmple);
  if (!probe) return false;
  std::free(probe);
  prepare_to_throw();
  [[maybe_unused]] const Interrupt* volatile own_storage = Interrupt::current();
  return true;
}

/// A thread's mailbox, alone on its cache lines.
class alignas(128) Worker {
 public:
  /// Waits until the thread has the memory that it needs, so that no task takes that first. If the thread cannot
  /// start, the caller takes its shares.
  void start() {
    const Cpus cpus = allowed_cpus();
    try {
      std::thread([this, &cpus] { serve(cpus); }).detach();
    } catch (const std::system_error&) {
      return;
    }
    await(kIdle);
  }

  void offer(const Share& share) {
    share_ = share;
    announce(kOffered);
  }

  /// Runs the offered share, unless another thread has taken it.
  void take() {
    State expected = kOffered;
    if (state_.load(std::memory_order_relaxed) != kOffered || !state_.compare_exchange_strong(expected, kTaken)) return;
    if (auto error = share_.run()) error_ = std::move(error);
    announce(kIdle);
  }

  std::exception_ptr finish() {
    await(kIdle);
    return error_ ? std::exchange(error_, nullptr) : nullptr;
  }

 private:
  enum State : std::uint8_t { kStarting, kIdle, kOffered, kTaken };

  void serve(const Cpus& cpus) {
    const bool viable = claim_thread_storage();
    run_on(cpus);
    announce(kIdle);
    if (!viable) return;
    const FlushDenormals flush;
    for (;;) {
      await(kOffered);
      take();
    }
  }

  void announce(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }

  /// A worker that wakes to find its share gone spins again, because more are likely to follow.
  void await(State state) {
    while (!spin_until([&] { return state_.load(std::memory_order_acquire) == state; })) {
      sleep_unless(state);
      Interrupt::ask();  // the caller must hear Ctrl-C for the workers, even after its own tasks have ended
    }
  }

  /// Always with a time limit: the plain `wait` would tie the library to libstdc++ 12 or later.
  void sleep_unless(State state) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (state_ != state) wake_.wait_for(lock, Interrupt::current() ? Interrupt::kInterval : std::chrono::hours(24));
    --sleepers_;
  }

  std::atomic<State> state_{kStarting};
  std::atomic<int> sleepers_{0};
  Share share_;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

class Pool {
 public:
  void run(Share share) {
    std::unique_lock owner(busy_, std::defer_lock);
    share.stride = least(share.tasks, thread_count());
    if (share.stride <= 1 || nested_ || !owner.try_lock()) {
      for (Index task = 0; task < share.tasks; ++task) share.call(share.body, task);
      return;
    }
    const auto helpers = static_cast<std::size_t>(share.stride - 1);
    const Nested nested;
#ifdef PYRNN_SIMULATE
    if (simulation.on) {
      return simulation.run(share.stride, [&](Index first) {
        share.first = first;
        if (const std::exception_ptr error = share.run()) std::rethrow_exception(error);
      });
    }
#endif
    while (workers_.size() < helpers) workers_.emplace_back(std::make_unique<Worker>())->start();
    for (std::size_t i = 0; i < helpers; ++i) {
      share.first = static_cast<Index>(i) + 1;
      workers_[i]->offer(share);
    }
    share.first = 0;
    std::exception_ptr first_error = share.run();
    for (std::size_t i = 0; i < helpers; ++i) workers_[i]->take();
    for (std::size_t i = 0; i < helpers; ++i) {
      std::exception_ptr error = workers_[i]->finish();
      if (!first_error) first_error = std::move(error);
    }
    if (first_error) std::rethrow_exception(first_error);
  }

 private:
  struct Nested {
    Nested() { nested_ = true; }
    ~Nested() { nested_ = false; }
  };

  static inline thread_local bool nested_ = false;  // a thread must not try a mutex that it holds
  std::mutex busy_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

std::atomic<Index> chosen_count{0};

}  // namespace

Index thread_count() {
  if (chosen_count.load(std::memory_order_relaxed) == 0) chosen_count = least(default_thread_count(), kMaxThreads);
  return chosen_count.load(std::memory_order_relaxed);
}

void set_thread_count(Index count) {
  if (count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("the number of threads must be from 1 to " + std::to_string(kMaxThreads) + ", got " +
                                std::to_string(count));
  }
  chosen_count = count;
}

Index threads_for(double work) {
  constexpr double kWorkPerThread = 200'000;  // a few microseconds, against about one to hand a task over
  const auto available = static_cast<double>(thread_count()), wanted = work / kWorkPerThread;
  return most(1, static_cast<Index>(wanted < available ? wanted : available));
}

void detail::run_on_pool(Index tasks, void (*call)(const void*, Index), const void* body) {
  per_process<Pool>().run({.call = call, .body = body, .tasks = tasks, .interrupt = Interrupt::current()});
}

}  // namespace pyrnn

// Process-wide objects that a forked child must not inherit.
#pragma once

#include <atomic>
#include <memory>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pyrnn {

/// The process's one T. A child gets a fresh one, because the parent's may be locked by threads that the child lacks.
/// It is never destroyed, because detached threads may still use it at exit.
template <class T>
T& per_process() {
  static constinit std::atomic<T*> instance{nullptr};
  T* current = instance.load(std::memory_order_acquire);
  if (current) return *current;
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });
#endif
  auto fresh = std::make_unique<T>();
  return instance.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

}  // namespace pyrnn

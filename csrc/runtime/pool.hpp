// The thread pool. It survives fork, sleeps when idle, and never decides a result: tasks do not wait for each other,
// so when workers are busy, asleep or missing, the caller runs their tasks itself.
#pragma once

#include "common/views.hpp"
#include "runtime/denormals.hpp"
#include "runtime/interrupt.hpp"

namespace pyrnn {

inline constexpr Index kMaxThreads = 1024;

Index thread_count();
/// Throws std::invalid_argument outside [1, kMaxThreads].
void set_thread_count(Index count);

/// How many threads are worth using for this many multiply-adds. Copying an element costs about kCopyWork of them.
Index threads_for(double work);
inline constexpr double kCopyWork = 8;

namespace detail {
void run_on_pool(Index tasks, void (*call)(const void* body, Index task), const void* body);
}

/// Calls body(task) for each task in [0, tasks), with denormals flushed. Task i goes to thread i when it can, so that
/// repeated calls find their data in the same core's cache. Rethrows the first exception once all tasks have ended.
template <class Body>
void parallel_for(Index tasks, const Body& body) {
  const FlushDenormals flush;
  if (tasks == 1) return body(0);
  detail::run_on_pool(tasks, [](const void* b, Index task) { (*static_cast<const Body*>(b))(task); }, &body);
}

/// Calls body(range) on parts of [0, total), cut at multiples of `grain`, on as many threads as `work` deserves.
template <class Body>
void parallel_ranges(Index total, double work, Index grain, const Body& body) {
  const Index parts = least(threads_for(work), ceil_div(total, grain));
  parallel_for(parts, [&](Index part) { body(part_of(total, part, parts, grain)); });
}

}  // namespace pyrnn

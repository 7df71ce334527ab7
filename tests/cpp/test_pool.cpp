// The thread pool.
#include <atomic>
#include <stdexcept>
#include <thread>

#include "support.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace pyrnn::test {
namespace {

bool runs_each_task_once(Index tasks) {
  std::vector<int> runs(tasks);
  parallel_for(tasks, [&](Index task) { ++runs[task]; });
  return std::ranges::count(runs, 1) == tasks;
}

/// Runs `body` as two tasks that wait for each other, which only two threads can finish.
void on_two_threads(const auto& body) {
  std::atomic<int> started = 0;
  parallel_for(2, [&](Index task) {
    ++started;
    while (started < 2) std::this_thread::yield();
    body(task);
  });
}

bool keeps_denormals() {
  volatile float smallest = std::numeric_limits<float>::min();
  volatile float half = smallest / 2;
  return half > 0;
}

TEST_CASE("each task runs once, whatever the numbers of tasks and threads") {
  for (const Index threads : {1, 3, 16, 7}) {
    const Threads scope(threads);
    for (const Index tasks : {0, 1, 2, 7, 100}) CHECK_UNARY(runs_each_task_once(tasks));
  }
}

TEST_CASE("ranges cover everything once, cut at the grain") {
  const Threads scope(7);
  for (const Index total : {0, 5, 16, 1001}) {
    std::vector<int> visits(total);
    parallel_ranges(total, 1e9, 8, [&](Range range) {
      CHECK_EQ(range.begin % 8, 0);
      for (Index i = range.begin; i < range.end; ++i) ++visits[i];
    });
    CHECK_EQ(std::ranges::count(visits, 1), total);
  }
}

TEST_CASE("workers wake from sleep") {
  const Threads scope(2);
  for (int round = 0; round < 3; ++round) {
    std::thread::id ids[2];
    on_two_threads([&](Index task) { ids[task] = std::this_thread::get_id(); });
    CHECK_NE(ids[0], ids[1]);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST_CASE("an exception on any thread reaches the caller once the other tasks have ended") {
  const Threads scope(2);
  for (const Index failing : {0, 1}) {
    bool other_ended = false;
    const auto body = [&](Index task) {
      if (task == failing) throw std::range_error("task");
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      other_ended = true;
    };
    CHECK_THROWS_AS(on_two_threads(body), std::range_error);
    CHECK_UNARY(other_ended);
    CHECK_UNARY(keeps_denormals());
    CHECK_UNARY(runs_each_task_once(5));
  }
}

TEST_CASE("a caller that only waits for a worker still hears an interrupt") {
  const Threads scope(2);
  Interrupt interrupt([] { return runs_each_task_once(5); });  // as a signal handler may use the pool
  const Interrupt::Scope interruptible(&interrupt);
  const auto endless_on_the_worker = [](Index task) {
    while (task == 1) Interrupt::poll();
  };
  CHECK_THROWS_AS(on_two_threads(endless_on_the_worker), Interrupted);
}

TEST_CASE("a task may use the pool") {
  const Threads scope(2);
  on_two_threads([](Index) { CHECK_UNARY(runs_each_task_once(5)); });
}

TEST_CASE("several threads may call at once") {
  const Threads scope(3);
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      for (Index call = 0; call < 1000; ++call) failures += !runs_each_task_once(call % 9);
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK_EQ(failures.load(), 0);
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST_CASE("tasks flush denormals, and the caller keeps them") {
  const Threads scope(2);
  on_two_threads([](Index) { CHECK_FALSE(keeps_denormals()); });
  CHECK_UNARY(keeps_denormals());
}
#endif

#ifndef _WIN32
TEST_CASE("a child forked while the pool is busy has workers of its own") {
  const Threads scope(2);
  std::atomic<int> waiting = 0;
  std::atomic<bool> forked = false;
  std::thread user([&] {
    on_two_threads([&](Index) {
      ++waiting;
      while (!forked) std::this_thread::yield();
    });
  });
  while (waiting < 2) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // turns a hang into a failure
    on_two_threads([](Index) {});
    _exit(runs_each_task_once(9) ? 0 : 1);
  }
  forked = true;
  user.join();
  REQUIRE_GT(child, 0);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK_EQ(status, 0);
}
#endif

TEST_CASE("thread counts out of range are refused") {
  CHECK_THROWS_AS(set_thread_count(0), std::invalid_argument);
  CHECK_THROWS_AS(set_thread_count(kMaxThreads + 1), std::invalid_argument);
}

}  // namespace
}  // namespace pyrnn::test

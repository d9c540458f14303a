#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/clock.h"

namespace feedline::node {

/// Runs `task(0)` to `task(count - 1)` on up to `threads` threads, and leaves behind those that hang: reading a
/// process's files waits for its address space, which a stuck driver or network mount can hold for ever.
///
/// It returns when all have ended, or when none has for `patience`. A thread may outlive the call, so `task` must
/// own all that it uses.
template <typename Task>
auto patient_map(size_t count, size_t threads, std::chrono::milliseconds patience, const Task& task) {
  using Result = decltype(task(size_t{0}));
  struct State {
    std::mutex mutex;
    std::condition_variable finished;
    std::vector<std::optional<Result>> results;
    size_t started = 0;
    size_t ended = 0;
    Clock::time_point last_progress = Clock::now();
    bool abandoned = false;
  };
  const auto state = std::make_shared<State>();
  state->results.resize(count);
  const auto work = [state, task, count] {
    std::unique_lock lock(state->mutex);
    while (state->started < count && !state->abandoned) {
      const size_t index = state->started++;
      lock.unlock();
      Result result = task(index);
      lock.lock();
      if (state->abandoned) return;
      state->results[index] = std::move(result);
      state->last_progress = Clock::now();
      if (++state->ended == count) state->finished.notify_one();
    }
  };

  // While tasks wait behind stuck ones, the threads double.
  constexpr size_t kMostThreads = 512;
  const auto step = std::min(patience, std::chrono::milliseconds(100));
  size_t running = 0;
  std::unique_lock lock(state->mutex);
  for (size_t wanted = std::min(count, threads); state->ended < count;) {
    try {
      for (; running < wanted; ++running) std::thread(work).detach();
    } catch (const std::system_error&) {  // a node that is out of memory or pids still deserves an answer
      if (running == 0) {
        lock.unlock();
        work();
        lock.lock();
      }
    }
    if (state->finished.wait_for(lock, step, [&] { return state->ended == count; })) break;
    const auto silence = Clock::now() - state->last_progress;
    if (silence >= patience) break;
    if (silence >= step && state->started < count) wanted = std::min(2 * running, kMostThreads);
  }
  state->abandoned = true;
  return std::move(state->results);
}

}  // namespace feedline::node

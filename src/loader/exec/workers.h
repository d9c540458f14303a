#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "memory/cost.h"
#include "rows/reader.h"

namespace feedline::loader {

/// Where the threads' time went, in nanoseconds summed over them.
struct Times {
  uint64_t read = 0;
  uint64_t decompress = 0;
  uint64_t decode = 0;
  uint64_t walk = 0;  ///< the part of the order that a window does a block at a time
  uint64_t order = 0;
  uint64_t gather = 0;
  uint64_t transform = 0;
  uint64_t schedule = 0;  ///< under the lock, which is the serial part
  uint64_t idle = 0;

  Times& operator+=(const Times& other);
};

/// The planned sizes of what each thread holds.
struct ThreadPlan {
  uint64_t stored_page_bytes = 0;
  uint64_t cell_bytes = 0;
  uint64_t transform_bytes = 0;
  uint64_t heap = 0;  ///< what a reader holds while it runs

  /// Raises each size to that of `other`.
  void cover(const ThreadPlan& other);

  memory::Cost cost() const;
};

/// What a thread lends to the tasks that it runs.
struct ThreadScratch {
  ThreadScratch(memory::Budget& budget, const ThreadPlan& plan)
      : workspace(budget, plan.stored_page_bytes),
        cells(budget, plan.cell_bytes),
        transform(budget, plan.transform_bytes) {}

  rows::Workspace workspace;
  memory::Scratch cells;      ///< for one array's cells, while they are staged, permuted or transformed
  memory::Scratch transform;  ///< for a Transform's own use
};

struct Task {
  /// What one holds on the heap while it waits, with its functions and what they capture.
  static constexpr double kHeapBytes = 512;

  uint64_t priority = 0;                ///< the lowest runs first
  uint64_t Times::* account = nullptr;  ///< what its time counts as
  std::function<void(ThreadScratch&)> run;
  /// Called with the lock held, with what `run` threw, if anything. It must not throw.
  std::function<void(const std::exception_ptr&)> done;
};

/// Tasks that must run one after another.
struct Chain {
  std::deque<Task> waiting;
  bool busy = false;
};

/// Threads that run tasks by priority. Its one lock also guards all that the tasks' `done` functions touch.
/// It is taken once for a task, which is some hundred KiB of work.
class Workers {
 public:
  std::mutex& mutex() { return mutex_; }

  /// Each thread keeps `owner`, which owns this, until it ends.
  void start(uint64_t threads, const std::function<std::unique_ptr<ThreadScratch>()>& make_scratch,
             const std::shared_ptr<void>& owner);

  /// Call these with the lock held.
  void submit(Task task, Chain* chain = nullptr);
  Times& times() { return times_; }

  /// For a task's `done`: notifies `waiter` once the lock is free. Any sooner, the thread that wakes would take this
  /// one's core, only to wait for the lock.
  void notify_later(std::condition_variable& waiter) { to_notify_ = &waiter; }

  /// Lets each thread finish its task, and waits up to `limit` for that. A thread stuck in a read is left behind.
  void stop(std::chrono::milliseconds limit);

 private:
  struct Ready {
    Task task;
    Chain* chain;
    uint64_t sequence;
  };

  static bool later(const Ready& a, const Ready& b);
  void make_ready(Task task, Chain* chain);
  void work(ThreadScratch& scratch);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Ready> ready_;  ///< a heap
  uint64_t sequence_ = 0;
  bool stopping_ = false;
  std::condition_variable* to_notify_ = nullptr;
  Times times_;
  std::vector<std::future<void>> ended_;
};

}  // namespace feedline::loader

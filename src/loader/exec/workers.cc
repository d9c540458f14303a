#include "loader/exec/workers.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "base/threads.h"

namespace feedline::loader {

Times& Times::operator+=(const Times& other) {
  for (const auto part : {&Times::read, &Times::decompress, &Times::decode, &Times::walk, &Times::order, &Times::gather,
                          &Times::transform, &Times::schedule, &Times::idle}) {
    this->*part += other.*part;
  }
  return *this;
}

void ThreadPlan::cover(const ThreadPlan& other) {
  for (const auto size :
       {&ThreadPlan::stored_page_bytes, &ThreadPlan::cell_bytes, &ThreadPlan::transform_bytes, &ThreadPlan::heap})
    this->*size = std::max(this->*size, other.*size);
}

memory::Cost ThreadPlan::cost() const {
  using memory::Scratch;
  memory::Cost cost;
  cost[memory::kThreadBuffers] =
      real(Scratch::cost(stored_page_bytes) + Scratch::cost(cell_bytes) + Scratch::cost(transform_bytes));
  cost[memory::kReaders] = real(heap);
  return cost;
}

void Workers::start(uint64_t threads, const std::function<std::unique_ptr<ThreadScratch>()>& make_scratch,
                    const std::shared_ptr<void>& owner) {
  for (uint64_t i = 0; i < threads; ++i) {
    auto ended = std::make_shared<std::promise<void>>();
    std::future<void> future = ended->get_future();
    auto held = std::make_shared<std::shared_ptr<void>>(owner);
    start_thread("feedline-decode", [this, make_scratch, held, ended] {
      work(*make_scratch());
      held->reset();  // first, so that the buffers are back in the budget when the one who stops us lets go
      ended->set_value();
    });
    ended_.push_back(std::move(future));
  }
}

bool Workers::later(const Ready& a, const Ready& b) {
  return std::pair(a.task.priority, a.sequence) > std::pair(b.task.priority, b.sequence);
}

void Workers::make_ready(Task task, Chain* chain) {
  ready_.push_back({std::move(task), chain, sequence_++});
  std::ranges::push_heap(ready_, later);
  wake_.notify_one();
}

void Workers::submit(Task task, Chain* chain) {
  if (chain != nullptr && std::exchange(chain->busy, true)) {
    chain->waiting.push_back(std::move(task));
  } else {
    make_ready(std::move(task), chain);
  }
}

void Workers::work(ThreadScratch& scratch) {
  std::unique_lock lock(mutex_);
  const auto unlock = [&] {
    std::condition_variable* waiter = std::exchange(to_notify_, nullptr);
    lock.unlock();
    if (waiter != nullptr) waiter->notify_one();
  };
  while (true) {
    while (ready_.empty() && to_notify_ != nullptr) {
      unlock();
      lock.lock();
    }
    if (ready_.empty()) {
      const Timer timer(times_.idle);
      wake_.wait(lock, [this] { return stopping_ || !ready_.empty(); });
    }
    if (stopping_) return;
    std::ranges::pop_heap(ready_, later);
    const Ready next = std::move(ready_.back());
    ready_.pop_back();
    unlock();

    uint64_t elapsed = 0;
    std::exception_ptr failure;
    try {
      const Timer timer(elapsed);
      next.task.run(scratch);
    } catch (...) {
      failure = std::current_exception();
    }

    lock.lock();
    const Timer timer(times_.schedule);
    const uint64_t read = std::exchange(scratch.workspace.read_ns, 0);
    const uint64_t decompress = std::exchange(scratch.workspace.decompress_ns, 0);
    times_.read += read;
    times_.decompress += decompress;
    times_.*next.task.account += elapsed - std::min(elapsed, read + decompress);
    if (stopping_) return;
    if (next.chain != nullptr) {
      next.chain->busy = !next.chain->waiting.empty();
      if (next.chain->busy) {
        make_ready(std::move(next.chain->waiting.front()), next.chain);
        next.chain->waiting.pop_front();
      }
    }
    next.task.done(failure);
  }
}

void Workers::stop(std::chrono::milliseconds limit) {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (const std::future<void>& ended : ended_) ended.wait_until(deadline);
}

}  // namespace feedline::loader

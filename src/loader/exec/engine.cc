#include "loader/exec/engine.h"

#include "base/threads.h"

namespace feedline::loader {
namespace {

constexpr std::chrono::milliseconds kStopLimit{300};

}  // namespace

Engine::Counters& Engine::Counters::operator+=(const Counters& other) {
  times += other.times;
  storage += other.storage;
  return *this;
}

Engine::Engine(std::shared_ptr<const Job> job, std::shared_ptr<const Schedule> schedule, size_t stage,
               std::shared_ptr<const order::StageStart> start, EnginePlan plan, uint64_t step,
               std::shared_ptr<io::Store> store, std::shared_ptr<memory::Budget> budget)
    : job_(std::move(job)),
      schedule_(std::move(schedule)),
      order_(schedule_->stage(stage)),
      start_(std::move(start)),
      plan_(std::move(plan)),
      context_(std::make_shared<format::Context>(std::move(store), std::move(budget), plan_.settings)),
      windows_({*job_, job_->schemas[stage], plan_, *context_, workers_, skip_places_, [this] { update(); }}, order_,
               *start_, step),
      assembler_(Assembler::make({job_->schemas[stage], plan_, windows_, workers_, context_->budget(), skip_places_,
                                  [this](PendingBatch& pending) { on_assembled(pending); }})),
      next_step_(step) {}

void Engine::start() {
  refill();
  const auto make_scratch = [this] { return std::make_unique<ThreadScratch>(context_->budget(), plan_.thread); };
  workers_.start(plan_.tuning.threads, make_scratch, shared_from_this());
}

void Engine::stop() {
  {
    const std::lock_guard lock(workers_.mutex());
    stopped_ = true;
  }
  changed_.notify_all();
  context_->cancel();
  workers_.stop(kStopLimit);
  context_->drain(kStopLimit);
}

void Engine::refill() {
  const std::lock_guard lock(workers_.mutex());
  const Timer timer(workers_.times().schedule);
  // Batches are started in order, each with all that it needs, and only then what reads ahead.
  for (; pending_.size() < plan_.tuning.prefetch_batches && next_step_ < plan_.end_step; ++next_step_) {
    std::vector<order::LaneRange> ranges = order_.ranges(next_step_, job_->config.rank);
    WindowSet::Ends ends = windows_.want(ranges);
    pending_.push_back({std::move(ranges), std::move(ends)});
  }
  windows_.read_ahead(next_step_);
  update();
}

/// Passes the batches whose rows are decoded to the assembler, in order.
void Engine::update() {
  for (PendingBatch& pending : pending_) {
    if (pending.state != State::kDecoding) continue;
    if (!windows_.ready(pending.ends, pending.failure)) {
      if (pending.failure) pending.state = State::kDone;
      break;
    }
    pending.state = assembler_->start(pending);
  }
  if (!pending_.empty() && (pending_.front().state == State::kLeftToCaller || pending_.front().state == State::kDone))
    workers_.notify_later(changed_);
}

void Engine::on_assembled(PendingBatch& pending) {
  pending.state = State::kDone;
  release_rows();
  if (&pending == &pending_.front()) workers_.notify_later(changed_);
}

/// Frees the rows of the oldest batches, as far as all of them are assembled.
void Engine::release_rows() {
  const PendingBatch* newest = nullptr;
  for (const PendingBatch& pending : pending_) {
    if (pending.state != State::kDone || pending.failure) break;
    newest = &pending;
  }
  if (newest != nullptr) windows_.release(newest->ends);
}

Batch Engine::next(const Poll& poll, Skipped& skipped) {
  std::unique_lock lock(workers_.mutex());
  PendingBatch& pending = pending_.front();
  const auto over = [&] { return stopped_ || pending.state == State::kLeftToCaller || pending.state == State::kDone; };
  while (!over() && !changed_.wait_for(lock, kPollInterval, over)) {
    lock.unlock();
    if (poll) poll();
    lock.lock();
  }
  if (stopped_) throw io::Cancelled();
  if (pending.failure) std::rethrow_exception(pending.failure);
  if (pending.state == State::kLeftToCaller) {
    assembler_->finish(pending, lock);
    windows_.release(pending.ends);
  }
  Batch batch = std::move(pending.batch);
  skipped = std::move(pending.skipped);
  pending_.pop_front();
  return batch;
}

Engine::Counters Engine::counters() {
  const std::lock_guard lock(workers_.mutex());
  return {workers_.times(), context_->session().counters()};
}

}  // namespace feedline::loader

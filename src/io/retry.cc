#include "io/retry.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.h"
#include "base/format.h"
#include "base/random.h"

namespace feedline::io {
namespace {

constexpr double kFirstPauseSeconds = 0.02;
constexpr double kLongestPauseSeconds = 5;

constexpr double kLongestAskedWaitSeconds = 900;  // the Hub's limits end within 300
constexpr int kFreeWaits = 2;

/// The pauses between the tries of one request: random, growing, and within a deadline.
class Backoff {
 public:
  explicit Backoff(double deadline_seconds) : deadline_(deadline_seconds) {}

  /// Call it after a failure. It sleeps, for at least `asked` seconds, and returns whether to try again.
  bool pause(Session& session, double asked) {
    const double now = seconds();
    if (now >= deadline_) return false;
    if (asked > 0 && ++asked_waits_ <= kFreeWaits) deadline_ += asked;
    if (now + asked > deadline_) return false;
    const auto ticks = static_cast<uint64_t>(Clock::now().time_since_epoch().count());
    const double jitter =
        static_cast<double>(Random(hash_words({ticks, static_cast<uint64_t>(getpid())})).below(1000)) / 1000;
    const double longest = std::min(kLongestPauseSeconds, kFirstPauseSeconds * (1 << std::min(++tries_, 16)));
    const double until = std::min(deadline_, now + asked + longest * jitter);
    // Polled, because a forked child could not destroy a condition variable that had waiters at the fork.
    while (seconds() < until && !session.cancelled) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (!session.cancelled) ++session.retries;
    return true;
  }

  double seconds() const { return seconds_since(start_); }

 private:
  Clock::time_point start_ = Clock::now();
  double deadline_;
  int tries_ = 0;
  int asked_waits_ = 0;
};

class RetryingFile final : public File {
 public:
  RetryingFile(std::shared_ptr<File> file, Session& session, double deadline)
      : file_(std::move(file)), session_(session.shared_from_this()), deadline_(deadline) {}

  const std::string& uri() const override { return file_->uri(); }
  uint64_t size() const override { return file_->size(); }
  int descriptor() const override { return file_->descriptor(); }

  size_t read_some(uint64_t offset, std::span<std::byte> out) override {
    size_t count = 0;
    retry(*session_, deadline_, uri(), "read", [&] { count = file_->read_some(offset, out); });
    return count;
  }

  void check() override {
    retry(*session_, deadline_, uri(), "opened", [&] { file_->check(); });
  }

  Object pinned() const override {
    Object object;
    retry(*session_, deadline_, uri(), "opened", [&] { object = file_->pinned(); });
    return object;
  }

 private:
  std::shared_ptr<File> file_;
  std::shared_ptr<Session> session_;
  double deadline_;
};

class RetryingStore final : public Store {
 public:
  RetryingStore(std::shared_ptr<Store> store, double deadline) : store_(std::move(store)), deadline_(deadline) {}

  std::vector<Object> list(const std::string& pattern, Session& session) override {
    std::vector<Object> found;
    retry(session, deadline_, pattern, "listed", [&] { found = store_->list(pattern, session); });
    return found;
  }

  std::shared_ptr<File> open(const Object& object, Session& session) override {
    std::shared_ptr<File> file;
    retry(session, deadline_, object.uri, "opened", [&] { file = store_->open(object, session); });
    return std::make_shared<RetryingFile>(std::move(file), session, deadline_);
  }

  void write(const std::string& uri, std::string_view content, Session& session) override {
    retry(session, deadline_, uri, "written", [&] { store_->write(uri, content, session); });
  }

  bool has_latency(std::string_view uri) const override { return store_->has_latency(uri); }

 private:
  std::shared_ptr<Store> store_;
  double deadline_;
};

}  // namespace

void retry(Session& session, double deadline_seconds, const std::string& uri, std::string_view verb,
           const std::function<void()>& request) {
  for (Backoff backoff(deadline_seconds); !session.cancelled;) {
    try {
      request();
      return;
    } catch (const RetryableError& error) {
      if (error.wait_seconds() > kLongestAskedWaitSeconds) {
        fail<StorageError>("{} can't be {}: the store asks for a pause of {:.0f} s ({}). Try again after that.",
                           redact(uri), verb, error.wait_seconds(), error.what());
      }
      if (backoff.pause(session, error.wait_seconds()) || session.cancelled) continue;
      fail<StorageError>("{} can't be {}: the store still failed at the deadline, after {:.1f} s ({}).", redact(uri),
                         verb, backoff.seconds(), error.what());
    }
  }
  fail<StorageError>("{} can't be {}: the work was cancelled.", redact(uri), verb);
}

std::shared_ptr<Store> with_retries(std::shared_ptr<Store> store, double deadline_seconds) {
  return std::make_shared<RetryingStore>(std::move(store), deadline_seconds);
}

}  // namespace feedline::io

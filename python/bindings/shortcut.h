#pragma once

#include "batches.h"
// Python's header must come first.
#include "base/file.h"
#include "base/fork.h"
#include "base/progress.h"
#include "feedline/loader.h"

// Most batches need nothing of the Python code around a loader. Once that code has delivered a batch of a stage, it
// opens a shortcut, and an iterator then delivers the next ones in a single call. All of this needs the GIL.

namespace feedline::python {

inline void print_progress(std::string_view text) { write_all(STDERR_FILENO, text); }

/// Returns call(poll) without the GIL. Its `poll` runs signal handlers, and draws a progress bar.
template <typename Call>
auto waiting(const Call& call) {
  WithoutGil released;
  ProgressBar bar(print_progress);
  return call([&] {
    released.check_signals();
    bar.update();
  });
}

class BoundLoader : public Loader {
 public:
  explicit BoundLoader(Loader loader) : Loader(std::move(loader)) {}

  /// For the batches of `stage`, in this process. The other arguments are those of DictMaker.
  void open_shortcut(uint64_t stage, const Ref& ragged, const Ref& convert) {
    shortcut_ = std::make_shared<Shortcut>(Shortcut{stage, fork_generation(), {ragged, convert}});
  }
  void close_shortcut() { shortcut_.reset(); }

  /// The next batch, if it can take the shortcut. Otherwise the position stays.
  std::optional<Ref> take_shortcut() {
    const std::shared_ptr<Shortcut> shortcut = shortcut_;  // other threads and signal handlers may close it
    if (!shortcut || shortcut->generation != fork_generation()) return std::nullopt;
    const Fetched fetched = waiting([this](const Poll& poll) { return peek(poll); });
    if (!fetched.batch || fetched.batch->stage != shortcut->stage || !fetched.warning.empty()) return std::nullopt;
    Ref batch = shortcut->maker.make(*fetched.batch);
    if (PyErr_CheckSignals() != 0) throw PythonError();  // a handler that raised any later would lose the batch
    if (shortcut != shortcut_ || !deliver(fetched.ticket)) return std::nullopt;
    return batch;
  }

 private:
  struct Shortcut {
    uint64_t stage;
    uint64_t generation;
    DictMaker maker;
  };

  std::shared_ptr<Shortcut> shortcut_;
};

/// An iterator over the batches that can take a loader's shortcut. For any other it calls its own method `detour`,
/// which a subclass supplies.
class Batches {
 public:
  /// `loader` is a _core.Loader, or None for the detour alone. It refers to no user's object, so this is in no cycle.
  static std::unique_ptr<Batches> make(const Ref& loader) { return std::make_unique<Batches>(loader); }

  explicit Batches(Ref loader) : loader_(std::move(loader)) {}

  static PyObject* next(PyObject* self) {
    PyObject* const batch = translating_errors([&] {
      const Ref loader = Instance<Batches>::of(self).loader_;
      if (loader.get() == Py_None) return Ref::none();
      return Instance<BoundLoader>::of(loader.get()).take_shortcut().value_or(Ref::none());
    });
    if (batch != Py_None) return batch;
    Py_DECREF(batch);
    return park_at_exit([&] { return PyObject_CallMethod(self, "detour", nullptr); });
  }

  /// From now on, every batch takes the detour.
  void leave_shortcut() { loader_ = Ref::none(); }

 private:
  Ref loader_;
};

}  // namespace feedline::python

#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/file.h"
#include "feedline/error.h"

// Starting other programs, waiting for them, and reading their output.

namespace feedline {

/// Changes to this process's environment, for a child. A name without a value is removed.
using Variables = std::map<std::string, std::optional<std::string>>;

struct Invocation {
  std::vector<std::string> words;  ///< the program's path, then its arguments
  Variables variables;
};

/// The value of an environment variable of this process.
std::optional<std::string> variable(const std::string& name);

struct Pipe {
  Fd reader;
  Fd writer;
};
Pipe make_pipe();

class SpawnError : public Error {
 public:
  SpawnError(const std::string& message, bool not_found) : Error(message), status(not_found ? 127 : 126) {}
  int status;  ///< what a shell would exit with
};

struct SpawnOptions {
  /// Until the child has been waited for, the signals that would end this process go to it. One child at a time.
  bool forward_signals = false;
  /// Without this, the kernel kills the child when the thread that started it ends.
  bool outlives_parent = false;
  int out = -1;  ///< the child's stdout; -1 keeps ours
  int err = -1;  ///< the child's stderr; -1 keeps ours
};

/// Starts a child, and returns once it runs its program. Throws SpawnError.
pid_t spawn(const Invocation& invocation, const SpawnOptions& options = {});

/// Replaces this process with the program. Returns errno if it can't. A name without a slash is looked for on this
/// process's PATH, not on the invocation's.
int replace_process(const Invocation& invocation);

/// Waits for a child, and gives its exit status as a shell would: 128 + N for signal N.
int wait_for_exit(pid_t child);

/// As wait_for_exit(), but returns nothing at once if the child is still running.
std::optional<int> try_wait_for_exit(pid_t child);

/// Kills a child, and waits only briefly for it: one that is stuck in a driver may never end.
void abandon(pid_t child);

enum class ReadResult { kData, kEnd, kTimedOut };

/// Waits until `fd` has bytes to read, and appends them to `text`.
ReadResult read_some(int fd, std::string& text, Clock::time_point deadline);

struct Captured {
  int status = 0;
  std::string output;
};

/// Runs a program with its stderr dropped. Nothing if it misses the time limit. Throws Error if it can't start.
std::optional<Captured> capture(const Invocation& invocation, std::chrono::milliseconds time_limit);

/// Calls `work` in a forked copy of this process and returns its result, so that threads which it leaves behind end
/// with the copy. This process must have one thread. Throws Error if `work` throws or crashes.
std::string compute_in_child(const std::function<std::string()>& work);

}  // namespace feedline

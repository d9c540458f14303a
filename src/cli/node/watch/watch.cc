#include "cli/node/watch/watch.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cmath>
#include <csignal>
#include <ctime>
#include <thread>

#include "base/child.h"
#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/node/commands.h"
#include "cli/node/gpu_figures.h"
#include "cli/node/watch/screen.h"
#include "cli/report.h"
#include "node/proc/arithmetic.h"
#include "node/proc/host.h"
#include "node/watch/sampler.h"
#include "node/watch/tree.h"

namespace feedline::cli {
namespace {

constexpr double kLongestNap = 0.05;  // seconds; the end of the command is noticed this soon

struct WatchOptions {
  Arguments command;
  std::optional<uint64_t> pid;
  std::optional<double> duration;
  std::optional<double> interval;
  std::optional<uint64_t> limit;
  std::string root;
  bool json = false;
  bool quiet = false;
  bool no_gpu = false;
  Report report;
};

void check(const WatchOptions& options) {
  if (options.command.empty() == !options.pid) {
    fail<UsageError>("Give either a command after --, as in feedline watch -- python train.py, or --pid N.");
  }
  if (!options.pid && (options.duration || !options.root.empty())) {
    fail<UsageError>("--duration and --root go with --pid. A command is watched until it ends.");
  }
  if (options.pid && (*options.pid == 0 || *options.pid > INT_MAX)) fail<UsageError>("{} is not a pid.", *options.pid);
  if (options.duration && !(*options.duration > 0)) fail<UsageError>("--duration takes seconds, above 0.");
  if (options.interval && !(*options.interval >= 0.01 && *options.interval <= 86400)) {
    fail<UsageError>("--interval takes seconds, from 0.01 to 86400.");
  }
  options.report.check();
}

/// Keeps the driver's last answer, and asks again so seldom that asking takes at most a tenth of the time.
class GpuPoller {
 public:
  explicit GpuPoller(bool enabled) : enabled_(enabled) {}

  const node::GpuFigures& figures() {
    if (!enabled_ || Clock::now() < due_) return figures_;
    const auto start = Clock::now();
    const gpu::Snapshot snapshot = reader_.read();
    const bool first = due_ == Clock::time_point();  // which includes starting the driver
    due_ = first ? Clock::now() : start + 10 * (Clock::now() - start);
    enabled_ = !snapshot.source.empty();
    return figures_ = gpu_figures(snapshot);
  }

 private:
  bool enabled_;
  gpu::Reader reader_;
  node::GpuFigures figures_;
  Clock::time_point due_;
};

/// Counts the room that is left from --limit, in place of the cgroup's and the host's.
void apply_limit(node::Reading& reading, uint64_t limit) {
  node::Surroundings& around = reading.around;
  uint64_t used = around.shared_files;
  for (const auto& process : reading.processes) {
    used += node::minus(process.memory.pss, process.memory.pss_shmem) + (around.unified_gpu ? process.gpu : 0);
  }
  around.headroom = node::minus(limit, used);
  if (around.unified_gpu) around.gpu_free = around.headroom;
}

/// Samples the tree until `has_ended`.
void record(const WatchOptions& options, node::ProcessTree& tree, GpuPoller& gpu, node::OomWatcher& oom,
            WatchResult& result, const std::function<bool(double)>& has_ended) {
  node::Sampler sampler(options.root);
  WatchScreen screen;
  const auto start = Clock::now();
  double due = 0;
  for (bool first = true; first || !has_ended(seconds_since(start)); first = false) {
    const double now = seconds_since(start);
    if (now < due) {
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(due - now, kLongestNap)));
      continue;
    }
    const std::clock_t before = std::clock();
    const node::GpuFigures& figures = gpu.figures();
    const std::vector<pid_t> members = tree.members();
    oom.update(now, members);
    node::Reading reading = sampler.read(seconds_since(start), result.pid, members, figures);
    if (options.limit) apply_limit(reading, *options.limit);
    result.recording.add(reading);
    if (!options.quiet) screen.show(result.recording);
    // Often at first, so that a short run can be judged, but never on more than an eighth of a core.
    const double cost = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    due = now + options.interval.value_or(std::max(std::clamp(now / 100, 0.1, 2.0), 8 * cost));
  }
  result.notes = sampler.notes();
  const node::OomEvidence evidence = oom.finish(seconds_since(start), tree.top_has_ended());
  if (const auto finding = node::explain_oom(evidence, result.pid, result.exit_status)) {
    result.oom_killed = finding->killed;
    result.notes.push_back(finding->text);
  }
}

void watch_command(const WatchOptions& options, node::ProcessTree& tree, GpuPoller& gpu, WatchResult& result) {
  node::OomWatcher oom(options.root, "self");
  tree.adopt_orphans();
  result.pid = spawn({options.command},
                     {.forward_signals = true, .outlives_parent = true, .out = options.json ? STDERR_FILENO : -1});
  std::signal(SIGPIPE, SIG_IGN);  // a reader that leaves must not cost the report or the exit status
  result.subject = join(options.command, " ");
  tree.follow(result.pid);
  record(options, tree, gpu, oom, result, [&](double /*now*/) {
    result.exit_status = try_wait_for_exit(result.pid);
    return result.exit_status.has_value();
  });
}

void watch_pid(const WatchOptions& options, node::ProcessTree& tree, GpuPoller& gpu, WatchResult& result) {
  result.pid = static_cast<pid_t>(*options.pid);
  const std::string folder = strf("{}/proc/{}", options.root, result.pid);
  if (!tree.follow(result.pid) || tree.top_has_ended()) fail<Error>("No process has the pid {}.", result.pid);
  if (access((folder + "/fd").c_str(), R_OK) != 0 && errno == EACCES) {
    fail<Error>("Process {} is another user's, so reading its memory needs root.", result.pid);
  }
  catch_interrupts();
  node::OomWatcher oom(options.root, std::to_string(result.pid));
  record(options, tree, gpu, oom, result, [&](double now) {
    return interrupted() || now >= options.duration.value_or(INFINITY) || tree.top_has_ended();
  });
  result.subject = strf("pid {}", result.pid);
  for (const auto& [key, history] : result.recording.processes()) {
    if (key.pid == result.pid) result.subject = history.command;
  }
  if (result.recording.samples().empty()) {
    fail<Error>("The memory of process {} can't be read. {}", result.pid, join(result.notes, " "));
  }
}

int run_watch(const WatchOptions& options) {
  check(options);
  GpuPoller gpu(!options.no_gpu && !node::is_foreign(options.root));
  gpu.figures();  // a slow or hung driver is met before the clock starts
  node::ProcessTree tree(options.root);
  WatchResult result;
  (options.pid ? watch_pid : watch_command)(options, tree, gpu, result);
  result.findings = node::judge(result.recording);
  if (node::Finding& first = result.findings.front(); result.oom_killed && first.verdict == "steady") {
    first.fix =
        "It needed more memory than there was. Use smaller batches or fewer workers, or ask for more. feedline mem "
        "shows "
        "what else holds the node's memory.";
  }

  // If one output fails, the other is still written. The command's own failure decides the exit status before ours.
  int status = result.exit_status.value_or(interrupted() ? kExitInterrupted : 0);
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      print_error(error.what());
      if (status == 0) status = kExitFailed;
    }
  };
  const Json json = options.json || options.report.wanted() ? watch_json(result) : Json();
  attempt([&] { options.report.write(json, [&] { return watch_page(result); }); });
  attempt([&] { options.json ? print_json(json) : print(watch_summary(result)); });
  return status;
}

}  // namespace

void add_watch(Command& program) {
  Command command = program.subcommand("watch", "Find which process of a job is growing, and why",
                                       "feedline watch --report memory.html -- python train.py");
  auto& options = command.state<WatchOptions>();
  command.trailing(options.command);
  command.option("--pid", options.pid, "Watch this process and its descendants, in place of a command after --");
  command.option("--duration", options.duration, "With --pid, stop after this long").value_name("SECONDS");
  command.option("--interval", options.interval, "The time between samples (default: 0.1, rising to 2)")
      .value_name("SECONDS");
  command.size("--limit", options.limit, "The limit to give the time to (default: the cgroup's or the host's)");
  command.flag("--json", options.json, "Print JSON in place of the summary. The command's output goes to stderr");
  options.report.declare(command);
  command.flag("-q,--quiet", options.quiet, "Show no progress");
  command.option("--root", options.root, "With --pid, read DIR/proc and DIR/sys").value_name("DIR");
  command.flag("--no-gpu", options.no_gpu, "Don't ask the GPU driver");
  command.run([&options] { return run_watch(options); });
}

}  // namespace feedline::cli

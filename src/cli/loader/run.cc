#include "cli/loader/run.h"

#include <unistd.h>

#include <algorithm>

#include "base/available_memory.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/loader/inputs.h"
#include "cli/terminal.h"

namespace feedline::cli {
namespace {

/// The steps taken and the speed, as one line on a terminal, which it erases when it goes.
class StepBar {
 public:
  explicit StepBar(std::optional<uint64_t> steps) : steps_(steps), shown_(is_terminal(STDERR_FILENO)) {}
  StepBar(const StepBar&) = delete;
  StepBar& operator=(const StepBar&) = delete;
  ~StepBar() {
    if (shown_) print_to_stderr("\r\x1b[K");
  }

  void draw(const Loader& loader, double seconds) const {
    constexpr size_t kWidth = 24;
    if (!shown_) return;
    const Json stats = Json::parse(loader.stats());
    const uint64_t done = stats["batches"];
    const size_t filled = steps_ ? std::min<size_t>(kWidth, kWidth * done / std::max<uint64_t>(1, *steps_)) : 0;
    const std::string bar = steps_ ? strf("[{}{}] ", std::string(filled, '#'), std::string(kWidth - filled, '.')) : "";
    print_to_stderr(strf("\r\x1b[K{}{}{} steps  {} MB/s", bar, format_count(done),
                         steps_ ? " of " + format_count(*steps_) : "",
                         format_count(static_cast<uint64_t>(stats["bytes"].get<double>() / 1e6 / seconds))));
  }

 private:
  std::optional<uint64_t> steps_;
  bool shown_;
};

}  // namespace

uint64_t anonymous_memory() {
  return find_counter(try_read_file("/proc/self/status").value_or(""), "RssAnon:").value_or(0);
}

Json run_loader(Loader& loader, std::optional<uint64_t> most_steps, uint64_t baseline) {
  constexpr double kSampleSeconds = 0.005;
  constexpr double kDrawSeconds = 0.1;
  catch_interrupts();
  loader.next_pass();
  std::optional<uint64_t> steps = loader.steps();
  if (steps) *steps -= std::min<uint64_t>(*steps, Json::parse(loader.stats())["step"]);
  if (most_steps) steps = std::min(*most_steps, steps.value_or(UINT64_MAX));

  const StepBar bar(steps);
  const Clock::time_point start = Clock::now();
  double first_batch = 0;
  double next_sample = 0;
  double next_draw = 0;
  uint64_t peak = anonymous_memory();
  try {
    for (uint64_t step = 0; step < most_steps.value_or(UINT64_MAX) && !interrupted(); ++step) {
      const std::optional<Batch> batch = loader.next(stop_on_interrupt);
      if (!batch) break;
      const double now = seconds_since(start);
      if (step == 0) first_batch = now;
      if (now < next_sample) continue;
      next_sample = now + kSampleSeconds;
      peak = std::max(peak, anonymous_memory());
      if (now < next_draw) continue;
      next_draw = now + kDrawSeconds;
      bar.draw(loader, now);
    }
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the figures so far are still shown
  }
  const double seconds = seconds_since(start);
  Json result = Json::parse(loader.stats());
  result["seconds"] = seconds;
  result["first_batch_seconds"] = first_batch;
  result["rows_per_second"] = result["rows"].get<double>() / seconds;
  result["bytes_per_second"] = result["bytes"].get<double>() / seconds;
  result["measured_peak_bytes"] = std::max({peak, anonymous_memory(), baseline}) - baseline;
  result["interrupted"] = interrupted();
  return result;
}

Sheet run_sheet(const std::string& title, const Json& result) {
  const auto count = [&](const char* key) { return format_count(static_cast<uint64_t>(result[key].get<double>())); };
  Sheet sheet(title);
  sheet.table("ll");
  sheet.row(
      {"delivered", strf("{} rows in {} batches, {}", count("rows"), count("batches"), format_bytes(result["bytes"]))});
  if (result["dropped_rows"] != 0) sheet.row({"dropped", count("dropped_rows") + " rows, in short last batches"});
  sheet.row({"time", strf("{:.3f} s, with the first batch after {:.0f} ms", result["seconds"].get<double>(),
                          result["first_batch_seconds"].get<double>() * 1e3)});
  sheet.row({"throughput", strf("{} MB/s, {} rows/s",
                                format_count(static_cast<uint64_t>(result["bytes_per_second"].get<double>() / 1e6)),
                                count("rows_per_second"))});
  if (result["cache_read_bytes"] != 0 || result["cache_written_bytes"] != 0 || result["cache_unstored_bytes"] != 0) {
    sheet.row({"cache", strf("served {}, and stored {} of the {} fetched", format_bytes(result["cache_read_bytes"]),
                             format_bytes(result["cache_written_bytes"]), format_bytes(result["read_bytes"]))});
  }
  sheet.row({"memory bound", format_bytes(result["memory_bound"]) + ", known before the first batch"});
  sheet.row({"measured peak", format_bytes(result["measured_peak_bytes"]) + ", as the kernel counts it"});

  const std::vector<std::string> parts{"read", "decompress", "decode", "order", "gather", "schedule", "idle"};
  double total = 0;
  for (const std::string& part : parts) total += result[part + "_seconds"].get<double>();
  std::vector<std::string> shares;
  for (const std::string& part : parts) {
    const double share = total > 0 ? 100 * result[part + "_seconds"].get<double>() / total : 0;
    if (share >= 0.5) shares.push_back(strf("{} {:.0f}%", part, share));
  }
  sheet.row({strf("{} threads", count("threads")), join(shares, ", ")});
  return sheet;
}

}  // namespace feedline::cli

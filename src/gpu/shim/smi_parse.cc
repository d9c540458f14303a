#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"
#include "gpu/shim/smi_table.h"

namespace feedline::gpu {
namespace {

/// A row without its outer bars, or nothing for another line.
std::string_view inside(std::string_view line) {
  line = trim(line);
  if (!line.starts_with('|')) return {};
  line.remove_prefix(1);
  if (line.ends_with('|')) line.remove_suffix(1);
  return line;
}

/// "3", or the "3." of the oldest drivers.
std::optional<uint32_t> parse_index(std::string_view word) {
  if (word.ends_with('.')) word.remove_suffix(1);
  return parse_number<uint32_t>(word);
}

/// "512MiB". Drivers before 331 wrote the same unit as "MB".
std::optional<uint64_t> parse_memory(std::string_view word) {
  const size_t unit = word.find('M');
  if (unit == std::string_view::npos || (word.substr(unit) != "MiB" && word.substr(unit) != "MB")) return std::nullopt;
  const auto count = parse_number<uint32_t>(word.substr(0, unit));
  return count ? std::optional(*count * kMiB) : std::nullopt;
}

/// Where the memory column stands, as its heading shows.
struct MemoryColumn {
  size_t from_right = 0;  ///< counted in cells, as a device's name may hold a bar
  size_t row = 0;         ///< the line of each block that has the figures
};

class Parser {
 public:
  explicit Parser(std::string_view text) {
    while (!text.empty()) {
      const size_t size = std::min(text.find('\n'), text.size() - 1) + 1;
      frame_.lines.push_back(text.substr(0, size));
      text.remove_prefix(size);
    }
  }

  Frame parse() && {
    for (size_t i = 0; i < frame_.lines.size() && !frame_.closing_line; ++i) {
      const std::string_view line = frame_.lines[i];
      if (frame_.has_process_table) {
        read_process_table(i);
      } else if (is_process_title(line)) {
        frame_.has_process_table = true;
        in_body_ = false;
      } else if (trim(inside(line)).starts_with("MIG devices")) {
        in_mig_table_ = true;
        in_body_ = false;
        column_.reset();
      } else if (is_rule(line)) {
        in_body_ = in_body_ || contains(line, "=");
        block_start_ = i + 1;
      } else if (!in_body_) {
        read_memory_heading(i);
      } else if (column_ && i == block_start_ + column_->row) {
        read_memory_cell(i);
      }
    }
    for (MemoryCell& cell : frame_.cells) cell.mig = in_mig_table_;
    return std::move(frame_);
  }

 private:
  void read_memory_heading(size_t i) {
    const std::vector<std::string_view> cells = split(inside(frame_.lines[i]), '|');
    for (size_t c = 0; c < cells.size(); ++c) {
      if (contains(cells[c], "Memory-Usage") || contains(cells[c], "Memory Usage")) {
        column_ = MemoryColumn{cells.size() - c, i - block_start_};
      }
    }
  }

  void read_memory_cell(size_t i) {
    const std::vector<std::string_view> cells = split(inside(frame_.lines[i]), '|');
    const std::vector<std::string_view> names = words_of(inside(frame_.lines[block_start_]));
    if (cells.size() <= column_->from_right || names.size() < 2 || !parse_index(names[0])) return;
    const std::string_view text = cells[cells.size() - column_->from_right];
    MemoryCell cell{i, static_cast<size_t>(text.data() - frame_.lines[i].data()), text.size(), *parse_index(names[0])};
    if (in_mig_table_) cell.instance = parse_index(names[1]);
    if (in_mig_table_ && !cell.instance) return;
    if (const std::vector<std::string_view> halves = split(text, '/');
        halves.size() == 2 && !words_of(halves[0]).empty()) {
      cell.used_bytes = parse_memory(words_of(halves[0]).back());
      cell.total_bytes = parse_memory(trim(halves[1]));
    }
    cell.failed = !cell.total_bytes && !contains(text, "N/A") && !contains(text, "Not Supported");
    frame_.cells.push_back(cell);
  }

  void read_process_table(size_t i) {
    const std::string_view line = frame_.lines[i];
    if (row_is_open_ && !is_rule(line)) {
      ProcessRow& row = frame_.processes.back();
      ++row.line_count;
      row_is_open_ = !trim(line).ends_with('|');
      if (const std::vector<std::string_view> words = words_of(line); words.size() > 1)
        row.bytes = parse_memory(words[words.size() - 2]);
    } else if (!in_body_) {
      in_body_ = is_rule(line) && contains(line, "=");
      if (contains(line, "PID")) headings_ = words_of(inside(line));
    } else if (is_rule(line)) {
      frame_.closing_line = i;
    } else {
      read_process_row(i);
    }
  }

  size_t column_of(std::string_view heading) const { return std::ranges::find(headings_, heading) - headings_.begin(); }

  /// Up to the name, each heading is one word and so is each value.
  void read_process_row(size_t i) {
    const std::string_view line = frame_.lines[i];
    const std::vector<std::string_view> words = words_of(inside(line));
    const auto word = [&](std::string_view heading) {
      return column_of(heading) < std::min(words.size(), headings_.size()) ? words[column_of(heading)] : "";
    };
    const auto device = parse_index(word("GPU"));
    const auto pid = parse_number<pid_t>(word("PID"));
    if (!device) {
      frame_.says_none_running = frame_.says_none_running || contains(line, "No running");
    } else if (!pid) {
      frame_.unlisted_devices.push_back(*device);
    } else {
      ProcessRow row{i, 1, *device, parse_index(word("GI")), *pid, "", parse_memory(words.back())};
      for (size_t w = column_of("Process"); w + 1 < words.size(); ++w) {
        row.name.append(row.name.empty() ? "" : " ").append(words[w]);
      }
      frame_.processes.push_back(std::move(row));
      row_is_open_ = !trim(line).ends_with('|');
    }
  }

  Frame frame_;
  bool in_mig_table_ = false;
  bool in_body_ = false;  ///< below the rule of equals signs
  bool row_is_open_ = false;
  size_t block_start_ = 0;  ///< the line after the last rule
  std::optional<MemoryColumn> column_;
  std::vector<std::string_view> headings_;
};

}  // namespace

bool is_rule(std::string_view line) {
  line = trim(line);
  return line.size() > 2 && (line[0] == '+' || line[0] == '|') &&
         line.find_first_not_of("+|-=") == std::string_view::npos;
}

bool is_banner(std::string_view line) { return trim(inside(line)).starts_with("NVIDIA-SMI"); }

bool is_process_title(std::string_view line) {
  const std::string_view title = trim(inside(line));
  return title.starts_with("Processes:") || title.starts_with("Compute processes:");
}

Frame parse_frame(std::string_view text) { return Parser(text).parse(); }

}  // namespace feedline::gpu

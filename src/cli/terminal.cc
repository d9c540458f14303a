#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"

namespace feedline::cli {
namespace {

std::atomic<bool> was_interrupted = false;

size_t width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

bool is_terminal(int fd) {
  const char* kind = std::getenv("TERM");
  return isatty(fd) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string styled(std::string_view text, Style style, int fd) {
  constexpr std::array kCodes{1, 31, 32, 33};
  const char* no_color = std::getenv("NO_COLOR");
  if ((no_color != nullptr && *no_color != '\0') || !is_terminal(fd)) return std::string(text);
  return strf("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(style)], text);
}

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) fail<StorageError>("The output can't be written: {}.", errno_text(errno));
}

void print_json(const Json& value) { print(dump_json(value, 2) + "\n"); }

void print_to_stderr(std::string_view text) { write_all(STDERR_FILENO, text); }

void print_error(std::string_view message) {
  print_to_stderr(strf("{} {}\n", styled("error:", Style::kRed, STDERR_FILENO), message));
}

void print_warning(std::string_view message) {
  print_to_stderr(strf("{} {}\n", styled("warning:", Style::kYellow, STDERR_FILENO), message));
}

Table::Table(std::string alignment, std::vector<std::string> headings)
    : alignment_(std::move(alignment)), headed_(!headings.empty()) {
  if (headed_) add(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::render() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - width(row[i]), ' ');
      line += (alignment_[i] == 'r' ? gap + row[i] : row[i] + gap) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += (headed_ && text.empty() ? styled(line, Style::kBold) : line) + "\n";
  }
  return text;
}

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {
    if (was_interrupted.exchange(true)) _exit(kExitInterrupted);
  };
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool interrupted() { return was_interrupted; }

}  // namespace feedline::cli

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace feedline::cli {

enum class Style { kBold, kRed, kGreen, kYellow };

/// Whether descriptor `fd` is a terminal that can redraw lines.
bool is_terminal(int fd);

/// `text` in `style`, unless `fd` is no terminal or NO_COLOR is set.
std::string styled(std::string_view text, Style style, int fd = 1);

/// Writes to stdout, unbuffered. Throws StorageError if that fails.
void print(std::string_view text);
void print_json(const Json& value);
void print_to_stderr(std::string_view text);
void print_error(std::string_view message);
void print_warning(std::string_view message);

/// Text in aligned columns. Cells may be untrusted.
class Table {
 public:
  /// `alignment` has an 'l' or an 'r' for each column. `headings` may be empty.
  explicit Table(std::string alignment, std::vector<std::string> headings = {});
  void add(std::vector<std::string> cells);
  std::string render() const;

 private:
  std::string alignment_;
  bool headed_;
  std::vector<std::vector<std::string>> rows_;
};

/// From now on, SIGINT and SIGTERM set interrupted(). A second one ends the process with status 130.
void catch_interrupts();
bool interrupted();

}  // namespace feedline::cli

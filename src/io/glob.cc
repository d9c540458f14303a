#include "io/glob.h"

#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "io/uri.h"

namespace feedline::io {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMaxParts = 62;

/// Takes one UTF-8 character off the front. Such characters sort as their code points do.
std::string_view take_character(std::string_view& text) {
  size_t length = 1;
  while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;
  const std::string_view character = text.substr(0, length);
  text.remove_prefix(length);
  return character;
}

/// Takes one "?", set or character off the front of `pattern`, and says whether it admits `character`.
bool take_match(std::string_view& pattern, std::string_view character) {
  const size_t first = pattern.starts_with("[!") || pattern.starts_with("[^") ? 2 : 1;
  const size_t close = pattern.starts_with('[') ? pattern.find(']', first + 1) : kNone;
  if (close == kNone) {
    const std::string_view wanted = take_character(pattern);
    return wanted == "?" || wanted == character;
  }
  std::string_view set = pattern.substr(first, close - first);
  pattern.remove_prefix(close + 1);
  bool found = false;
  while (!set.empty()) {
    const std::string_view low = take_character(set);
    std::string_view high = low;
    if (set.size() > 1 && set.front() == '-') {
      set.remove_prefix(1);
      high = take_character(set);
    }
    found = found || (low <= character && character <= high);
  }
  return found == (first == 1);
}

/// As in Spark, "_key=value" is a partition, and no marker.
bool is_hidden(std::string_view name) {
  return name.starts_with('.') || (name.starts_with('_') && name.find('=') == kNone);
}

constexpr size_t kMaxNames = 1'000'000;

/// What the text between two braces stands for, if anything. A range is cut short just past the limit.
std::vector<std::string> alternatives(std::string_view text) {
  std::vector<std::string> all;
  if (const size_t dots = text.find(".."); dots != kNone) {
    const auto first = parse_number<uint64_t>(text.substr(0, dots));
    const auto last = parse_number<uint64_t>(text.substr(dots + 2));
    for (uint64_t n = 0; first && last && *first <= *last && n <= std::min(*last - *first, kMaxNames); ++n) {
      const std::string digits = std::to_string(*first + n);
      all.push_back(std::string(dots - std::min(dots, digits.size()), '0') + digits);
    }
  }
  if (all.empty() && text.find(',') != kNone) {
    for (const std::string_view word : split(text, ',')) all.emplace_back(word);
  }
  return all;
}

}  // namespace

std::vector<std::string> expand_braces(std::string_view pattern) {
  std::vector<std::string> names{""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view piece = rest.substr(0, std::min(rest.find('}'), rest.size() - 1) + 1);
    rest.remove_prefix(piece.size());
    const size_t open = piece.ends_with('}') ? piece.rfind('{') : kNone;
    std::vector<std::string> words;
    if (open != kNone) words = alternatives(piece.substr(open + 1, piece.size() - open - 2));
    const std::string_view before = words.empty() ? piece : piece.substr(0, open);
    if (words.empty()) words.emplace_back();
    if (names.size() * words.size() > kMaxNames)
      fail<StorageError>("The braces in {} make more than {} names. Use a glob.", redact(pattern), kMaxNames);
    for (const std::string& name : std::exchange(names, {})) {
      for (const std::string& word : words) names.push_back(strf("{}{}{}", name, before, word));
    }
  }
  return names;
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?") != kNone || text.find(']', text.find('[')) != kNone;
}

bool name_matches(std::string_view pattern, std::string_view name) {
  bool starred = false;
  std::string_view after_star;
  std::string_view name_at_star;
  while (!name.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      starred = true;
      after_star = pattern;
      name_at_star = name;
    } else if (pattern.empty() || !take_match(pattern, take_character(name))) {
      if (!starred) return false;
      take_character(name_at_star);
      pattern = after_star;
      name = name_at_star;
    }
  }
  return pattern.find_first_not_of('*') == kNone;
}

Glob::Glob(std::string_view pattern) {
  for (const std::string_view part : split(pattern, '/')) {
    if (!part.empty() && part != ".") parts_.emplace_back(part);
  }
  if (parts_.size() > kMaxParts) {
    fail<StorageError>("The pattern {} has more than {} names after its first wildcard.", quote(pattern), kMaxParts);
  }
}

Glob::States Glob::with_skips(States states) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    if ((states >> i & 1) != 0 && parts_[i] == "**") states |= States{2} << i;
  }
  return states;
}

Glob::States Glob::descend(States states, std::string_view name) const {
  const bool hidden = is_hidden(name);
  States next = 0;
  for (size_t i = 0; i <= parts_.size(); ++i) {
    if ((states >> i & 1) == 0) continue;
    if (i == parts_.size() || parts_[i] == "**") {
      if (!hidden) next |= States{1} << i;
    } else if (parts_[i] == name || ((!hidden || parts_[i][0] == name[0]) && name_matches(parts_[i], name))) {
      next |= States{2} << i;
    }
  }
  return with_skips(next);
}

bool Glob::matches(std::string_view relative_path) const {
  States states = start();
  for (const std::string_view name : split(relative_path, '/')) states = descend(states, name);
  return accepts(states);
}

size_t fixed_prefix(std::string_view pattern, const std::function<bool(const std::string&)>& exists) {
  size_t start = 0;
  for (size_t end = pattern.find('/'); end != kNone; start = end + 1, end = pattern.find('/', start)) {
    if (has_wildcard(pattern.substr(start, end - start)) && !exists(std::string(pattern.substr(0, end)))) break;
  }
  return start;
}

}  // namespace feedline::io

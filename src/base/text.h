#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace feedline {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

/// The pieces between separators, empty ones included. They point into `text`.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The pieces between runs of spaces.
std::vector<std::string_view> words_of(std::string_view text);

/// Whether `word` is among those of `list`, which single spaces separate.
bool is_one_of(std::string_view word, std::string_view list);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// The number that is the whole of `text`, if it fits in a T.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// "1,234,567".
std::string format_count(uint64_t count);

/// Untrusted text made safe for a terminal: control characters, those that turn or hide text, such as U+202E, and
/// bytes that aren't UTF-8 become \xNN.
std::string printable(std::string_view text);

/// printable() in double quotes, and cut if long, for a message.
std::string quote(std::string_view text);

/// ` Did you mean "x"?` for the nearest of `known`, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

}  // namespace feedline

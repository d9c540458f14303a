#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::io {

bool has_wildcard(std::string_view text);

/// Whether one name matches one pattern of *, ?, [a-z] and [!a-z]. A "?" is a whole UTF-8 character.
bool name_matches(std::string_view pattern, std::string_view name);

/// The names that {08..11} and {a,b} stand for, in the order in which they are written. Braces don't nest, and any
/// others are plain text. Throws StorageError past a million names.
std::vector<std::string> expand_braces(std::string_view pattern);

/// Chooses among the paths under a folder, one name at a time, so that a walk can skip whole subfolders.
/// All that lies under a matching folder matches too, so the empty pattern takes the whole folder.
class Glob {
 public:
  /// The parts of the pattern that the names so far can have led to. With none, nothing further down matches.
  using States = uint64_t;

  /// Throws StorageError past 62 names.
  explicit Glob(std::string_view pattern);

  States start() const { return with_skips(1); }
  States descend(States states, std::string_view name) const;
  bool accepts(States states) const { return (states >> parts_.size()) != 0; }
  bool matches(std::string_view relative_path) const;

 private:
  States with_skips(States states) const;

  std::vector<std::string> parts_;
};

/// The length of the leading folders of `pattern` that are plain names, with their last "/". A name with wildcard
/// characters is plain if `exists` says so of the path that ends in it.
size_t fixed_prefix(std::string_view pattern, const std::function<bool(const std::string&)>& exists);

}  // namespace feedline::io

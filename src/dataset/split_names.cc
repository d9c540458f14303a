#include "dataset/split_names.h"

#include <algorithm>

#include "base/text.h"
#include "io/glob.h"

namespace feedline::dataset {
namespace {

constexpr size_t kNone = std::string_view::npos;

/// What sets a keyword off from the rest of a name.
constexpr const char* kSeparators = "-._ 0123456789/";

/// SPLIT of data/SPLIT-00000-of-00004.parquet, and nothing of any other path.
std::string_view sharded_split(std::string_view path) {
  constexpr std::string_view kFolder = "data/";
  constexpr std::string_view kRest = "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*.*";
  if (!path.starts_with(kFolder)) return {};
  const std::string_view name = path.substr(kFolder.size());
  const size_t dash = name.find('-');  // a split's name has none
  if (dash == kNone || name.find('/') != kNone || !io::name_matches(kRest, name.substr(dash))) return {};
  return name.substr(0, dash);
}

/// Adds `index` to the split of each keyword in `text` that a separator follows.
void add_keywords(std::string_view text, size_t index, Splits& splits) {
  for (size_t begin = 0, end = 0; (end = text.find_first_of(kSeparators, begin)) != kNone; begin = end + 1) {
    const std::string_view split = split_of_keyword(text.substr(begin, end - begin));
    if (split.empty()) continue;
    std::vector<size_t>& members = splits[std::string(split)];
    if (members.empty() || members.back() != index) members.push_back(index);
  }
}

}  // namespace

std::string_view split_of_keyword(std::string_view word) {
  if (word == "train" || word == "training") return "train";
  if (word == "validation" || word == "valid" || word == "val" || word == "dev") return "validation";
  if (word == "test" || word == "testing" || word == "eval" || word == "evaluation") return "test";
  return {};
}

Splits splits_by_name(const std::vector<std::string_view>& paths) {
  Splits sharded;
  Splits by_folder;
  Splits by_file;
  for (size_t index = 0; index < paths.size(); ++index) {
    const std::string_view path = paths[index];
    const size_t name = path.rfind('/') + 1;
    if (const std::string_view split = sharded_split(path); !split.empty())
      sharded[std::string(split)].push_back(index);
    add_keywords(path.substr(0, name), index, by_folder);
    add_keywords(path.substr(name), index, by_file);
  }
  return !sharded.empty() ? sharded : !by_folder.empty() ? by_folder : by_file;
}

Splits splits_by_folder(const std::vector<std::string_view>& paths) {
  Splits splits;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (const size_t slash = paths[index].find('/'); slash != kNone)
      splits[std::string(paths[index].substr(0, slash))].push_back(index);
  }
  return splits;
}

Splits splits_above_classes(const std::vector<std::string_view>& paths) {
  Splits splits;
  bool deep = false;
  bool all_named = true;
  for (size_t index = 0; index < paths.size(); ++index) {
    const size_t end = paths[index].find('/') + 1;
    add_keywords(paths[index].substr(0, end), index, splits);
    const bool named = std::ranges::any_of(splits, [index](const auto& split) { return split.second.back() == index; });
    all_named = all_named && (named || end == 0);
    deep = deep || (named && paths[index].find('/', end) != kNone);
  }
  return deep || all_named ? splits : Splits{};
}

std::optional<Series> short_series(const std::vector<std::string_view>& paths) {
  constexpr size_t kDigits = 5;
  constexpr std::string_view kOf = "-of-";
  std::map<std::pair<std::string_view, size_t>, Series> all;
  for (const std::string_view path : paths) {
    const size_t of = path.rfind(kOf);
    if (of == kNone || of < kDigits || path.find('/', of) != kNone) continue;
    const std::string_view rest = path.substr(of + kOf.size());
    const auto named = parse_number<size_t>(rest.substr(0, rest.find_first_not_of("0123456789")));
    if (!named || !parse_number<size_t>(path.substr(of - kDigits, kDigits))) continue;
    ++all.try_emplace({path.substr(0, of - kDigits), *named}, Series{path, *named}).first->second.found;
  }
  const auto found = std::ranges::find_if(all, [](const auto& each) { return each.second.found < each.second.named; });
  return found == all.end() ? std::nullopt : std::optional(found->second);
}

bool card_pattern_matches(std::string_view pattern, std::string_view path) {
  const std::vector<std::string_view> names = split(path, '/');
  // reached[n]: the pattern's parts so far can match the first n names.
  std::vector<bool> reached(names.size() + 1);
  reached[0] = true;
  for (const std::string_view part : split(pattern, '/')) {
    if (part == "**") {
      for (size_t n = 1; n <= names.size(); ++n) reached[n] = reached[n] || reached[n - 1];
      continue;
    }
    for (size_t n = names.size(); n > 0; --n) reached[n] = reached[n - 1] && io::name_matches(part, names[n - 1]);
    reached[0] = false;
  }
  return reached.back();
}

}  // namespace feedline::dataset

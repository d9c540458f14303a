#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The Hugging Face Hub's conventions for naming a dataset's splits, as pure functions of paths.

namespace feedline::dataset {

/// For each split, the indices of its paths, in rising order. A path may be in several splits, or in none.
using Splits = std::map<std::string, std::vector<size_t>>;

/// The splits that `paths` name, which start from a dataset's folder. The first of these forms that any path has
/// counts: data/SPLIT-00000-of-00004.parquet, a keyword in a folder's name, and a keyword in a file's name.
Splits splits_by_name(const std::vector<std::string_view>& paths);

/// A split for each first folder.
Splits splits_by_folder(const std::vector<std::string_view>& paths);

/// The splits of images: a keyword in the first folder's name. If there is no folder below, each first folder must have
/// one, since they are otherwise classes.
Splits splits_above_classes(const std::vector<std::string_view>& paths);

/// "train", "validation" or "test" if `word` is one of that split's keywords, and otherwise nothing.
std::string_view split_of_keyword(std::string_view word);

/// Files that are named NAME-00000-of-00004.*, with one NAME and count.
struct Series {
  std::string_view first;
  size_t named = 0;  ///< the count in their names
  size_t found = 0;
};

/// A series of which `paths` have fewer files than the names say, if there is one.
std::optional<Series> short_series(const std::vector<std::string_view>& paths);

/// Whether `path` matches a dataset card's pattern. "*" stays within a name, and a name "**" is any number of names.
bool card_pattern_matches(std::string_view pattern, std::string_view path);

}  // namespace feedline::dataset

#include "dataset/splits.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "dataset/card.h"
#include "dataset/listed_files.h"
#include "dataset/split_names.h"
#include "io/glob.h"

namespace feedline::dataset {
namespace {

using Indices = std::vector<size_t>;  // of shards

/// Without the query of a signed URL.
std::string_view path_of(const io::Object& object) {
  const std::string_view uri = object.uri;
  return io::is_local(uri) ? uri : uri.substr(0, io::find_query(uri));
}

/// The folder that holds both `folder` and `path`, with its "/".
std::string_view common_folder(std::string_view folder, std::string_view path) {
  const std::string_view same = folder.substr(0, std::ranges::mismatch(folder, path).in1 - folder.begin());
  return same.substr(0, same.rfind('/') + 1);
}

/// "c" of "a/b/c/".
std::string_view last_name(std::string_view folder) {
  if (!folder.empty()) folder.remove_suffix(1);
  return folder.substr(folder.rfind('/') + 1);
}

/// For a message.
std::string list_of(std::vector<std::string> names) {
  constexpr size_t kMostShown = 30;
  const size_t hidden = names.size() - std::min(names.size(), kMostShown);
  names.resize(names.size() - hidden);
  return printable(join(names, ", ")) + (hidden == 0 ? "" : strf(" and {} more", hidden));
}

std::vector<std::string> names_of(const std::vector<Subset>& subsets) {
  std::vector<std::string> names;
  names.reserve(subsets.size());
  for (const Subset& subset : subsets) names.push_back(subset.name);
  return names;
}

/// The splits of some of a source's shards.
struct Part {
  std::string place;  ///< where the splits' names come from, for messages
  Splits splits;
  std::map<std::string, std::string> unmatched;  ///< for a split of a card, a pattern of it that gives no shard
  Indices named_from;                            ///< the shards, if their names gave the splits

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(splits.size());
    for (const auto& split : splits) all.push_back(split.first);
    return all;
  }

  /// The split called `wanted`, or else the only one that is another word for it, as "dev" is for "validation".
  const Splits::value_type* find(const std::string& wanted) const {
    if (const auto found = splits.find(wanted); found != splits.end()) return &*found;
    const auto is_synonym = [&](const Splits::value_type& split) {
      return !split_of_keyword(wanted).empty() && split_of_keyword(split.first) == split_of_keyword(wanted);
    };
    return std::ranges::count_if(splits, is_synonym) == 1 ? &*std::ranges::find_if(splits, is_synonym) : nullptr;
  }
};

class Splitter {
 public:
  Splitter(const SourceSpec& source, const std::vector<ListedEntry>& entries, io::Fetcher& fetcher,
           const std::vector<format::Shard>& shards, std::vector<std::string>& warnings)
      : source_(source), entries_(entries), fetcher_(fetcher), shards_(shards), warnings_(warnings) {}

  void warn_of_several() const {
    for_each_entry([&](const ListedEntry& entry, const Indices& members) {
      if (entry.root.empty() || members.size() < 2) return;
      Part part = by_name(entry.root, members, entry.naming);
      try {
        warn_of_subsets(entry);
        if (part.splits.size() < 2) part = by_card(entry, members).value_or(Part{});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without "split", the card doesn't choose any row
      }
      std::erase_if(part.splits, [](const auto& split) { return split.second.empty(); });
      if (part.splits.size() < 2) return;
      warnings_.push_back(strf("{}: {} holds the splits {}, and all of them are read. Set \"split\" to read one.",
                               source_.place, io::redact(entry.pattern), list_of(part.names())));
    });
  }

  /// A broken download leaves a folder short of shards. A glob may well mean to take only some.
  void warn_of_missing(const std::vector<bool>& chosen) const {
    for_each_entry([&](const ListedEntry& entry, const Indices& members) {
      if (entry.root != entry.pattern && entry.root != entry.pattern + "/") return;
      std::vector<std::string_view> paths;
      for (const size_t index : members) {
        if (chosen[index]) paths.push_back(path(index));
      }
      if (const auto series = short_series(paths)) {
        warnings_.push_back(strf("{}: {} is named as one of {} shards, but only {} are there. Fetch the others.",
                                 source_.place, io::redact(series->first), series->named, series->found));
      }
    });
  }

  /// Whether each shard is in the source's split.
  std::vector<bool> choose() const {
    const std::vector<Part> parts = divide();
    std::set<std::string> all;
    for (const Part& part : parts) {
      for (const auto& split : part.splits) all.insert(split.first);
    }
    const std::string wanted = !source_.split.empty() ? source_.split : all.size() == 1 ? *all.begin() : "train";
    std::vector<bool> chosen(shards_.size());
    std::vector<std::string> lacking;
    for (const Part& part : parts) {
      const Splits::value_type* split = part.find(wanted);
      if (split == nullptr) {
        lacking.push_back(part.place);
        continue;
      }
      if (const auto unmatched = part.unmatched.find(split->first); unmatched != part.unmatched.end()) {
        fail<ConfigError>(
            "{}: {} gives {} for the split {}, but no data file matches it. Fetch the missing files, or set "
            "\"encoding\" if the folder holds several formats.",
            source_.place, part.place, quote(unmatched->second), quote(split->first));
      }
      for (const size_t index : split->second) chosen[index] = true;
      warn_of_doubts(part, *split);
    }
    if (lacking.size() == parts.size()) {
      const std::vector<std::string> names(all.begin(), all.end());
      fail<ConfigError>("{}: there is no split {} in {}.{} Set \"split\" to one of: {}.", source_.place, quote(wanted),
                        list_of(lacking), suggestion(wanted, names), list_of(names));
    }
    if (!lacking.empty()) {
      warnings_.push_back(strf("{}: there is no split {} in {}, so nothing is read from there.", source_.place,
                               quote(wanted), list_of(lacking)));
    }
    return chosen;
  }

 private:
  template <typename Visit>
  void for_each_entry(const Visit& visit) const {
    size_t first = 0;
    for (const ListedEntry& entry : entries_) {
      Indices members(entry.shards);
      std::iota(members.begin(), members.end(), first);
      first += entry.shards;
      visit(entry, members);
    }
  }

  /// A folder that names its splits is a part. The other folders and the single files make one more together, so that
  /// ["data/train", "data/test"] has the splits of "data".
  std::vector<Part> divide() const {
    std::vector<Part> parts;
    Indices rest;
    std::optional<std::string_view> rest_root;
    for_each_entry([&](const ListedEntry& entry, const Indices& members) {
      std::optional<Part> part = by_card(entry, members);
      if (!part && !source_.subset.empty()) {
        fail<ConfigError>("{}: {} has no README.md whose \"configs\" could name the subset {}. Leave \"subset\" out.",
                          source_.place, io::redact(entry.pattern), quote(source_.subset));
      }
      if (!part && !entry.root.empty()) part = by_name(entry.root, members, entry.naming);
      if (part && !part->splits.empty()) return parts.push_back(std::move(*part));
      rest.insert(rest.end(), members.begin(), members.end());
      const std::string_view own = entry.root.empty() ? path(members[0]) : entry.root;
      rest_root = common_folder(rest_root.value_or(own), own);
    });
    if (!rest_root) return parts;
    Part& part = parts.emplace_back(by_name(*rest_root, rest, entries_[0].naming));
    const std::string_view own_split = split_of_keyword(last_name(*rest_root));
    if (part.splits.empty()) part.splits[std::string(own_split.empty() ? "train" : own_split)] = rest;
    return parts;
  }

  std::string_view path(size_t shard) const { return path_of(shards_[shard].object); }

  /// `members` lie under `root`.
  Part by_name(std::string_view root, const Indices& members, ListedEntry::Naming naming) const {
    const auto from = [&](size_t start) {
      std::vector<std::string_view> paths;
      paths.reserve(members.size());
      for (const size_t index : members) paths.push_back(path(index).substr(std::min(start, path(index).size())));
      return naming == ListedEntry::Naming::kHub            ? splits_by_name(paths)
             : naming == ListedEntry::Naming::kSplitFolders ? splits_by_folder(paths)
                                                            : splits_above_classes(paths);
    };
    Part part{.place = io::redact(root), .splits = from(root.size()), .named_from = members};
    // The folder data/ of a dataset has the dataset's splits, such as train_sft beside train_gen.
    if (naming == ListedEntry::Naming::kHub && !part.splits.empty() && last_name(root) == "data")
      part.splits = from(root.size() - sizeof "data");
    for (auto& split : part.splits) {
      for (size_t& index : split.second) index = members[index];
    }
    return part;
  }

  /// Those that the entry's card lists, if it has one.
  const std::vector<Subset>& subsets_of(const ListedEntry& entry) const {
    if (const auto known = subsets_.find(&entry); known != subsets_.end()) return known->second;
    if (!entry.card) return subsets_[&entry];
    std::vector<Subset> subsets =
        parse_card(read_start(fetcher_, *entry.card, kMaxCardBytes), io::redact(entry.card->uri));
    return subsets_[&entry] = std::move(subsets);
  }

  /// For a source that reads all of an entry. One subset is often a sample of another, so rows may come twice.
  void warn_of_subsets(const ListedEntry& entry) const {
    if (subsets_of(entry).size() < 2) return;
    warnings_.push_back(strf(R"({}: {} holds the subsets {}, and all of them are read. Set "subset" to read one.)",
                             source_.place, io::redact(entry.pattern), list_of(names_of(subsets_of(entry)))));
  }

  /// Nothing unless the entry has a card that lists subsets.
  std::optional<Part> by_card(const ListedEntry& entry, Indices members) const {
    if (subsets_of(entry).empty()) return std::nullopt;
    const std::string place = io::redact(entry.card->uri);
    const Subset& subset = choose_subset(subsets_of(entry), place);
    const std::string root = entry.root + subset.folder;
    std::erase_if(members, [&](size_t index) { return !path(index).starts_with(root); });
    if (subset.splits.empty()) {
      Part part = by_name(root, members, entry.naming);
      if (part.splits.empty()) part.splits["train"] = members;
      if (members.empty()) part = {place, part.splits, {{"train", subset.folder}}};
      return part;
    }
    Part part{place};
    std::map<std::string_view, size_t> by_path;
    for (const size_t index : members) by_path[path(index).substr(root.size())] = index;
    for (const Subset::Split& split : subset.splits) {
      Indices& found = part.splits[split.name];
      for (const std::string& pattern : split.patterns) {
        const size_t before = found.size();
        const std::string_view fixed = std::string_view(pattern).substr(0, pattern.find_first_of("*?["));
        for (auto at = by_path.lower_bound(fixed); at != by_path.end() && at->first.starts_with(fixed); ++at) {
          if (at->first == pattern || card_pattern_matches(pattern, at->first)) found.push_back(at->second);
        }
        if (found.size() == before) part.unmatched.emplace(split.name, pattern);
      }
      if (split.patterns.empty()) part.unmatched.emplace(split.name, "");
    }
    return part;
  }

  const Subset& choose_subset(const std::vector<Subset>& subsets, const std::string& place) const {
    const std::string& wanted = source_.subset;
    const auto fits = [&](const Subset& subset) { return wanted.empty() ? subset.is_default : subset.name == wanted; };
    const auto named = std::ranges::find(subsets, source_.name, &Subset::name);
    if (wanted.empty() && named != subsets.end() && !named->is_default) {  // as one would write it for load_dataset
      fail<ConfigError>(R"({}: "name" only labels a source. To read the subset {} of {}, set "subset" to it.)",
                        source_.place, quote(source_.name), place);
    }
    if (std::ranges::count_if(subsets, fits) == 1) return *std::ranges::find_if(subsets, fits);
    const std::vector<std::string> names = names_of(subsets);
    const std::string problem = wanted.empty() ? "several subsets, and no single default."
                                : std::ranges::count(names, wanted) == 0
                                    ? strf("no subset {}.{}", quote(wanted), suggestion(wanted, names))
                                    : strf("the subset {} twice.", quote(wanted));
    fail<ConfigError>("{}: {} has {} Set \"subset\" to one of: {}.", source_.place, place, problem, list_of(names));
  }

  /// Names can leave a file out of every split, or put it in two.
  void warn_of_doubts(const Part& part, const Splits::value_type& chosen) const {
    Indices unnamed;
    Indices shared;
    for (const size_t index : part.named_from) {
      const auto has_it = [index](const auto& split) { return std::ranges::binary_search(split.second, index); };
      const auto count = std::ranges::count_if(part.splits, has_it);
      if (count == 0) unnamed.push_back(index);
      if (count > 1 && has_it(chosen)) shared.push_back(index);
    }
    const auto warn = [&](const Indices& files, std::string_view what) {
      if (files.empty()) return;
      warnings_.push_back(strf("{}: {} of the files in {} {}. One is {}.", source_.place, files.size(), part.place,
                               what, io::redact(shards_[files[0]].object.uri)));
    };
    warn(unnamed, "are left out, as their names give no split");
    warn(shared, strf("are read as {}, but their names give another split too", quote(chosen.first)));
  }

  const SourceSpec& source_;
  const std::vector<ListedEntry>& entries_;
  io::Fetcher& fetcher_;
  const std::vector<format::Shard>& shards_;
  std::vector<std::string>& warnings_;
  mutable std::map<const ListedEntry*, std::vector<Subset>> subsets_;
};

}  // namespace

ListedEntry ListedEntry::of(const std::string& pattern, const std::vector<io::Object>& objects) {
  ListedEntry entry{pattern};
  if (objects.empty()) return entry;
  const std::string& first = objects[0].uri;
  entry.root = pattern.ends_with('/') ? pattern : pattern + "/";
  if (first == pattern) return {pattern};
  if (!first.starts_with(entry.root)) {
    // A glob starts from its last plain folder. A store may also spell the folder its own way.
    const auto is_listed = [&](const std::string& folder) { return first.starts_with(folder + "/"); };
    entry.root = pattern.substr(0, io::fixed_prefix(pattern, is_listed));
    if (!io::has_wildcard(pattern) || !first.starts_with(entry.root)) {
      entry.root = common_folder(path_of(objects.front()), path_of(objects.back()));
    }
  }
  const auto card = std::ranges::find(objects, entry.root + "README.md", &io::Object::uri);
  if (card != objects.end()) entry.card = *card;
  return entry;
}

void keep_split(const SourceSpec& source, const std::vector<ListedEntry>& entries, io::Fetcher& fetcher,
                std::vector<format::Shard>& shards, std::vector<std::string>& warnings) {
  const Splitter splitter(source, entries, fetcher, shards, warnings);
  const bool all = source.split.empty() && source.subset.empty();
  const std::vector<bool> chosen = all ? std::vector(shards.size(), true) : splitter.choose();
  splitter.warn_of_missing(chosen);
  if (all) return splitter.warn_of_several();
  std::vector<format::Shard> kept;
  for (size_t index = 0; index < shards.size(); ++index) {
    if (chosen[index]) kept.push_back(std::move(shards[index]));
  }
  shards = std::move(kept);
}

}  // namespace feedline::dataset

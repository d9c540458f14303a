#include "dataset/listing.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"
#include "dataset/json_files.h"
#include "dataset/listed_files.h"
#include "dataset/other_formats.h"
#include "dataset/saved_folders.h"
#include "dataset/splits.h"
#include "dataset/tables.h"
#include "format/arrow_ipc/arrow_format.h"
#include "format/folder/image_folder.h"
#include "format/parquet/parquet_format.h"
#include "format/records/record_format.h"
#include "format/tokens/megatron.h"
#include "format/tokens/token_format.h"
#include "io/glob.h"

namespace feedline::dataset {
namespace {

using format::Format;
using Objects = std::vector<io::Object>;

/// Whether a file that lies beside the shards is plainly not one.
bool is_paperwork(const std::string& uri) {
  const std::string name = to_lower(file_name(uri));
  const auto ends_with = [&](std::string_view suffix) { return name.ends_with(suffix); };
  constexpr std::array kSuffixes{".md", ".txt", ".json",   ".yaml",  ".yml",    ".crc",
                                 ".py", ".log", "license", "readme", "$folder$"};
  return std::ranges::any_of(kSuffixes, ends_with);
}

bool is_json(const io::Object& object) { return format::has_vague_suffix(object.uri, format::records::jsonl()); }
bool is_bin(const io::Object& object) { return format::has_vague_suffix(object.uri, format::tokens::format()); }
bool is_idx(const io::Object& object) { return object.uri.ends_with(".idx"); }
std::string bin_of(const io::Object& idx) { return idx.uri.substr(0, idx.uri.rfind('.')) + ".bin"; }

/// Moves the objects that aren't `kept` to the result.
Objects keep_only(Objects& objects, const std::vector<bool>& kept) {
  Objects rest;
  size_t end = 0;
  for (size_t index = 0; index < objects.size(); ++index) {
    if (!kept[index]) {
      rest.push_back(std::move(objects[index]));
    } else if (end++ != index) {
      objects[end - 1] = std::move(objects[index]);
    }
  }
  objects.resize(end);
  return rest;
}

class Lister {
 public:
  Lister(const SourceSpec& source, io::Fetcher& fetcher, std::vector<std::string>& warnings)
      : source_(source), fetcher_(fetcher), warnings_(warnings), format_(source.format) {}

  Listing list() && {
    for (const format::Shard& file : source_.files) add_expanded(file);
    keep_split(source_, entries_, fetcher_, shards_, warnings_);
    if (format_ == &format::folder::format() && !shards_.empty()) arrange_images(source_.place, shards_, warnings_);
    return {format_ != nullptr ? format_ : format::formats().front(), std::move(shards_)};
  }

 private:
  /// Whether it is one file, which needn't be listed. A URL with a query is.
  static bool is_described(const format::Shard& file) {
    return file.rows || file.object.size || !file.object.etag.empty() || !file.object.query.empty();
  }

  /// Braces are expanded unless they are part of a real name.
  void add_expanded(const format::Shard& file) {
    const std::string& pattern = file.object.uri;
    if (is_described(file) || pattern.find('{') == std::string::npos || !try_list(pattern).empty())
      return add_matches(file);
    for (std::string& name : io::expand_braces(pattern)) add_matches({{std::move(name)}});
  }

  void add_matches(const format::Shard& file) {
    const std::string& pattern = file.object.uri;
    Objects objects = is_described(file) ? Objects{file.object} : list_pattern(pattern);
    const bool one_file = objects.size() == 1 && (objects[0].uri == pattern || objects[0].uri == pattern + ".idx");
    ListedEntry& entry = entries_.emplace_back(one_file ? ListedEntry{pattern} : ListedEntry::of(pattern, objects));
    if (format_ == nullptr) format_ = guess_format(objects);
    if (format_ == nullptr) refuse_other_format(objects);
    if (format_ == &format::tokens::megatron() && std::ranges::all_of(objects, is_idx)) {
      for (io::Object& object : objects) object = fetcher_.store().list(bin_of(object), fetcher_.session()).at(0);
    }
    if (!one_file) keep_shards(entry, objects);
    if (objects.empty()) {
      fail<ConfigError>("{}: the source is empty, as {} matches no {} file. Check the path.", source_.place,
                        io::redact(pattern), format_ != nullptr ? format_->info().name : "data");
    }
    entry.shards = objects.size();
    if (shards_.empty()) shards_.reserve(objects.size());
    for (io::Object& object : objects) shards_.push_back({std::move(object), file.rows});
  }

  /// Megatron names a data set by the path of its two files, without their suffixes.
  Objects list_pattern(const std::string& pattern) const {
    try {
      return fetcher_.store().list(pattern, fetcher_.session());
    } catch (const StorageError& error) {
      if (!is_missing(error) || format::format_of_file(pattern) != nullptr || pattern.ends_with('/') ||
          !is_there(pattern + ".idx"))
        throw;
      return {{pattern + ".idx"}};
    }
  }

  /// For a name that is only guessed at, so that no failure to find it is worth reporting.
  Objects try_list(const std::string& pattern) const {
    try {
      return fetcher_.store().list(pattern, fetcher_.session());
    } catch (const StorageError&) {
      return {};
    }
  }

  bool is_there(const std::string& uri) const {
    const Objects found = try_list(uri);
    return found.size() == 1 && found[0].uri == uri;
  }

  /// Null if no name tells.
  const Format* guess_format(const Objects& objects) const {
    std::map<const Format*, size_t> named;
    for (const io::Object& object : objects) ++named[format::format_of_file(object.uri)];
    const Format* const images = &format::folder::format();
    for (const Format* format : format::formats()) {
      // Megatron keeps .npy files of its own beside the data.
      if (format == &format::tokens::format() && is_megatron(objects)) return &format::tokens::megatron();
      if (format != images && named[format] != 0) return format;
    }
    // A file of the default format may have any name, so a vague suffix counts only on a file that isn't one.
    if (const auto bin = std::ranges::find_if(objects, is_bin); bin != objects.end())
      return is_parquet(*bin) ? nullptr : &format::tokens::format();
    const auto may_be_jsonl = [&](const io::Object& object) {
      return is_json(object) && (objects.size() == 1 || !is_json_note(object.uri));
    };
    const size_t json_files = std::ranges::count_if(objects, may_be_jsonl);
    // Images often have notes in JSON beside them, and a data set's README may have a figure.
    if (named[images] > std::min<size_t>(1, json_files) && 2 * named[images] > json_files) return images;
    const auto other = std::ranges::find_if(objects, [](const io::Object& object) {
      return !is_paperwork(object.uri) && format::format_of_file(object.uri) == nullptr;
    });
    if (json_files == 0 || (other != objects.end() && is_parquet(*other))) return nullptr;
    const io::Object& json = *std::ranges::find_if(objects, may_be_jsonl);
    if (other != objects.end() && !holds_json_lines(fetcher_, json)) return nullptr;
    return is_parquet(json) ? nullptr : &format::records::jsonl();
  }

  bool is_megatron(const Objects& objects) const {
    if (!objects.empty() && std::ranges::all_of(objects, is_idx)) return true;
    const auto bin = std::ranges::find_if(objects, is_bin);
    if (bin == objects.end()) return false;
    const std::string idx = format::tokens::megatron_index_of(bin->uri);
    return find_listed(objects, idx) != nullptr || (std::ranges::all_of(objects, is_bin) && is_there(idx));
  }

  bool is_parquet(const io::Object& object) const {
    const std::string& magic = format::parquet::format().info().magic;
    return read_start(fetcher_, object, magic.size()) == magic;
  }

  /// No name is that of a format that feedline reads, so the files would be taken for Parquet.
  void refuse_other_format(const Objects& objects) const {
    auto file = std::ranges::find_if(objects, [](const io::Object& object) { return !is_paperwork(object.uri); });
    if (file == objects.end())
      file = std::ranges::find_if(objects, [](const io::Object& object) { return object.uri.ends_with(".txt"); });
    const std::string advice = file == objects.end() ? "" : other_format_advice(file->uri);
    if (!advice.empty() && !is_parquet(*file)) fail<DataError>("{}: {}", io::redact(file->uri), advice);
  }

  bool is_named(const io::Object& object) const {
    if (format_ == &format::tokens::megatron()) return is_bin(object);
    return format_ != nullptr &&
           (format::format_of_file(object.uri) == format_ || (format_ == &format::tokens::format() && is_bin(object)));
  }

  /// Of what a folder or a glob gave, keeps the files with the format's suffixes. If none has one, keeps all that may
  /// be data.
  void keep_shards(ListedEntry& entry, Objects& objects) {
    std::vector<bool> kept(objects.size());
    for (size_t index = 0; index < objects.size(); ++index) kept[index] = is_named(objects[index]);
    const bool by_suffix = std::ranges::count(kept, true) != 0;
    const bool is_jsonl = format_ == &format::records::jsonl();
    for (size_t index = 0; !by_suffix && (!is_jsonl || source_.format != nullptr) && index < objects.size(); ++index)
      kept[index] = !is_paperwork(objects[index].uri);
    if (is_jsonl) keep_json(entry, objects, by_suffix, kept);
    const Objects others = keep_only(objects, kept);
    warn_of_others(entry, objects, others);

    if (format_ == &format::arrow_ipc::format()) {
      keep_only(objects, find_dataset_files(fetcher_, objects, others));
      if (find_listed(others, entry.root + "dataset_dict.json") != nullptr)
        entry.naming = ListedEntry::Naming::kSplitFolders;
    } else if (format_ == &format::folder::format()) {
      entry.naming = ListedEntry::Naming::kClassFolders;
    } else if ((format_ == nullptr || format_ == &format::parquet::format()) && !objects.empty()) {
      keep_live(entry, objects, others);
    }
  }

  /// Decides on the .json files of a source of JSONL.
  void keep_json(const ListedEntry& entry, const Objects& objects, bool by_suffix, std::vector<bool>& kept) {
    std::vector<const io::Object*> files;
    // Release 0.1 took every .json file if the encoding was given and no name had its suffix, and otherwise none.
    const bool all = !by_suffix && source_.format != nullptr;
    const bool only_json = std::ranges::all_of(objects, is_json);
    for (const io::Object& object : objects) {
      const bool may_be_data =
          !is_json_note(object.uri) || (all && source_.first_order) || (only_json && objects.size() == 1);
      if (is_json(object) && (may_be_data || holds_json_lines(fetcher_, object))) files.push_back(&object);
    }
    const std::vector<bool> shards = all ? std::vector(files.size(), true) : find_json_shards(fetcher_, files);
    const size_t count = std::ranges::count(shards, true);
    if (by_suffix && source_.first_order) {
      if (count != 0) warn_of_first_order(entry, strf("leaves out its {} .json files of records", count));
      return;
    }
    // If none seems to be a shard, their scan will say why.
    const bool take_all = count == 0 && !by_suffix;
    for (size_t index = 0; index < files.size(); ++index)
      kept[files[index] - objects.data()] = shards[index] || take_all;
    if (count == files.size() || take_all) return;
    warnings_.push_back(strf(
        "{} of the .json files in {} are left out, as they don't hold an object on each of several lines. One is {}.",
        files.size() - count, io::redact(entry.pattern),
        printable(files[std::find(shards.begin(), shards.end(), false) - shards.begin()]->uri)));
  }

  void keep_live(const ListedEntry& entry, Objects& objects, const Objects& others) {
    const bool whole = entry.root == entry.pattern || entry.root == entry.pattern + "/";
    try {
      const std::vector<bool> live = find_live_files(fetcher_, entry.root, whole, objects, others);
      const size_t dead = std::ranges::count(live, false);
      if (dead != 0 && source_.first_order)
        return warn_of_first_order(entry, strf("reads {} files that its Delta log has removed", dead));
      keep_only(objects, live);
    } catch (const DataError& error) {
      if (!source_.first_order) throw;
      warn_of_first_order(entry, strf("reads all its files. A new run would be refused: {}", error.what()));
    }
  }

  void warn_of_first_order(const ListedEntry& entry, const std::string& what) {
    warnings_.push_back(strf("{}: a run of order version 1 keeps the files that release 0.1 chose in {}, and so {}.",
                             source_.place, io::redact(entry.pattern), what));
  }

  void warn_of_others(const ListedEntry& entry, const Objects& shards, const Objects& others) {
    const auto is_lost = [&](const io::Object& object) {
      if (format_ == &format::tokens::megatron() && is_idx(object))
        return find_listed(shards, bin_of(object)) == nullptr;
      if (format_ == &format::arrow_ipc::format() && object.uri.ends_with(".lock")) return false;
      return !is_paperwork(object.uri) &&
             !(object.uri.ends_with(".avro") && parent_folder(object.uri).ends_with("/metadata/"));
    };
    const auto first = std::ranges::find_if(others, is_lost);
    if (first == others.end() || format_ == nullptr) return;
    const Format* other = format::format_of_file(first->uri);
    warnings_.push_back(strf(
        "{} of the files in {} are left out, as their names aren't those of {} files. One is {}.{}",
        std::ranges::count_if(others, is_lost), io::redact(entry.pattern), format_->info().name, printable(first->uri),
        other == nullptr ? "" : strf(" To read such files instead, set \"encoding\" to \"{}\".", other->info().name)));
  }

  const SourceSpec& source_;
  io::Fetcher& fetcher_;
  std::vector<std::string>& warnings_;
  const Format* format_;
  std::vector<format::Shard> shards_;
  std::vector<ListedEntry> entries_;
};

}  // namespace

Listing list_shards(const SourceSpec& source, io::Fetcher& fetcher, std::vector<std::string>& warnings) {
  return Lister(source, fetcher, warnings).list();
}

}  // namespace feedline::dataset

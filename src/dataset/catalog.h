#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dataset/filter/filter.h"
#include "format/format.h"

namespace feedline::dataset {

/// Where a source's data is, as the config gives it.
struct SourceSpec {
  std::string place;                 ///< in the config, for messages
  std::vector<format::Shard> files;  ///< absolute paths, URIs and patterns
  std::string manifest;
  std::string split;
  const format::Format* format = nullptr;  ///< if null, the manifest or the files' names tell
  std::map<std::string, std::string> format_options;
  std::string subset;  ///< one of the "configs" in the README.md of a folder in `files`
  /// The run is on order version 1, and so must get the files that release 0.1 chose.
  bool first_order = false;
  std::map<std::string, std::string> rename;  ///< from the names in the files to those that fields use
  Filter filter;
  std::string name;  ///< as given; may be empty
};

struct OpenOptions {
  std::shared_ptr<io::Store> store;
  format::Settings settings;
  format::ScanOptions scan;
  uint64_t threads = 1;
  std::optional<uint64_t> max_shard_rows;
  std::vector<std::string> blobs;  ///< those of `scan.columns` that stand for their member `bytes`, if they are structs
  std::vector<std::string>* damaged = nullptr;  ///< as for scan()
  bool prunes = false;  ///< the source's filter will be applied, so the shards that it rules out needn't be scanned
};

/// Lists a source's files and scans them, or reads its manifest. Throws an Error.
format::Summary open_source(const SourceSpec& source, const OpenOptions& options, std::vector<std::string>& warnings);

/// What all the sources of a job hold. It never changes once the job is open.
struct Catalog {
  std::vector<std::shared_ptr<const format::Summary>> sources;  ///< each has rows
  std::vector<std::string> warnings;
  std::vector<std::string> damaged;  ///< a message for each shard that is left out, or whose end is
  uint64_t bytes = 0;                ///< the memory that it holds
  uint64_t open_bytes = 0;           ///< what making it took beside that

  /// Opens the next source. Here `options.scan.columns` are as fields give them: see names.h. Throws an Error, also if
  /// the source has no rows.
  void add(const SourceSpec& source, const OpenOptions& options);

  /// Puts a Summary with a View in the place of the newest source. `view_bytes` is the memory that the View holds.
  void derive(format::Summary summary, uint64_t view_bytes);
};

}  // namespace feedline::dataset

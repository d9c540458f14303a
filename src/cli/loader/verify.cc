#include "loader/report/verify.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/threads.h"
#include "cli/loader/commands.h"
#include "cli/loader/inputs.h"
#include "cli/loader/sheet.h"
#include "cli/terminal.h"
#include "dataset/scan.h"

namespace feedline::cli {
namespace {

struct VerifyOptions {
  Inputs inputs;
  Results results;
  std::optional<uint64_t> threads;
  bool no_images = false;
};

/// The config, changed to read all of its data in this process. Bare files may have nulls, which aren't damage.
loader::Config config_to_verify(ConfigText text, const VerifyOptions& options, bool bare, bool stream) {
  constexpr uint64_t kSequenceLength = 4096;
  Json json = parse_json(text.json, text.name);
  if (json.is_object()) {
    json["onError"] = "skip";
    json["rank"] = 0;
    json["worldSize"] = 1;
    json["threads"] = options.threads.value_or(std::min(available_cores(), 1024U));
    if (bare && !stream) json["fillNulls"] = true;
    for (Json& stage : json["stages"]) {
      if (stage.contains("pack") && stage["pack"].is_object()) stage["pack"].erase("outputs");
    }
    if (stream) json["stages"][0]["pack"] = {{"length", kSequenceLength}};
  }
  text.json = dump_json(json);
  return loader::parse_config(text);
}

loader::Verdict verdict_on(const VerifyOptions& options, std::vector<std::string>& warnings) {
  const ConfigText text = options.inputs.config();
  const bool bare = text.name == Inputs::kCommandLine;
  loader::Config config = config_to_verify(text, options, bare, /*stream=*/false);
  const auto store = io::make_store(config.storage);
  std::optional<loader::Job> job;
  try {
    // Only an open source shows whether it is a stream of tokens, which has no rows until it is packed.
    if (bare && std::ranges::any_of(loader::open_catalog(config, store).sources[0]->columns, &format::Column::stream))
      config = config_to_verify(text, options, bare, /*stream=*/true);
    job.emplace(std::move(config), store);
  } catch (const dataset::AllDamaged& error) {
    loader::Verdict verdict{.shards = error.messages().size()};
    for (const std::string& message : error.messages()) verdict.places.push_back({message});
    return verdict;
  }
  warnings = job->catalog.warnings;
  return loader::verify(*job, store, bare && !options.no_images);
}

int verify(const VerifyOptions& options) {
  options.results.check();
  loader::Verdict verdict;
  std::vector<std::string> warnings;
  {
    ProgressBar bar(print_to_stderr);
    run_polling([&] { verdict = verdict_on(options, warnings); }, [&] { bar.update(); });
  }
  for (const std::string& warning : warnings) print_warning(warning);

  Sheet sheet("feedline verify");
  Json places = Json::array();
  if (!verdict.places.empty()) sheet.table("rl", {"rows", "bad place"});
  for (const loader::Verdict::BadPlace& place : verdict.places) {
    places.push_back({{"message", place.message},
                      {"file", place.file.empty() ? Json() : Json(io::redact(place.file))},
                      {"row", place.row ? Json(*place.row) : Json()},
                      {"rows", place.rows == 0 ? Json() : Json(place.rows)}});
    sheet.row({place.rows == 0 ? "?" : format_count(place.rows), place.message});
  }
  const uint64_t count = verdict.places.size() + verdict.unlisted;
  sheet.table("rrrr", {"shards", "rows", "bad rows", "bad places"});
  sheet.row(
      {format_count(verdict.shards), format_count(verdict.rows), format_count(verdict.bad_rows), format_count(count)});
  options.results.show({{"shards", verdict.shards},
                        {"rows", verdict.rows},
                        {"bad_rows", verdict.bad_rows},
                        {"bad_places", count},
                        {"places", std::move(places)}},
                       sheet);
  return count == 0 ? 0 : kExitFailed;
}

}  // namespace

void add_verify(Command& program) {
  Command command = program.subcommand("verify", "Read everything on all cores, and list each bad place",
                                       "feedline verify 'data/*.jsonl.gz'");
  auto& options = command.state<VerifyOptions>();
  options.inputs.declare_data(command);
  options.inputs.declare_split(command);
  command.option("--threads", options.threads, "Threads to read with (default: one for each core)");
  command.flag("--no-images", options.no_images, "Don't decode the images in FILES");
  options.results.declare(command);
  command.run([&options] { return verify(options); });
}

}  // namespace feedline::cli

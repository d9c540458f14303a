#include "gpu/shim/smi_call.h"

#include <algorithm>

#include "base/text.h"

namespace feedline::gpu {
namespace {

/// Options whose output isn't rewritten, but which take --id: other queries, and changes to a device's settings.
constexpr std::string_view kOtherOptionsWithId =
    "--query-supported-clocks "
    "--query-retired-pages --query-remapped-rows -pm --persistence-mode -e --ecc-config -p --reset-ecc-errors "
    "-c --compute-mode --gom -r --gpu-reset -lgc --lock-gpu-clocks -rgc --reset-gpu-clocks -lmc --lock-memory-clocks "
    "-rmc --reset-memory-clocks -ac --applications-clocks -rac --reset-applications-clocks -pl --power-limit "
    "-am --accounting-mode -caa --clear-accounted-apps -mig --multi-instance-gpu";

/// One option with its value, from "--name=value" or from two words.
struct Given {
  std::string name;
  std::optional<std::string> value;
  std::vector<std::string> words;
};

std::vector<Given> options_of(const std::vector<std::string>& words) {
  std::vector<Given> options;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    Given& option = options.emplace_back(Given{words[i].substr(0, equals), std::nullopt, {words[i]}});
    if (equals != std::string::npos) {
      option.value = words[i].substr(equals + 1);
    } else if (words[i].starts_with('-') && i + 1 < words.size() && !words[i + 1].starts_with('-')) {
      option.value = option.words.emplace_back(words[++i]);
    }
  }
  return options;
}

/// Fills in the query, and returns false if there is nothing in it to rewrite.
bool read_query(Given& option, SmiCall& call) {
  const bool of_devices = option.name == "--query-gpu";
  CsvQuery& query = call.query;
  for (const std::string_view field : split(*option.value, ',')) query.fields.push_back(to_lower(trim(field)));
  const auto is_memory = [](const std::string& field) {
    return is_one_of(field, "memory.used memory.free memory.total");
  };
  if (of_devices && std::ranges::none_of(query.fields, is_memory)) return false;
  const std::string key = of_devices ? "index" : "pid";
  query.key = std::ranges::find(query.fields, key) - query.fields.begin();
  query.key_added = query.key == query.fields.size();
  if (query.key_added) {
    query.fields.push_back(key);
    option.words.back() += "," + key;
  }
  call.output = of_devices ? SmiCall::Output::kDevicesCsv : SmiCall::Output::kProcessesCsv;
  return true;
}

}  // namespace

SmiCall parse_smi_call(const std::vector<std::string>& words) {
  const bool monitor = !words.empty() && words[0] == "pmon";
  SmiCall call{
      .output = monitor ? SmiCall::Output::kMonitor : SmiCall::Output::kTable, .accepts_id = true, .loops = monitor};
  bool rewritten = true;
  bool report = false;
  bool xml = false;
  for (Given& option : options_of(words)) {
    if (is_one_of(option.name, "-f --filename") && option.value) {
      call.file = option.value;
      continue;
    }
    if (is_one_of(option.name, "-i --id")) {
      call.id = option.value.value_or("");
    } else if (monitor) {  // its other options choose columns and times
      if (is_one_of(option.name, "-h --help")) rewritten = call.accepts_id = false;
    } else if (is_one_of(option.name, "-q --query -x --xml-format --dtd -d --display")) {
      report = true;
      xml = xml || is_one_of(option.name, "-x --xml-format");
    } else if (is_one_of(option.name, "-l --loop -lms --loop-ms")) {
      call.loops = true;
    } else if (option.name == "--format") {
      call.query.units = option.value.value_or("").find("nounits") == std::string::npos;
    } else if (is_one_of(option.name, "--query-gpu --query-compute-apps --query-accounted-apps") && option.value) {
      rewritten = call.query.fields.empty() && read_query(option, call) && rewritten;
    } else {
      rewritten = false;
      call.accepts_id = call.accepts_id && is_one_of(option.name, kOtherOptionsWithId);
    }
    call.arguments.insert(call.arguments.end(), option.words.begin(), option.words.end());
  }
  if (report) call.output = xml ? SmiCall::Output::kXmlReport : SmiCall::Output::kReport;
  if (!rewritten || (report && !call.query.fields.empty())) {
    call.output = SmiCall::Output::kOther;
    call.arguments = words;
  }
  return call;
}

std::string mig_parent(std::string_view listing, const std::string& uuid) {
  std::string_view device;
  for (const std::string_view line : split(listing, '\n')) {
    if (line.starts_with("GPU ")) device = line.substr(4, line.find(':') - 4);
    if (!device.empty() && line.find("UUID: " + uuid) != std::string_view::npos) return std::string(device);
  }
  return uuid;
}

}  // namespace feedline::gpu

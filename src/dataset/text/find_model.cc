#include "dataset/text/find_model.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/format.h"
#include "base/text.h"
#include "format/context.h"
#include "io/cache/index_file.h"
#include "io/remote/service.h"

namespace feedline::dataset {
namespace {

constexpr uint64_t kMaxModelFileBytes = 256 * kMiB;
constexpr const char* kTokenizerFile = "tokenizer.json";

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// [OWNER/]NAME[@REVISION].
bool is_model_name(std::string_view name) {
  const std::vector<std::string_view> parts = split(name.substr(0, name.find('@')), '/');
  const auto is_part = [](std::string_view part) {
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    return !part.empty() && part[0] != '.' && std::ranges::all_of(part, allowed);
  };
  return parts.size() <= 2 && std::ranges::all_of(parts, is_part) && !name.ends_with(".json");
}

/// Where huggingface_hub has put a model's files.
std::string downloaded_folder(std::string model, const std::string& revision) {
  using io::remote::first_variable;
  std::string cache = first_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  if (cache.empty()) {
    const std::string home = first_variable({"HF_HOME"});
    const std::string user = first_variable({"XDG_CACHE_HOME"});
    cache = (!home.empty() ? home : (user.empty() ? "~/.cache" : user) + "/huggingface") + "/hub";
  }
  const std::string name = model;
  if (const size_t slash = model.find('/'); slash != std::string::npos) model.replace(slash, 1, "--");
  const std::string root = io::local_path(cache) + "/models--" + model;
  const std::string commit = try_read_file(root + "/refs/" + revision).value_or(revision);
  std::string folder = strf("{}/snapshots/{}", root, trim(commit));
  if (!path_exists(folder)) {
    fail<ConfigError>(
        "TRANSFORMERS_OFFLINE or HF_HUB_OFFLINE is set, and the tokenizer {} isn't in {}. Download it, or name a local "
        "folder.",
        quote(name), printable(cache));
  }
  return folder;
}

/// The path or URI of the file or folder that `name` stands for.
std::string locate_model(const std::string& folder, const std::string& name) {
  std::string uri = io::resolve_uri(folder, name);
  if (!io::is_local(name) || (io::is_local(uri) && path_exists(io::local_path(uri)))) return uri;
  if (!is_model_name(name)) {
    if (!io::is_local(uri)) return uri;
    fail<ConfigError>("the tokenizer {} doesn't exist. Name a tokenizer.json, its folder, or a model on the Hub.",
                      printable(uri));
  }
  const size_t at = name.find('@');
  const std::string revision = at == std::string::npos ? "main" : name.substr(at + 1);
  if (io::remote::is_switched_on("HF_HUB_OFFLINE") || io::remote::is_switched_on("TRANSFORMERS_OFFLINE"))
    return downloaded_folder(name.substr(0, at), revision);
  return strf("hf://models/{}@{}", name.substr(0, at), revision);
}

}  // namespace

std::string read_model_file(const std::shared_ptr<io::Store>& store, const io::Object& object) {
  if (io::is_local(object.uri)) return read_file(io::local_path(object.uri), kMaxModelFileBytes);
  const format::ScanContext context(store, {});
  io::cache::IndexFile copy = object.etag.empty() ? io::cache::IndexFile() : io::cache::IndexFile(object, "model file");
  return copy.get(*context, [&] {
    const auto file = store->open(object, context->session());
    if (file->size() > kMaxModelFileBytes)
      fail<ConfigError>("{} is larger than the limit of {}.", io::redact(object.uri), format_bytes(kMaxModelFileBytes));
    std::string text(file->size(), '\0');
    file->read(0, std::as_writable_bytes(std::span(text)));
    return text;
  });
}

transform::ModelFiles read_model_files(const std::shared_ptr<io::Store>& store, const std::string& folder,
                                       const std::string& name) {
  io::Object named = io::object_at(locate_model(folder, name));
  const bool local = io::is_local(named.uri);
  std::error_code ignored;
  const bool is_file = local ? !std::filesystem::is_directory(io::local_path(named.uri), ignored)  //
                             : named.uri.ends_with(".json");
  std::string root = is_file ? named.uri.substr(0, named.uri.rfind('/') + 1) : named.uri;
  if (!is_file && !root.ends_with('/')) root += '/';

  // A web server has no listing, so only the file that is named can be had.
  const bool listed = !local && io::provider_of(root) != io::Provider::kWeb;
  const auto session = std::make_shared<io::Session>();
  const std::vector<io::Object> listing = listed ? store->list(root + "*.j*", *session) : std::vector<io::Object>();
  const auto read = [&](const std::string& uri) {
    if (local) return path_exists(io::local_path(uri)) ? read_model_file(store, {uri}) : "";
    const auto found = std::ranges::find(listing, uri, &io::Object::uri);
    return found == listing.end() ? "" : read_model_file(store, *found);
  };
  if (!is_file) named.uri = root + kTokenizerFile;
  transform::ModelFiles files{.place = io::redact(named.uri),
                              .tokenizer = local || listed ? read(named.uri) : read_model_file(store, named)};
  if (files.tokenizer.empty()) {
    fail<ConfigError>(
        "the tokenizer {} is missing or empty. If the model has only another kind of tokenizer file, write this one "
        "with transformers' AutoTokenizer and save_pretrained().",
        files.place);
  }
  files.tokenizer_config = read(root + "tokenizer_config.json");
  files.special_tokens_map = read(root + "special_tokens_map.json");
  files.config = read(root + "config.json");
  files.chat_template = read(root + "chat_template.jinja");
  return files;
}

}  // namespace feedline::dataset

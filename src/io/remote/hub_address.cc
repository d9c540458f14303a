#include "io/remote/hub_address.h"

#include <algorithm>

#include "base/format.h"
#include "io/http/url.h"
#include "io/uri.h"

namespace feedline::io::remote {
namespace {

/// Takes all before the first of `ends` off the front of `text`.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

bool skip(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

bool is_name(std::string_view text) { return !text.empty() && text[0] != '.' && http::percent_encoded(text) == text; }

}  // namespace

HubAddress HubAddress::parse(std::string_view uri) {
  HubAddress address{.kind = "models", .revision = "main"};
  std::string_view rest = uri.substr(uri.find("://") + 3);
  if (rest.starts_with("buckets/"))
    fail<StorageError>("{} is a bucket, but feedline reads only repositories. Copy its files first.", redact(uri));
  for (const char* kind : {"datasets", "models", "spaces"}) {
    if (!skip(rest, strf("{}/", kind))) continue;
    address.kind = kind;
    break;
  }
  // The oldest models, such as gpt2, have no owner. A revision tells such a name from an owner's.
  const size_t end = rest.find_first_of("/@");
  const bool has_owner = address.kind != "models" || end == std::string_view::npos || rest[end] == '/';
  const std::string_view owner = has_owner ? take_until(rest, "/") : "";
  skip(rest, "/");
  const std::string_view name = take_until(rest, "/@");
  if (skip(rest, "@")) {
    // These two kinds of revision may be typed with their slashes. Any other writes them as %2F.
    const char* special = skip(rest, "refs/convert/") ? "refs/convert/" : skip(rest, "refs/pr/") ? "refs/pr/" : "";
    address.revision = special + http::percent_decoded(take_until(rest, "/"));
  }
  if ((has_owner && !is_name(owner)) || !is_name(name) || address.revision.empty()) {
    fail<StorageError>("{} names no repository. Write hf://datasets/OWNER/NAME, and then perhaps @REVISION and /PATH.",
                       redact(uri));
  }
  address.repo = has_owner ? strf("{}/{}", owner, name) : std::string(name);
  address.root = uri.substr(0, uri.size() - rest.size());
  skip(rest, "/");
  address.path = rest;
  return address;
}

}  // namespace feedline::io::remote

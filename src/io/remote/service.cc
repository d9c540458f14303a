#include "io/remote/service.h"

#include <cstdlib>

#include "base/bytes.h"
#include "base/format.h"
#include "base/text.h"

namespace feedline::io::remote {

using http::Refused;

std::string Service::version_of(const http::Reply& reply) const { return bare_etag(reply.header("etag")); }

Object Service::describe(Object& expected, Session& session) {
  return describe_by_first_byte({.uri = expected.uri, .query = expected.query}, session);
}

Object Service::describe_by_first_byte(Object object, Session& session) {
  try {
    http::Reply reply = get(object, 0, 1, session);
    object.size = ContentRange::of(reply).object_size;
    if (object.etag.empty()) object.etag = version_of(reply);
    if (!object.size) {
      throw Refused(Refused::kOther,
                    "the server ignores Range requests, and doesn't give the file's size. Download the file, or serve "
                    "it from one that honours them");
    }
    if (reply.status() == 206) reply.finish();
  } catch (const Refused& refused) {
    if (refused.kind() != Refused::kChanged) throw;
    object.size = 0;  // it has no first byte
  }
  return object;
}

std::optional<size_t> Service::root_length(const std::string& uri) const {
  const Address address = parse_address(uri);
  return address.scheme.size() + address.bucket.size();
}

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool is_switched_on(const char* name) {
  const std::string value = to_lower(trim(first_variable({name})));
  return value == "true" || value == "1" || value == "yes" || value == "on";
}

http::Request range_request(std::string url, uint64_t offset, uint64_t length, const std::string& etag) {
  http::Request request{.url = std::move(url),
                        .headers = {{"range", strf("bytes={}-{}", offset, offset + length - 1)}}};
  if (!etag.empty()) request.headers.emplace_back("if-match", strf("\"{}\"", bare_etag(etag)));
  return request;
}

std::string document_of(http::Reply& reply) {
  constexpr uint64_t kMaxBytes = 16 * kMiB;  // a page of 1,000 long names takes 2
  std::string text = reply.text(kMaxBytes);
  if (text.size() == kMaxBytes) throw Refused(Refused::kOther, "one page of the server's reply has 16 MiB or more");
  return text;
}

void refuse_document(std::string_view expected) {
  throw Refused(Refused::kOther, strf("the server's reply is not {}. Check the endpoint", expected));
}

ContentRange ContentRange::of(const http::Reply& reply) {
  if (reply.status() != 206) return {0, parse_number<uint64_t>(reply.header("content-length"))};
  const std::string_view range = reply.header("content-range");  // "bytes 10-19/100"
  const size_t dash = range.find('-');
  const auto offset = range.starts_with("bytes ") ? parse_number<uint64_t>(range.substr(6, dash - 6)) : std::nullopt;
  if (!offset)
    throw Refused(Refused::kOther, strf("the server's Content-Range is {}, which is no range", quote(range)));
  return {*offset, parse_number<uint64_t>(range.substr(range.rfind('/') + 1))};
}

}  // namespace feedline::io::remote

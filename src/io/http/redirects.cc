#include "io/http/redirects.h"

#include "base/format.h"
#include "io/http/url.h"
#include "io/uri.h"

namespace feedline::io::http {
namespace {

constexpr int kMaxRedirects = 10;

bool is_redirect(const Reply& reply) { return reply.status() / 100 == 3 && !reply.header("location").empty(); }

/// What servers answer to a signed URL that has expired.
bool may_have_expired(const Reply& reply) {
  const int status = reply.status();
  return status == 400 || status == 401 || status == 403 || status == 404 || status == 410;
}

/// The Hub may sign a URL for the one range that its resolve was asked for. Without a range, it serves any.
bool is_resolve(std::string_view url) { return url.substr(0, url.find('?')).find("/resolve/") != std::string::npos; }

void erase_header(Request& request, std::string_view name) {
  std::erase_if(request.headers, [name](const auto& header) { return header.first == name; });
}

}  // namespace

Reply Redirects::send(Request request, bool may_sign, Session& session) {
  if (may_sign && is_resolve(request.url) && !header_in(request.headers, "range").empty()) {
    Request whole = request;
    erase_header(whole, "range");
    // A mirror has no redirect, and starts on the whole file.
    if (Reply reply = client_.send(std::move(whole), session); !reply.ok()) return reply;
  }
  return client_.send(std::move(request), session);
}

Reply Redirects::follow_from(std::string& url, bool known, const Request& request, Session& session,
                             const std::function<void()>& leaving) {
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    Request next = request;
    next.url = url;
    if (origin_of(url) != origin_of(request.url)) {
      erase_header(next, "authorization");
      if (leaving) leaving();
    }
    Reply reply = send(std::move(next), /*may_sign=*/!known || hop != 0, session);
    if (!is_redirect(reply)) return reply;
    const std::string location = resolve_location(url, reply.header("location"));
    const std::string origin = origin_of(location);
    if (!origin.starts_with("https:") && !(origin.starts_with("http:") && origin_of(url).starts_with("http:"))) {
      throw Refused(Refused::kOther, strf("the server redirects to {}, which is not secure", redact(origin)));
    }
    reply.finish();
    url = location;
  }
  throw Refused(Refused::kOther, strf("the server redirects more than {} times", kMaxRedirects));
}

Reply Redirects::follow(const Request& request, Session& session) {
  std::string url = request.url;
  return follow_from(url, /*known=*/false, request, session);
}

Reply Redirects::follow_once(const Request& request, Session& session) {
  const auto target = targets_.get(request.url, 1, [] { return std::make_shared<Target>(); });
  for (std::string refusing;;) {
    std::unique_lock lock(target->mutex);
    if (target->url == refusing) target->url.clear();
    const bool known = !target->url.empty();
    std::string url = known ? target->url : request.url;
    const std::string start = url;
    if (known) lock.unlock();
    // The other threads can go on as soon as the signed URL is known, and a fault there doesn't lose it.
    const auto publish = [&] {
      if (!lock.owns_lock()) return;
      target->url = url;
      lock.unlock();
    };
    Reply reply = follow_from(url, known, request, session, publish);
    if (reply.ok()) publish();
    if (!known || start == request.url || !refusing.empty() || !may_have_expired(reply)) return reply;
    reply.finish();
    refusing = start;
  }
}

}  // namespace feedline::io::http

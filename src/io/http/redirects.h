#pragma once

#include "base/lru_cache.h"
#include "io/http/client.h"

namespace feedline::io::http {

/// Sends GET requests that may be redirected. An Authorization header goes only to the origin of the first URL.
/// Thread-safe.
class Redirects {
 public:
  explicit Redirects(Client& client) : client_(client) {}

  /// Follows the redirects, and returns the last reply, whatever its status.
  Reply follow(const Request& request, Session& session);

  /// As follow(), but goes straight to where the URL led last time, until that place refuses. So a file on the Hub is
  /// resolved once, however many threads read it, and again only when its signed URL has expired.
  Reply follow_once(const Request& request, Session& session);

 private:
  /// A signed URL takes about 1.5 KB.
  static constexpr uint64_t kMaxTargets = 4096;

  struct Target {
    std::mutex mutex;  ///< held while the target is being found
    std::string url;
  };

  /// Starts at `url`, and leaves in it the last place that it tried. It calls `leaving` with the first place that lies
  /// outside the request's origin, before it goes there. A `known` URL has served the file before.
  Reply follow_from(std::string& url, bool known, const Request& request, Session& session,
                    const std::function<void()>& leaving = {});

  /// One hop. If it `may_sign` a URL, that is asked for so that it serves every range.
  Reply send(Request request, bool may_sign, Session& session);

  Client& client_;
  LruCache<std::string, Target> targets_{kMaxTargets};
};

}  // namespace feedline::io::http

#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "base/clock.h"
#include "io/http/client.h"
#include "io/http/complaint.h"

struct FlrsSigner;

namespace feedline::io::http {

/// One store's credentials. Where none are found, requests go unsigned, so that public data needs no setting.
/// Thread-safe.
class Credentials {
 public:
  struct Source {
    /// Makes a signer that has looked nothing up yet. Without this, all requests go unsigned.
    std::function<FlrsSigner*()> make;
    /// A sentence without its full stop, which tells a user who has no credentials how to give some.
    std::string how_to_give;
    /// Whether one Authorization header serves every request. It is then kept for a while, as it may be dear to get.
    bool is_bearer = false;
  };

  Credentials(Client& client, Source source);

  /// Signs and sends, and returns a success or what the server has against it. If the server turns the credentials
  /// down, looks them up afresh and tries once more, since they may have been renewed where they are kept.
  std::optional<Reply> try_send(const Request& request, std::string_view region, Session& session,
                                Complaint& complaint);

  /// As try_send(), but throws in place of a complaint.
  Reply send(const Request& request, Session& session);

  /// Throws what `complaint` amounts to, with the advice that fits these credentials.
  [[noreturn]] void raise(const Complaint& complaint);

 private:
  /// One look-up of the credentials, and what it gave.
  struct Lookup {
    std::unique_ptr<FlrsSigner, void (*)(FlrsSigner*)> signer{nullptr, flrs_signer_free};
    std::mutex mutex;  ///< held for the first signature, so that only one thread searches, and to renew `bearer`
    std::optional<bool> found;
    std::string bearer;
    Clock::time_point bearer_time;
  };

  /// The newest look-up, or a new one if that is `stale`.
  std::shared_ptr<Lookup> lookup(const Lookup* stale = nullptr);
  Request signed_by(Lookup& lookup, Request request, std::string_view region, Session& session);

  Client& client_;
  const Source source_;
  std::atomic<bool> ever_found_ = false;
  std::mutex mutex_;
  std::shared_ptr<Lookup> lookup_;
};

}  // namespace feedline::io::http

#include "codec/stream_codec.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>

#include "base/format.h"

namespace feedline {
namespace {

[[noreturn]] void refuse(const char* reason) {
  fail<DataError>("the compressed data is damaged ({}).", reason == nullptr ? "no reason given" : reason);
}

}  // namespace

struct StreamCodec::State {
  ZSTD_DCtx* zstd = nullptr;  ///< none for gzip
  z_stream gzip{};
};

StreamCodec::StreamCodec(Codec codec) : state_(std::make_unique<State>()) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  if (codec == Codec::kZstd) state_->zstd = ZSTD_createDCtx();
  if (codec == Codec::kZstd ? state_->zstd == nullptr : inflateInit2(&state_->gzip, kGzipWindowBits) != Z_OK)
    throw std::bad_alloc();
}

StreamCodec::~StreamCodec() {
  if (state_->zstd == nullptr) inflateEnd(&state_->gzip);
  ZSTD_freeDCtx(state_->zstd);
}

size_t StreamCodec::decompress(std::span<const std::byte>& in, std::span<std::byte> out) {
  if (complete_ && in.empty()) return 0;
  if (state_->zstd != nullptr) {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t left = ZSTD_decompressStream(state_->zstd, &to, &from);
    if (ZSTD_getErrorCode(left) == ZSTD_error_frameParameter_windowTooLarge) {
      throw DataError(
          "it needs a zstd window over the limit of 128 MiB. Compress it again: zstd -dc --long=31 OLD | zstd -o NEW.");
    }
    if (ZSTD_isError(left) != 0) refuse(ZSTD_getErrorName(left));
    complete_ = left == 0;
    in = in.subspan(from.pos);
    return to.pos;
  }
  z_stream& stream = state_->gzip;
  if (complete_) inflateReset(&stream);
  stream.next_in = reinterpret_cast<const Bytef*>(in.data());
  stream.avail_in = static_cast<uInt>(std::min<size_t>(in.size(), UINT32_MAX));
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(std::min<size_t>(out.size(), UINT32_MAX));
  const int status = inflate(&stream, Z_SYNC_FLUSH);
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) refuse(stream.msg);
  complete_ = status == Z_STREAM_END;
  in = in.subspan(stream.next_in - reinterpret_cast<const Bytef*>(in.data()));
  return stream.next_out - reinterpret_cast<Bytef*>(out.data());
}

}  // namespace feedline

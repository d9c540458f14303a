/* The C API. Batches are handed over through the Arrow C data interface, so any Arrow library can take them.
 *
 * No function throws. One that fails returns a negative status and leaves its reason in feedline_last_error(), and
 * the position is still that of the last batch delivered. Any thread may call any function, except that nothing may
 * run beside or after feedline_close() on the same loader. */

#ifndef FEEDLINE_FEEDLINE_H
#define FEEDLINE_FEEDLINE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The ABI of https://arrow.apache.org/docs/format/CDataInterface.html, under the guard that all its users share. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  struct ArrowSchema** children;
  struct ArrowSchema* dictionary;
  void (*release)(struct ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  struct ArrowArray** children;
  struct ArrowArray* dictionary;
  void (*release)(struct ArrowArray*);
  void* private_data;
};

#endif

#define FEEDLINE_API __attribute__((visibility("default")))

typedef struct FeedlineLoader FeedlineLoader;

typedef enum FeedlineStatus {
  FEEDLINE_OK = 0,
  FEEDLINE_END = 1,            /* from feedline_next(): the pass has ended */
  FEEDLINE_ERROR = -1,         /* none of those below */
  FEEDLINE_CONFIG_ERROR = -2,  /* a config, checkpoint or argument is wrong */
  FEEDLINE_DATA_ERROR = -3,    /* a file's content is damaged, or doesn't match the fields */
  FEEDLINE_MEMORY_ERROR = -4,  /* the work doesn't fit in the memory limit, the bound or the machine */
  FEEDLINE_STORAGE_ERROR = -5, /* a file or object can't be listed or read */
  FEEDLINE_BUG = -6            /* a fault in feedline itself */
} FeedlineStatus;

/* Reads the footers and makes the plan. `config` is JSON text, whose relative paths start from the working folder.
 * `checkpoint` is the text of an earlier feedline_checkpoint(), or NULL. On failure *loader is NULL. */
FEEDLINE_API FeedlineStatus feedline_open(const char* config, const char* checkpoint, FeedlineLoader** loader);

/* The same from a config file, whose relative paths start from its folder. */
FEEDLINE_API FeedlineStatus feedline_open_file(const char* path, const char* checkpoint, FeedlineLoader** loader);

/* Waits for the next batch: a struct array with one child for each output. `schema` may be NULL; it changes only
 * between stages. After FEEDLINE_OK the caller owns both and must call their `release`, before or after
 * feedline_close(). After any other status their `release` is NULL. */
FEEDLINE_API FeedlineStatus feedline_next(FeedlineLoader* loader, struct ArrowArray* batch, struct ArrowSchema* schema);

/* After a pass's last batch or FEEDLINE_END, starts the next pass, on the following epochs. Otherwise does nothing. */
FEEDLINE_API FeedlineStatus feedline_next_pass(FeedlineLoader* loader);

/* Ends the current stage after the last batch delivered. Every rank must call it at the same step. */
FEEDLINE_API FeedlineStatus feedline_advance(FeedlineLoader* loader);

/* The position after the last batch delivered, as JSON that is the same on every rank. Pass *json to feedline_free().
 * On failure it is NULL. */
FEEDLINE_API FeedlineStatus feedline_checkpoint(FeedlineLoader* loader, char** json);

/* Moves to a checkpoint, which may come from any rank of any world size that divides the global batch. */
FEEDLINE_API FeedlineStatus feedline_resume(FeedlineLoader* loader, const char* checkpoint);

/* The most that the loader and the caller's two newest batches add to the process's anonymous memory. */
FEEDLINE_API FeedlineStatus feedline_memory_bound(FeedlineLoader* loader, uint64_t* bytes);

/* JSON, owned as a checkpoint's is: the bound item by item, the outputs and any warnings; the counters and times; and
 * the source, shard and row of each row of a step. */
FEEDLINE_API FeedlineStatus feedline_plan(FeedlineLoader* loader, char** json);
FEEDLINE_API FeedlineStatus feedline_stats(FeedlineLoader* loader, char** json);
FEEDLINE_API FeedlineStatus feedline_explain(FeedlineLoader* loader, uint64_t step, char** json);

/* Frees text from this library. NULL is allowed. */
FEEDLINE_API void feedline_free(char* json);

/* Why this thread's last failed call failed, or "". It is valid until the thread's next failure. */
FEEDLINE_API const char* feedline_last_error(void);

/* Stops the threads and frees the loader. Batches stay valid. NULL is allowed. */
FEEDLINE_API void feedline_close(FeedlineLoader* loader);

/* The library's release, such as "0.2.0". */
FEEDLINE_API const char* feedline_version(void);

#ifdef __cplusplus
}
#endif

#endif

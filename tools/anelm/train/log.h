/* log.jsonl: one object for each step. */
#ifndef TOOLS_ANELM_TRAIN_LOG_H
#define TOOLS_ANELM_TRAIN_LOG_H

#include "ir/format/json.h"

/* A zeroed log is safe to close. */
struct train_log {
    const char *path; /* Borrowed. */
    int fd;
};

/* Opens the file for appending, and cuts off whatever follows the line of `last_step`: a killed run
 * has logged steps that its checkpoint lacks. `out_found` is the last step that the file has now.
 */
bool log_open(struct train_log *out, const char *path, int64_t last_step, int64_t *out_found,
              struct ir_error *err);
void log_close(struct train_log *log);

bool log_append(struct train_log *log, const json_t *record, struct ir_error *err);

/* `end` is the offset after the record's line. */
typedef void log_visitor(void *user, const json_t *record, size_t end);

/* Visits each whole line that is a step's record. */
bool log_read(const char *path, log_visitor *visit, void *user, struct ir_error *err);

/* JSON has no infinity or NaN, so those are null; and what is no number reads as NaN. */
json_t *log_from_real(double value);
double log_real(const json_t *record, const char *key);
int64_t log_step(const json_t *record);

#endif

/* For tests of the ane back end on the stand-in. */
#ifndef TESTSUITE_SUPPORT_ANE_RIG_H
#define TESTSUITE_SUPPORT_ANE_RIG_H

#include "testsuite/standin/standin.h"
#include "testsuite/support/check.h"

#include <sys/types.h>

/* Skips the test unless it has the stand-in, and points TMPDIR and XDG_CACHE_HOME at new folders.
 */
void rig_begin(void);
int rig_end(void); /* The test's exit status. */
void rig_empty_cache(void);

/* A new empty folder, in memory where the system has such a place. The caller removes it. */
const char *rig_make_folder(void);

/* Checks that no object is alive, no program is loaded, and TMPDIR is empty. */
bool rig_is_clean(void);

/* Budgets and verdicts last as long as a process, so each scenario has its own. It must leave no
 * object alive, and once all have been joined, no file. */
typedef void rig_scenario(const char *route);
pid_t rig_start(rig_scenario *scenario, const char *route, const char *settings);
void rig_join(pid_t pid);
void rig_run(rig_scenario *scenario, const char *route, const char *settings);

/* The latest error, and every warning so far. */
extern struct anert_error rig_error;
extern char rig_warnings[8192];

enum anert_status rig_try_open(const char *route, bool reuse, struct anert_device **out_device);
struct anert_device *rig_open(const char *route, bool reuse);

/* A model with what is awkward for a driver: a batch, rows that need padding, ports of unequal size
 * and out of sorted order, and an input that it does not read. Its weights are set by `gain`. */
enum anert_status sample_load(struct anert_device *device, float gain,
                              struct anert_model **out_model);
enum anert_status sample_swap(struct anert_model *model, float gain, enum anert_swap *out_way);

/* Runs it on new inputs, and if that succeeds checks every output. */
enum anert_status sample_run(struct anert_model *model, float gain);

#endif

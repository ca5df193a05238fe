/* Questions about this machine's Neural Engine, as `anert doctor` asks them. Running a model needs
 * none of this. It follows Apple's private frameworks, so it is neither installed nor exported. */
#ifndef ANERT_ANE_H
#define ANERT_ANE_H

#include "runtime/anert.h"

#include <string.h>

struct anert_machine {
    char chip[128];  /* "Apple M3 Pro" */
    char system[64]; /* "macOS 15.6.1" */
    char build[96];  /* "24G90" */
    int macos_major; /* 0 on any other system. */
    bool apple_silicon;
    bool translated; /* The process runs under Rosetta. */
    bool virtual_machine;
    bool standin; /* A test build is imitating all of the above, and there is no engine. */
};

/* Loads no framework. */
void anert_machine_describe(struct anert_machine *out_machine);

/* The routes to the engine, in the order in which they are tried. NULL after the last. */
const char *anert_route_name(size_t index);

/* What to write beside a time or a result: the back end, or "coreml", which may be the CPU. */
static inline const char *anert_device_label(const struct anert_device_info *info)
{
    return info->route && strcmp(info->route, "coreml") == 0 ? "coreml" : info->backend;
}

/* What a route looked for and did not find, separated by commas. It can do without `optional`. */
struct anert_missing {
    char required[2048], optional[2048];
};

enum anert_status anert_route_missing(const char *route, struct anert_missing *out_missing,
                                      struct anert_error *err);

/* The rules that have a probe. NULL after the last. */
const char *anert_probe_name(size_t index);

enum anert_verdict { ANERT_RULE_HOLDS, ANERT_RULE_ABSENT, ANERT_RULE_UNCLEAR };

struct anert_finding {
    enum anert_verdict verdict;
    char detail[2048]; /* What was seen. */
};

/* Runs a small program that breaks the rule. Apple's frameworks may crash or hang on it, so call
 * this in a process of its own. */
enum anert_status anert_probe(const char *route, const char *rule,
                              struct anert_finding *out_finding, struct anert_error *err);

/* A compile that fails restarts a service that all processes share. Later compiles in this process
 * wait for it anyway; call this before handing over to another. */
void anert_await_compiler(void);

#endif

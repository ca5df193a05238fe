/* The real machine. */
#include "runtime/ane/system.h"

#include "ir/support/clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __APPLE__
#include <sys/sysctl.h>

/* Leaves `text` alone where the system has no such value. */
static void read_text(const char *name, char *text, size_t capacity)
{
    size_t size_bytes = capacity - 1;
    sysctlbyname(name, text, &size_bytes, NULL, 0);
}

static bool read_flag(const char *name)
{
    int value = 0;
    size_t size_bytes = sizeof value;
    return sysctlbyname(name, &value, &size_bytes, NULL, 0) == 0 && value != 0;
}

static void describe(struct anert_machine *out)
{
    *out = (struct anert_machine){.translated = read_flag("sysctl.proc_translated"),
                                  .virtual_machine = read_flag("kern.hv_vmm_present")};
    out->apple_silicon = out->translated || read_flag("hw.optional.arm64");
    char version[32] = "10";
    read_text("kern.osproductversion", version, sizeof version);
    read_text("kern.osversion", out->build, sizeof out->build);
    read_text("machdep.cpu.brand_string", out->chip, sizeof out->chip);
    snprintf(out->system, sizeof out->system, "macOS %s", version);
    out->macos_major = (int)strtol(version, NULL, 10);
}
#else
#include <sys/utsname.h>

static void describe(struct anert_machine *out)
{
    *out = (struct anert_machine){0};
    struct utsname names;
    if (uname(&names) != 0)
        return;
    snprintf(out->chip, sizeof out->chip, "%.63s", names.machine);
    snprintf(out->system, sizeof out->system, "%.63s", names.sysname);
    snprintf(out->build, sizeof out->build, "%.63s", names.release);
}
#endif

static void *open_library(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void sleep_for(double seconds)
{
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

const struct ane_system ane_native_system = {.describe = describe,
                                             .open_library = open_library,
                                             .find_symbol = dlsym,
                                             .seconds = ir_seconds,
                                             .sleep = sleep_for};

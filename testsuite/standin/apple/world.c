/* The machine that the stand-in plays: its settings, libraries and clock. */
#include "testsuite/standin/apple/world.h"

#include "ir/support/file.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct standin_counts counts;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *own_library;

static struct {
    char text[2048];
    struct {
        const char *key, *value;
    } pairs[32];
    size_t count;
    long failing_call, busy_loads;
} settings;

int world_enter(void)
{
    return pthread_mutex_lock(&mutex);
}

void world_leave(const int *entered)
{
    (void)entered;
    pthread_mutex_unlock(&mutex);
}

void violation(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("stand-in: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

void *allocate(size_t size_bytes)
{
    void *memory = calloc(1, size_bytes ? size_bytes : 1);
    insist(memory, "out of memory");
    return memory;
}

const char *setting(const char *key)
{
    for (size_t i = 0; i < settings.count; i++) {
        if (strcmp(settings.pairs[i].key, key) == 0)
            return settings.pairs[i].value;
    }
    return NULL;
}

bool setting_is(const char *key, const char *value)
{
    for (size_t i = 0; i < settings.count; i++) {
        if (strcmp(settings.pairs[i].key, key) == 0 && strcmp(settings.pairs[i].value, value) == 0)
            return true;
    }
    return false;
}

long number_setting(const char *key, long otherwise)
{
    return setting(key) ? strtol(setting(key), NULL, 10) : otherwise;
}

static void configure(const char *text)
{
    static const char known[] =
        " chip macos machine missing allow strides report order unread keys "
        "placed reload cache wrong busy fail refuse crash hang pace exit compiles right runs "
        "stdout plan "
        "backings spare ";
    ENTER();
    snprintf(settings.text, sizeof settings.text, "%s", text);
    settings.count = 0;
    char *rest = settings.text;
    for (char *value; (value = strsep(&rest, ","));) {
        if (!*value)
            continue;
        const char *key = strsep(&value, "=");
        char word[64];
        snprintf(word, sizeof word, " %s ", key);
        insist(value && strstr(known, word), "there is no setting '%s'", key);
        insist(settings.count < IR_COUNT_OF(settings.pairs), "too many settings");
        settings.pairs[settings.count].key = key;
        settings.pairs[settings.count++].value = value;
    }
    settings.failing_call = number_setting("fail", 0);
    settings.busy_loads = number_setting("busy", 0);
    counts.calls = 0;
    counts.failed = NULL;
}

static bool is_struck(const char *name)
{
    if (++counts.calls != settings.failing_call)
        return false;
    counts.failed = name;
    return true;
}

bool call_fails(const char *name)
{
    return is_struck(name) || setting_is("refuse", name);
}

bool lookup_fails(const char *name)
{
    return is_struck(name) || setting_is("missing", name);
}

bool engine_is_busy(void)
{
    return settings.busy_loads > 0 && settings.busy_loads--;
}

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static void describe(struct anert_machine *out)
{
    ENTER();
    *out = (struct anert_machine){.build = "stand-in",
                                  .macos_major = (int)number_setting("macos", 15),
                                  .apple_silicon = !setting_is("machine", "intel"),
                                  .translated = setting_is("machine", "rosetta"),
                                  .virtual_machine = setting_is("machine", "virtual"),
                                  .standin = true};
    snprintf(out->chip, sizeof out->chip, "%s", setting("chip") ? setting("chip") : "Apple M4");
    snprintf(out->system, sizeof out->system, "macOS %d.0", out->macos_major);
}

/* All of them are this one file, but each shows only the symbols that are its own. */
static struct library {
    const char *path;
    const char *prefixes[3];
    bool open;
} libraries[] = {
    {.path = "/usr/lib/libobjc.A.dylib", {"objc_", "sel_", "class_"}},
    {.path = "/System/Library/Frameworks/Foundation.framework/Foundation", {"NS"}},
    {.path = "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation", {"CF"}},
    {.path = "/System/Library/Frameworks/IOSurface.framework/IOSurface",
     {"IOSurface", "kIOSurface"}},
    {.path = "/usr/lib/libSystem.B.dylib", {"_NSConcrete"}},
    {.path = "/System/Library/Frameworks/CoreML.framework/CoreML"},
    {.path = "/System/Library/PrivateFrameworks/AppleNeuralEngine.framework/AppleNeuralEngine"},
    {.path = "/System/Library/PrivateFrameworks/Espresso.framework/Espresso", {"e5rt_"}},
};

static void *open_library(const char *path)
{
    ENTER();
    if (lookup_fails(ir_path_name(path)))
        return NULL;
    for (size_t i = 0; i < IR_COUNT_OF(libraries); i++) {
        if (strcmp(libraries[i].path, path) == 0) {
            libraries[i].open = true;
            return &libraries[i];
        }
    }
    violation("macOS has no library %s", path);
}

bool framework_is_open(const char *name)
{
    for (size_t i = 0; i < IR_COUNT_OF(libraries); i++) {
        if (strcmp(ir_path_name(libraries[i].path), name) == 0)
            return libraries[i].open;
    }
    return false;
}

static void *find_symbol(void *handle, const char *name)
{
    ENTER();
    const struct library *library = handle;
    if (lookup_fails(name))
        return NULL;
    for (size_t i = 0; i < IR_COUNT_OF(library->prefixes) && library->prefixes[i]; i++) {
        if (strncmp(name, library->prefixes[i], strlen(library->prefixes[i])) == 0)
            return dlsym(own_library, name);
    }
    violation("%s is not in %s", name, library->path);
}

double world_seconds(void)
{
    return ane_native_system.seconds() + counts.slept_seconds;
}

static double seconds_now(void)
{
    ENTER();
    return world_seconds();
}

static void skip_ahead(double seconds)
{
    ENTER();
    counts.slept_seconds += seconds;
}

static struct standin_counts read_counts(void)
{
    ENTER();
    return counts;
}

static void audit(void)
{
    if (setting_is("exit", "audited"))
        insist(!counts.objects && !counts.pools, "%ld objects and %ld pools outlive the program",
               counts.objects, counts.pools);
}

EXPORT const struct standin *standin_attach(void *library)
{
    static const struct standin face = {
        {describe, open_library, find_symbol, seconds_now, skip_ahead}, configure, read_counts};
    own_library = library;
    const char *text = getenv("ANEC_STANDIN");
    configure(text ? text : "");
    atexit(audit);
    return &face;
}

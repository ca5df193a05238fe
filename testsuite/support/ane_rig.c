#include "testsuite/support/ane_rig.h"

#include "ir/support/file.h"
#include "runtime/ane/known_answer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct anert_error rig_error;
char rig_warnings[8192];

static const char *folder, *cache;

/* These tests make and remove thousands of folders, and on a disk mostly wait for it. */
const char *rig_make_folder(void)
{
    static struct ir_arena names;
    char path[32];
    snprintf(path, sizeof path, "%s/anert-test-XXXXXX",
             access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    REQUIRE(mkdtemp(path));
    const char *made = ir_arena_strdup(&names, path);
    REQUIRE(made);
    return made;
}

void rig_begin(void)
{
    if (!standin())
        check_skip("this test is for the stand-in, and the real frameworks are in use");
    folder = rig_make_folder();
    cache = rig_make_folder();
    REQUIRE(setenv("TMPDIR", folder, 1) == 0 && setenv("XDG_CACHE_HOME", cache, 1) == 0);
}

void rig_empty_cache(void)
{
    ir_remove_tree(cache);
}

int rig_end(void)
{
    rig_empty_cache();
    CHECK(rmdir(folder) == 0);
    return check_status();
}

static bool holds_nothing(void)
{
    struct standin_counts counts = standin()->counts();
    return CHECK_INT(counts.objects, 0) && CHECK_INT(counts.loaded, 0);
}

bool rig_is_clean(void)
{
    struct ir_arena arena = {0};
    struct ir_error err;
    const char **names;
    REQUIRE(ir_list_folder(&arena, folder, &names, &err));
    bool empty = CHECK_STRING(names[0] ? names[0] : "", "");
    ir_arena_fini(&arena);
    return holds_nothing() && empty;
}

pid_t rig_start(rig_scenario *scenario, const char *route, const char *settings)
{
    fflush(NULL);
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid)
        return pid;
    standin()->configure(settings);
    scenario(route);
    holds_nothing();
    if (check_status())
        fprintf(stderr, "that was on route %s with '%s'; the last error: %s\n",
                route ? route : "auto", settings, rig_error.message);
    exit(check_status());
}

void rig_join(pid_t pid)
{
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
}

void rig_run(rig_scenario *scenario, const char *route, const char *settings)
{
    rig_join(rig_start(scenario, route, settings));
    REQUIRE(rig_is_clean());
}

static void keep_warning(void *user, const char *message)
{
    (void)user;
    size_t length = strlen(rig_warnings);
    snprintf(rig_warnings + length, sizeof rig_warnings - length, "%s\n", message);
}

enum anert_status rig_try_open(const char *route, bool reuse, struct anert_device **out_device)
{
    struct anert_device_options options = {
        .backend = "ane", .route = route, .no_reuse = !reuse, .warn = keep_warning};
    return anert_device_open(&options, out_device, &rig_error);
}

struct anert_device *rig_open(const char *route, bool reuse)
{
    struct anert_device *device;
    if (rig_try_open(route, reuse, &device) != ANERT_OK)
        fprintf(stderr, "%s\n", rig_error.message);
    REQUIRE(device);
    return device;
}

enum { CHANNELS = ANE_TEST_CHANNELS, WIDTH = 5, PLANE = 2 * WIDTH, COUNT = 2 * CHANNELS * PLANE };

#define BLOCK "tensor<fp16, [2, 32, 2, 5]>"
#define ROW "tensor<fp16, [1, 1, 1, 5]>"

/* clang-format off */
static const char sample[] =
    "program(1.3)[buildInfo = dict<string, string>({{\"coremlc-version\", \"3505.4.1\"}})] {"
    "func main<ios18>(" BLOCK " z, " ROW " idle, " ROW " a) {"
    ANE_TEST_WEIGHTS
    ANE_TEST_OP(BLOCK, "y", "conv(" ANE_TEST_CONV ", x = z)")
    ANE_TEST_OP(BLOCK, "d", "sub(x = z, y = a)")
    "} -> (y, d); }";
/* clang-format on */

struct diagonal {
    float values[CHANNELS][CHANNELS];
    struct anert_weight weight;
};

static struct anert_weights diagonal_of(struct diagonal *out, float gain)
{
    *out =
        (struct diagonal){.weight = {"w", {ANERT_F32, 4, {CHANNELS, CHANNELS, 1, 1}}, out->values}};
    for (int i = 0; i < CHANNELS; i++)
        out->values[i][i] = gain;
    return (struct anert_weights){.tensors = &out->weight, .count = 1};
}

enum anert_status sample_load(struct anert_device *device, float gain,
                              struct anert_model **out_model)
{
    struct diagonal diagonal;
    struct anert_model_options options = {.weights = diagonal_of(&diagonal, gain)};
    return anert_model_load_text(device, "sample.mil", sample, sizeof sample - 1, &options,
                                 out_model, &rig_error);
}

enum anert_status sample_swap(struct anert_model *model, float gain, enum anert_swap *out_way)
{
    struct diagonal diagonal;
    struct anert_weights weights = diagonal_of(&diagonal, gain);
    return anert_model_set_weights(model, &weights, ANERT_SWAP_RELOAD, out_way, &rig_error);
}

enum anert_status sample_run(struct anert_model *model, float gain)
{
    static int run_count;
    float z[COUNT], a[WIDTH] = {1, 2, 3, 4, 5}, y[COUNT], d[COUNT];
    run_count++;
    for (int i = 0; i < COUNT; i++)
        z[i] = (float)((i + run_count) % 13 - 6);
    struct anert_error *err = &rig_error;
    enum anert_status status;
    if ((status = anert_model_write(model, "z", ANERT_F32, z, sizeof z, err)) ||
        (status = anert_model_write(model, "a", ANERT_F32, a, sizeof a, err)) ||
        (status = anert_model_run(model, err)) ||
        (status = anert_model_read(model, "y", ANERT_F32, y, sizeof y, err)) ||
        (status = anert_model_read(model, "d", ANERT_F32, d, sizeof d, err)))
        return status;
    for (int i = 0; i < COUNT; i++) {
        if (!CHECK_NEAR(y[i], gain * z[i], 0) || !CHECK_NEAR(d[i], z[i] - a[i % WIDTH], 0))
            break;
    }
    return ANERT_OK;
}

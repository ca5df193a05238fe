#include "runtime/cpu/cblas.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#define USUAL_LIBRARY "/System/Library/Frameworks/Accelerate.framework/Accelerate"
#else
#define USUAL_LIBRARY "libopenblas.so.0"
#endif

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

bool cpu_cblas_init(struct cpu_cblas *cblas, enum anert_cblas use, struct ir_error *err)
{
    /* Whoever names a set of kernels wants them run. */
    const char *wish = setting("ANERT_CBLAS", setting("ANERT_CPU_KERNELS", NULL) ? "off" : "auto");
    bool on = strcmp(wish, "on") == 0, off = strcmp(wish, "off") == 0;
    if (!on && !off && strcmp(wish, "auto") != 0)
        return ir_fail(err, "ANERT_CBLAS is '%s'; choose auto, on or off", wish);
    if (use == ANERT_CBLAS_AUTO && (on || off))
        use = on ? ANERT_CBLAS_ON : ANERT_CBLAS_OFF;
    *cblas = (struct cpu_cblas){.use = use};
    return use != ANERT_CBLAS_ON || cpu_cblas_load(cblas, err) ||
           ir_fail_in(err, "cblas is on, but the library cannot be loaded");
}

bool cpu_cblas_load(struct cpu_cblas *cblas, struct ir_error *err)
{
    cblas->library = dlopen(setting("ANERT_CBLAS_LIBRARY", USUAL_LIBRARY), RTLD_NOW | RTLD_LOCAL);
    if (cblas->library)
        *(void **)&cblas->sgemm = dlsym(cblas->library, "cblas_sgemm");
    if (!cblas->sgemm) {
        ir_error_set(err, "%s", dlerror());
        cpu_cblas_fini(cblas);
        return false;
    }
    *(void **)&cblas->get_threads = dlsym(cblas->library, "openblas_get_num_threads");
    *(void **)&cblas->set_threads = dlsym(cblas->library, "openblas_set_num_threads");
    return true;
}

void cpu_cblas_fini(struct cpu_cblas *cblas)
{
    if (cblas->library)
        dlclose(cblas->library);
    *cblas = (struct cpu_cblas){.use = ANERT_CBLAS_OFF};
}

/* swap-often FOLDER inputs|reload|recompile BACKEND [ROUTE]: swaps in 1,000 different weights and
 * checks each result, or goes as far as the compile budget allows. Prints what it took. */
#include "testsuite/support/ane_rig.h"
#include "testsuite/support/fixture.h"
#include "testsuite/support/heap.h"

#include <stdio.h>
#include <string.h>

enum { SWAPS = 1000, SETTLED = 20, SIZE = 32 };

static const char *const way_names[] = {"auto", "inputs", "reload", "recompile"};

static enum anert_swap way_called(const char *name)
{
    int way = ANERT_SWAP_RECOMPILE;
    while (way > ANERT_SWAP_AUTO && strcmp(name, way_names[way]) != 0)
        way--;
    return (enum anert_swap)way;
}

static void check_factor(struct fixture *f, struct anert_model *model, int factor)
{
    fixture_run(f, model);
    REQUIRE(CHECK_OUTPUT(f, model, "y", factor, -2.F * factor));
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4 || argc == 5);
    rig_begin();
    enum anert_swap way = way_called(argv[2]), taken = ANERT_SWAP_AUTO;
    struct fixture f;
    fixture_open(&f, argv[1], (struct anert_device_options){.backend = argv[3], .route = argv[4]});
    fixture_compile(&f,
                    "graph main(x: f16[1, 32, 1, 32]) {\n"
                    "  return y = conv(x, weight(\"w\", f16[32, 32], init=zeros))\n"
                    "}",
                    way == ANERT_SWAP_INPUTS ? "w" : NULL);
    struct anert_model *model = fixture_load(&f, f.path);
    fixture_write(&f, model, "x", FLOATS(1, -2));
    uint64_t compiles = fixture_info(&f).compiles;

    int done = 0;
    long settled_bytes = 0, growth_bytes = 0;
    while (done < SWAPS) {
        enum anert_status status = fixture_swap(&f, model, "w", SIZE, done + 1.F, way, &taken);
        if (status == ANERT_COMPILE_BUDGET)
            break;
        MUST(&f, status);
        check_factor(&f, model, ++done);
        if (done <= SETTLED)
            settled_bytes = (long)HEAP_BYTES;
        growth_bytes = (long)HEAP_BYTES - settled_bytes;
    }
    check_factor(&f, model, done);
    printf("%d swaps by %s, %llu compiles, %s, heap %s (%+ld bytes)\n", done, way_names[taken],
           (unsigned long long)(fixture_info(&f).compiles - compiles),
           done < SWAPS ? "budget spent" : "finished",
           growth_bytes < 16L * (done - SETTLED) + 4096 ? "flat" : "grew", growth_bytes);
    anert_model_destroy(model);
    anert_device_close(f.device);
    return rig_end();
}

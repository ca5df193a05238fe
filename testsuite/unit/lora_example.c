/* Two adapters worked by hand, through the `lora` func of nn.gir with W = I. */
// RUN: rm -rf %t && mkdir %t
// RUN: anec %examples/lora.gir -D D=2 -D S=1 -D MAX_RANK=4 -o %t/model.mil
// RUN: %self %t %t/model.mil cpu
// RUN: %self %t %t/model.mil sim
#include "testsuite/support/fixture.h"
#include "tools/lm/lora/adapter.h"

/* Each row is one of A, and then a column of B. */
#define P FLOATS(1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
#define Q FLOATS(0, 1, 1, 0)
#define NONE FLOATS(0)

static void run_with(struct fixture *f, struct anert_model *model, const float *adapter,
                     size_t count, double scale)
{
    fixture_write(f, model, "adapter", adapter, count);
    fixture_write(f, model, "scale", FLOATS((float)scale));
    fixture_run(f, model);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    struct fixture f;
    fixture_open(&f, argv[1], (struct anert_device_options){.backend = argv[3]});
    struct anert_model *model = fixture_load(&f, argv[2]);
    MUST(&f, fixture_swap(&f, model, "w", 2, 1, ANERT_SWAP_AUTO, NULL));
    fixture_write(&f, model, "x", FLOATS(1, 2));
    uint64_t compiles = fixture_info(&f).compiles;

    run_with(&f, model, P, lora_scale(2, 1, false));
    CHECK_OUTPUT(&f, model, "y", 1, 4);
    run_with(&f, model, Q, lora_scale(2, 4, false));
    CHECK_OUTPUT(&f, model, "y", 5, 2);
    run_with(&f, model, Q, lora_scale(2, 4, true));
    CHECK_OUTPUT(&f, model, "y", 9, 2);
    run_with(&f, model, P, lora_scale(2, 1, false));
    CHECK_OUTPUT(&f, model, "y", 1, 4);
    run_with(&f, model, NONE, 1);
    CHECK_OUTPUT(&f, model, "y", 1, 2);
    CHECK_INT(fixture_info(&f).compiles, compiles);

    MUST(&f, fixture_swap(&f, model, "w", 2, 3, ANERT_SWAP_AUTO, NULL));
    run_with(&f, model, NONE, 1);
    CHECK_OUTPUT(&f, model, "y", 3, 6);
    run_with(&f, model, P, lora_scale(2, 1, false));
    CHECK_OUTPUT(&f, model, "y", 3, 8);

    anert_model_destroy(model);
    anert_device_close(f.device);
    return check_status();
}

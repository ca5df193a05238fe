/* Runs the model of first.gir, gives it new weights, and runs it again.
 *
 *   anec examples/first.gir -o out/model.mil
 *   cc examples/run_model.c $(pkg-config --cflags --libs anert) -o run_model
 *   ./run_model out/model.mil
 */
#include <anert.h>
#include <stdio.h>

enum { D = 64, S = 32 };

static float x[D * S], y[D * S], zeros[D * 4 * D];

static bool run(struct anert_model *model, const char *label, struct anert_error *err)
{
    if (anert_model_run(model, err) != ANERT_OK ||
        anert_model_read(model, "y", ANERT_F32, y, sizeof y, err) != ANERT_OK)
        return false;
    printf("%s: y[1] = %g\n", label, y[1]);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL.mil\n", argv[0]);
        return 2;
    }
    for (int i = 0; i < D * S; i++)
        x[i] = (float)(i % 7) / 4;
    struct anert_weight down = {"down", {ANERT_F32, 2, {D, 4L * D}}, zeros};
    struct anert_weights weights = {.tensors = &down, .count = 1};

    struct anert_error err;
    struct anert_device *device = NULL;
    struct anert_model *model = NULL;
    bool ok = anert_device_open(NULL, &device, &err) == ANERT_OK &&
              anert_model_load(device, argv[1], NULL, &model, &err) == ANERT_OK &&
              anert_model_write(model, "x", ANERT_F32, x, sizeof x, &err) == ANERT_OK &&
              run(model, "as compiled", &err) &&
              anert_model_set_weights(model, &weights, ANERT_SWAP_AUTO, NULL, &err) == ANERT_OK &&
              run(model, "with down = 0", &err);
    if (ok)
        printf("on %s\n", anert_device_get_info(device).backend);
    else
        fprintf(stderr, "%s\n", err.message);
    anert_model_destroy(model);
    anert_device_close(device);
    return ok ? 0 : 1;
}

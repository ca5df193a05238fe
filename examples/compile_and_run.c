/* Compiles a graph from a string with libanec, and runs it with libanert.
 *
 *   cc examples/compile_and_run.c $(pkg-config --cflags --libs anec anert) -o compile_and_run
 *   ./compile_and_run out/scale.mil
 */
#include <anec.h>
#include <anert.h>
#include <stdio.h>
#include <string.h>

static const char source[] = "param GAIN = 1\n"
                             "graph main(x: f16[4]) { return y = relu(x) * GAIN }\n";

static void show(void *user, const struct anec_diagnostic *diagnostic)
{
    fputs(diagnostic->text, user);
}

static bool compile(const char *mil_path)
{
    struct anec_compiler *compiler = anec_create(show, stderr);
    bool ok = compiler && anec_define(compiler, "GAIN", "10") &&
              anec_compile_text(compiler, "scale.gir", source, strlen(source), mil_path);
    anec_destroy(compiler);
    return ok;
}

static bool run(const char *mil_path)
{
    float x[4] = {-1, 0.5f, 2, 3}, y[4];
    struct anert_error err;
    struct anert_device *device = NULL;
    struct anert_model *model = NULL;
    bool ok = anert_device_open(NULL, &device, &err) == ANERT_OK &&
              anert_model_load(device, mil_path, NULL, &model, &err) == ANERT_OK &&
              anert_model_write(model, "x", ANERT_F32, x, sizeof x, &err) == ANERT_OK &&
              anert_model_run(model, &err) == ANERT_OK &&
              anert_model_read(model, "y", ANERT_F32, y, sizeof y, &err) == ANERT_OK;
    if (ok)
        printf("y = [%g, %g, %g, %g]\non %s\n", y[0], y[1], y[2], y[3],
               anert_device_get_info(device).backend);
    else
        fprintf(stderr, "%s\n", err.message);
    anert_model_destroy(model);
    anert_device_close(device);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s OUTPUT.mil\n", argv[0]);
        return 2;
    }
    return compile(argv[1]) && run(argv[1]) ? 0 : 1;
}

/* Where Apple's compiler has put a function.
 *
 * The device mask is reported to be only a permission, and the CPU would pass the known-answer test
 * as well as the engine. But a compiled bundle has a folder for each processor that it uses, such
 * as main_ane or main_bnns (tmc/apple, macOS 26). The CPU may have a share, to convert ports. */
#include "runtime/ane/e5rt/e5rt.h"

#include "ir/support/file.h"
#include "ir/support/text.h"

#define SEGMENT_PREFIX "main_"
#define MAX_DEPTH 8 /* Segments are reported at 6. */

struct survey {
    struct ir_arena arena;
    bool uses_engine;
    const char *other_segment;
};

static void visit(struct survey *survey, const char *folder, int depth)
{
    struct ir_error ignored;
    const char **names;
    if (!folder || depth > MAX_DEPTH || ir_path_kind(folder) != IR_PATH_FOLDER ||
        !ir_list_folder(&survey->arena, folder, &names, &ignored))
        return;
    for (; *names; names++) {
        if (ir_has_prefix(*names, SEGMENT_PREFIX "ane") || ir_path_has_suffix(*names, ".anehash"))
            survey->uses_engine = true;
        else if (ir_has_prefix(*names, SEGMENT_PREFIX) && !survey->other_segment)
            survey->other_segment = *names;
        visit(survey, ir_path_join(&survey->arena, folder, *names), depth + 1);
    }
}

enum anert_status ane_e5rt_check_placement(const char *cache_folder, struct ir_error *err)
{
    struct survey survey = {0};
    visit(&survey, cache_folder, 1);
    enum anert_status status = ANERT_OK;
    if (survey.other_segment && !survey.uses_engine)
        status = rt_fail(err, ANERT_REFUSED,
                         "e5rt put none of the program on the engine: its bundle has %s, and no "
                         "main_ane; the in-memory route has no such choice",
                         survey.other_segment);
    ir_arena_fini(&survey.arena);
    return status;
}

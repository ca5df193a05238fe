/* GIR, through every pass, to its output. A second part is the file "nn.gir", for it to import. */
#include "testsuite/fuzz/support/fuzz.h"

void fuzz_gir(struct fuzz_input input)
{
    if (fuzz_may_leave_folder(input))
        return;
    struct fuzz_input source = fuzz_take_part(&input);
    fuzz_write("nn.gir", input);
    fuzz_compile("model.gir", source);
}

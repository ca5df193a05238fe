/* The seam for tests. They link a definition of their own ahead of the archive, which leaves this
 * file out; so it must define nothing else, and the product has no switch to reach a stand-in. */
#include "runtime/ane/system.h"

const struct ane_system *ane_system(void)
{
    return &ane_native_system;
}

/* rank-limit: doing with five axes what the source does with six. */
#ifndef PASSES_COMMON_RANK_H
#define PASSES_COMMON_RANK_H

#include "passes/common/pass.h"

/* Brings a kernel's op on six axes a step nearer to five, and gives NULL for any other. Offered
 * all that it builds, it leaves six axes only to reshapes at the kernel's edge. */
pass_rewriter pass_lower_rank;

#endif

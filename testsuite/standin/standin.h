/* The stand-in for Apple's frameworks: a shared library that exports their symbols, aborts on any
 * use that goes against the public reports, and computes with `sim`. It is evidence that we follow
 * those reports, and none that they are right.
 *
 * A test build loads the library that ANEC_STANDIN_LIBRARY names. Its settings come from
 * ANEC_STANDIN or from `configure`, separated by commas; a key may come more than once.
 *
 *   chip=NAME, macos=MAJOR     the machine; an Apple M4 with macOS 15 by default
 *   machine=intel|rosetta|virtual
 *   missing=NAME               a framework, symbol, class or selector that is not there
 *   allow=RULE                 a rule that this engine does not have
 *   strides=wide|uneven        unusual padding, which is reported
 *   report=none|renamed|interleaved|misshapen    no word on the ports, or one that cannot be used
 *   order=reversed             surfaces bind in the opposite of sorted order
 *   unread=dropped             an input that no op reads gets no port
 *   keys=as-given              dictionaries enumerate in order, and not backwards
 *   placed=ane|bnns|unsaid     a processor that e5rt's bundles name; ane alone by default
 *   reload=honoured            a load takes the weights that are staged, and caches them
 *   reload=refused             a load fails if the staged weights are not the compiled ones
 *   cache=FOLDER               compiled programs outlast the process
 *   wrong=ROUTE                that route's results are off
 *   busy=N                     the next N loads find no resources
 *   fail=N                     the Nth call from now fails, of those that can
 *   refuse=NAME                that function or selector always fails
 *   crash=TEXT, hang=TEXT      on compiling a program that contains TEXT
 *   compiles=N, runs=N         a program of over N statements does not compile, or not run
 *   right=N                    the results of a program of over N statements are off
 *   spare=coreml               Core ML compiles such a program all the same
 *   plan=cpu|none              Core ML leaves every op to the CPU, or gives no compute plan
 *   backings=ignored           Core ML returns outputs in its own arrays, with padded rows
 *   stdout=noisy               compiles and runs print, as Espresso does, with no newline
 *   pace=slow                  compiles take long enough for other processes to interfere
 *   exit=audited               abort at exit if an object is still alive */
#ifndef TESTSUITE_STANDIN_STANDIN_H
#define TESTSUITE_STANDIN_STANDIN_H

#include "runtime/ane/system.h"

struct standin_counts {
    long objects, pools, loaded; /* Now. */
    long compiles, loads, runs, encodes;
    long calls;           /* That could have failed, since `configure`. */
    const char *failed;   /* The call that `fail` struck, or NULL. */
    double slept_seconds; /* No time really passes. */
};

struct standin {
    struct ane_system system;
    void (*configure)(const char *settings); /* Replaces all of them. */
    struct standin_counts (*counts)(void);
};

/* NULL when ANEC_STANDIN_LIBRARY is not set, and the real frameworks are in use. */
const struct standin *standin(void);

#endif

# RUN: %python %s
# UNSUPPORTED: backend-ane
"""However the weights reach the device, and however often that restarts it, a run is the same."""

import os
import unittest
from unittest import mock

from training_runs import TrainingRuns

STEPS = 36
FLAGS = ["--steps", STEPS, "--eval-every", 1, "--eval-windows", 1]


class Modes(TrainingRuns):
    backend = "sim"

    def check(self, mode, *flags, restarts, **places):
        out = mode + "".join(flags) + os.environ.get("ANEC_STANDIN", "")
        message = self.train(*FLAGS, "--weights-mode", mode, *flags, out=out, **places)
        self.assertEqual("restarting" in message, restarts, message)
        self.assertEqual(self.column("step", out), [*range(1, STEPS + 1)])
        self.assert_same_run("run", out)
        return self.column("compiles", out)

    def test_sim_and_both_stand_ins(self):
        self.train(*FLAGS)
        self.assertFalse(any(self.column("compiles")))
        self.check("recompile", restarts=True)
        for route in "e5rt", "in-memory":
            flags, program = ["--backend=ane", f"--route={route}"], "anelm-standin"
            self.assertFalse(any(self.check("inputs", *flags, restarts=False, program=program)))
            # By default the stand-in ignores a rewritten blob, as some engines are reported to.
            # Only the in-memory route has a budget of compiles.
            for mode in "reload", "recompile":
                self.check(mode, *flags, restarts=route == "in-memory", program=program)
        with mock.patch.dict(os.environ, ANEC_STANDIN="reload=honoured"):
            self.assertFalse(any(self.check("reload", *flags, restarts=False, program=program)))

    def test_cpu(self):
        """Compiled-in weights are transposed ahead of time, so fp32 sums take another order."""
        self.backend = "cpu"
        self.train(*FLAGS, "--weights-mode", "recompile")
        self.check("reload", restarts=False)
        self.train(*FLAGS, out="inputs")
        for ours, theirs in zip(self.column("loss", "inputs"), self.column("loss")):
            self.assertAlmostEqual(ours, theirs, delta=1e-3 * theirs)


unittest.main()

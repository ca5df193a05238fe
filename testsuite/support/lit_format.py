"""The lit test format: RUN lines in bash, `%self` for unit tests, and skips at run time."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import lit.formats
import lit.Test
import lit.TestRunner

ROOT = Path(__file__).resolve().parents[2]
SKIP_STATUS = 77


def is_test(path_in_suite):
    name = path_in_suite[-1]
    if name.endswith(".c"):
        return path_in_suite[0] == "unit"
    return name.endswith((".gir", ".mil", ".test", "_test.py"))


class ShellTest(lit.formats.TestFormat):
    def __init__(self, test_programs):
        self.test_programs = test_programs

    def getTestsInDirectory(self, suite, path_in_suite, lit_config, local_config):
        for name in sorted(os.listdir(suite.getSourcePath(path_in_suite))):
            path = (*path_in_suite, name)
            if is_test(path) and os.path.isfile(suite.getSourcePath(path)):
                yield lit.Test.Test(suite, path, local_config)

    def execute(self, test, lit_config):
        program = self.test_programs.joinpath(*test.path_in_suite).with_suffix("")
        substitutions = [("%self", shlex.quote(str(program)))]
        result = lit.TestRunner.executeShTest(test, lit_config, True, substitutions)
        reason = re.search(r"^skipped: (.*)", result.output, re.MULTILINE)
        if reason and f"Exit Code: {SKIP_STATUS}\n" in result.output:
            return lit.Test.Result(lit.Test.UNSUPPORTED, reason[1])
        return result


class ManualTest(ShellTest):
    """Adds a test for README.md and for each page of docs/, which docs/follow.py follows."""

    def getTestsInDirectory(self, suite, path_in_suite, lit_config, local_config):
        yield from super().getTestsInDirectory(suite, path_in_suite, lit_config, local_config)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            yield lit.Test.Test(suite, (*path_in_suite, page.name), local_config, str(page))

    def execute(self, test, lit_config):
        if not test.file_path:
            return super().execute(test, lit_config)
        command = [sys.executable, "-B", "-S", ROOT / "testsuite/docs/follow.py", test.file_path]
        command += [self.test_programs.parent, test.getExecPath() + ".tmp"]
        done = subprocess.run(
            command, env=test.config.environment, capture_output=True, text=True, check=False
        )
        codes = {0: lit.Test.PASS, SKIP_STATUS: lit.Test.UNSUPPORTED}
        output = (done.stdout + done.stderr).removeprefix("skipped: ")
        return lit.Test.Result(codes.get(done.returncode, lit.Test.FAIL), output)

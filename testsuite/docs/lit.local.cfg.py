"""Makes each page of the manual a test."""

from lit_format import ManualTest

config.test_format = ManualTest(config.test_format.test_programs)

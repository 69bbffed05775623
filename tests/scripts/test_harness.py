"""The harness must be able to fail."""
import pytest
from conftest import ROOT, compile_program, run

TESTS = """
#include "harness.c"
WEFT_TEST(runs_in_a_runtime) { REQUIRE_EQ(weft_cap_count(), test_caps); }
WEFT_TEST(fails_beyond_one_cap) { REQUIRE(test_caps == 1); }
HOST_TEST(has_no_runtime) { REQUIRE_OK(weft_yield()); }
HOST_TEST_SIGNAL(never_dies, SIGSEGV) {}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("harness") / "tests.c"
    source.write_text(TESTS)
    return compile_program(source, source.with_suffix(""), "-D_GNU_SOURCE", f"-I{ROOT}/tests",
                           "-lcheck_pic", "-lsubunit", "-lm")


@pytest.mark.parametrize("case, caps, status, text", [
    ("runs_in_a_runtime", "", 0, "Checks: 3, Failures: 0"),
    ("runs_in_a_runtime", "3, 5", 0, "Checks: 2, Failures: 0"),
    ("runs_in_a_runtime", "many", 2, "WEFT_TEST_CAPS"),
    ("fails_beyond_one_cap", "", 1, "Checks: 3, Failures: 2"),
    ("has_no_runtime", "", 1, "wrong calling context"),
    ("never_dies", "", 1, "Failures: 1"),
    ("mistyped", "", 2, "no test matches"),
])
def test_the_harness_reports(program, case, caps, status, text):
    done = run(program, env={"CK_RUN_CASE": case, "WEFT_TEST_CAPS": caps}, status=status)
    assert text in done.stdout + done.stderr

"""The tests of I/O and of stacks on Debian 12's own kernel, which has no guard regions and no RWF_NOWAIT on pipes."""
import pytest
from conftest import ROOT, in_guest, run

pytestmark = pytest.mark.guest
TESTS = ROOT / "build/fused-aarch64/tests"
PREPARE = "mkdir -p /var/tmp /dev/pts; mount -t devpts devpts /dev/pts; export WEFT_TEST_CAPS=2\n"


@pytest.mark.parametrize("program, settings", [
    ("io", "WEFT_IO=io_uring"), ("io", "WEFT_IO=epoll CK_RUN_SUITE=batches"),
    ("io", "WEFT_IO=epoll CK_RUN_SUITE=batch_order"), ("kernel", "CK_RUN_SUITE=stacks")])
def test_it_passes_there(program, settings):
    run("scons", "-Qs", "cross=aarch64", TESTS / program, cwd=ROOT, timeout=600)
    assert "100%: Checks" in in_guest(f"{PREPARE}{settings} {program}", TESTS / program)

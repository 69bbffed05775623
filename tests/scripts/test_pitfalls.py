"""The tables of docs/trust.md name real tests, and what they promise beyond the other files holds."""
import re

from conftest import BUILD, ROOT, run


def test_every_test_that_the_page_names_exists() -> None:
    named = set(re.findall(r"`((?:[a-z0-9]+_){2,}[a-z0-9]+)`", (ROOT / "docs/trust.md").read_text()))
    sources = "".join(path.read_text() for pattern in ("*/*.c", "*/*.py") for path in (ROOT / "tests").glob(pattern))
    defined = set(re.findall(r"^(?:def |[A-Z_]+\()(\w+)", sources, re.MULTILINE))
    assert len(named) > 40
    assert not named - defined


def test_the_reader_streams_a_log_larger_than_its_memory(tmp_path) -> None:
    log, limit = tmp_path / "large.eventlog", 32 << 20
    run(BUILD / "bin/workloads", "ring", 1, 2, 2_000_000, env={"WEFT_EVENTLOG": str(log)})
    assert log.stat().st_size > 2 * limit
    for command in "check", "report":
        run("prlimit", f"--data={limit}", BUILD / "bin/weft", command, log)
    log.unlink()

"""A user's checkers, on the library as it is shipped: they find the user's bugs, and nothing else."""
import re
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, compile_program, run

PLANTED = ROOT / "tests/scripts/data/planted.c"
RANDOM_PROGRAMS = [ROOT / "tests/harness.c", *(ROOT / f"tests/trust/{name}.c" for name in
                   ("random", "program", "offers", "deeds", "composites", "outside", "audit"))]
VALGRIND = ["valgrind", "-q", "--error-exitcode=99", "--fair-sched=yes"]
LEAK_CHECK = [*VALGRIND, "--leak-check=full"]
ARGUMENTS = {"lisp": [ROOT / "examples/lisp/tour.lisp"], "lua": ["few.lua"],
             "duktape": [ROOT / "examples/duktape/tour.js"]}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_random_programs_built_with_a_sanitizer_run_clean_on_the_plain_library(
        tmp_path: Path, compiler: str, sanitizer: str) -> None:
    run(compiler, f"-fsanitize={sanitizer}", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}/tests",
        f"-I{ROOT}/sched", "-DUSES_SHARED_LIBRARY",
        *RANDOM_PROGRAMS, "-o", tmp_path / "random", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lweft",
        "-lcheck_pic", "-lsubunit", "-lm")
    done = run(tmp_path / "random", env={"ASAN_OPTIONS": "detect_stack_use_after_return=1"})
    assert not done.stderr


def test_a_race_between_threads_is_reported(tmp_path: Path) -> None:
    report = run(compile_program(PLANTED, tmp_path / "planted", "-fsanitize=thread"), status=66).stderr
    assert set(re.findall(r"SUMMARY: ThreadSanitizer: (.*) \S+ in (\w+)", report)) == {("data race", "planted_race")}


@pytest.mark.parametrize("where", ["heap", "stack"])
def test_an_overflow_in_a_thread_is_reported(tmp_path: Path, where: str) -> None:
    report = run(compile_program(PLANTED, tmp_path / "planted", "-fsanitize=address"), where, status=1).stderr
    assert re.search(rf"SUMMARY: AddressSanitizer: {where}-buffer-overflow .* in planted_{where}_overflow", report)


def test_valgrind_reports_an_overflow_in_a_thread(tmp_path: Path) -> None:
    report = run(*VALGRIND, compile_program(PLANTED, tmp_path / "planted"), "heap", status=99).stderr
    assert re.search(r"Invalid write of size 1\n.*planted_heap_overflow", report)


def test_random_programs_run_clean_under_valgrind() -> None:
    done = run(*LEAK_CHECK, BUILD / "tests/trust", env={"CK_RUN_CASE": "soak"})
    assert not done.stderr


@pytest.mark.parametrize("example", sorted({path.stem for path in (ROOT / "examples").iterdir()}
                                           - {"echo", "http", "server", "boehm"}))
def test_example_runs_clean_under_valgrind(tmp_path: Path, example: str) -> None:
    (tmp_path / "few.lua").write_text((ROOT / "examples/lua/crowd.lua").read_text().replace("10000", "100"))
    run(*LEAK_CHECK, BUILD / "examples" / example, *ARGUMENTS.get(example, []), env={"WEFT_CAPS": "2"}, cwd=tmp_path)


def test_valgrind_finds_fault_only_with_the_collector_in_the_boehm_example() -> None:
    """A conservative collector reads whole stacks, set or not, and never joins its marker threads."""
    report = run(*VALGRIND, BUILD / "examples/boehm", status=None, env={"WEFT_CAPS": "2"})
    assert report.returncode in (0, 99) and report.stdout
    assert all("libgc.so" in frame for frame in re.findall(r"== +at 0x.*", report.stderr))


@pytest.mark.parametrize("example", ["echo", "http"])
def test_server_runs_clean_under_valgrind(example: str) -> None:
    with subprocess.Popen([*LEAK_CHECK, BUILD / "examples" / example], stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r"\d+", server.stdout.readline())[-1])
            with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
                client.sendall(b"GET / HTTP/1.1\r\n\r\n")
                assert b"HTTP/1.1" in client.recv(1000)
                server.terminate()
                assert server.wait(60) == 0
        finally:
            server.kill()


def instructions(tmp_path: Path, workload: str, threads: int) -> int:
    report = run("valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={tmp_path}/counts",
                 BUILD / "bin/workloads", workload, 1, threads, threads, "--stackless", env={"WEFT_SEED": "1"}).stderr
    return int(re.findall(r"I +refs: +([\d,]+)", report)[0].replace(",", ""))


@pytest.mark.parametrize("workload", ["crowd_timeout", "crowd_cancel", "crowd_select"])
def test_ten_times_the_waiters_on_one_object_take_ten_times_the_instructions(tmp_path: Path, workload: str) -> None:
    few, many = (instructions(tmp_path, workload, threads) for threads in (20_000, 200_000))
    assert 8 * few < many < 11 * few

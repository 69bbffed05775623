"""The examples for embedders, collections in the eventlog, and headers that do not match the library."""
import re
import shutil

import pytest
from conftest import BUILD, ROOT, compile_program, run
from eventlogs import WEFT, assert_valid, ghc_events

EXAMPLES = BUILD / "examples"
TWO_CAPS = {"WEFT_CAPS": "2"}
TOUR = f"""\
fib (89)
counter (400)
selected {sum(sum(range(n)) for n in range(20))}
timeout ()
killed (enough 1)
(caught 0 1 2)
unreachable (deadlock)
"""

# Four threads pass lists round a ring until each capability has run a hundred of the hops.
BOTH_CAPS = """
(define (range n) (if (< 0 n) (cons n (range (- n 1)))))
(define (sum list) (if list (+ (car list) (sum (cdr list))) 0))
(define tally (mvar))
(define (work)
  (let list (range 10)
    (let seen (take tally)
      (put tally (if (= (capability) 0) (cons (+ (car seen) 1) (cdr seen)) (cons (car seen) (+ (cdr seen) 1))))
      (if (= (sum list) 55) () (raise list))
      (if (if (< (car seen) 100) 1 (< (cdr seen) 100)) (work)))))
(put tally (cons 0 0))
(define (crowd n) (if (< 0 n) (let thread (spawn work) (crowd (- n 1)) (join thread))))
(crowd 4)
(print (collections))
"""


def lisp(folder, text, *arguments, **options):
    (folder / "program.lisp").write_text(text)
    return run(EXAMPLES / "lisp", "program.lisp", *arguments, cwd=folder, **options)


def count(events, ending):
    return sum(line.endswith(ending) for line in events)


@pytest.mark.parametrize("caps", ["1", "2"])
@pytest.mark.parametrize("every", [[], [1], [7]])
def test_the_lisp_gives_right_answers_however_often_it_collects(caps, every):
    assert run(EXAMPLES / "lisp", ROOT / "examples/lisp/tour.lisp", *every, env={"WEFT_CAPS": caps}).stdout == TOUR


def test_the_lisp_gives_the_same_answers_while_traced(tmp_path):
    log = tmp_path / "tour.eventlog"
    traced = run(EXAMPLES / "lisp", ROOT / "examples/lisp/tour.lisp", 5, env={**TWO_CAPS, "WEFT_EVENTLOG": str(log)})
    assert traced.stdout == TOUR
    assert_valid(log)
    events = ghc_events(log)
    assert count(events, "starting GC") == count(events, "finished GC") == 2 * count(events, "GC working") > 2000


@pytest.mark.parametrize("tracing", [{}, {"WEFT_EVENTLOG": "both.eventlog"}])
def test_the_lisp_collects_while_both_capabilities_run(tmp_path, tracing):
    assert int(lisp(tmp_path, BOTH_CAPS, 20, env={**TWO_CAPS, **tracing}).stdout) > 1000


def test_the_lisp_grows_its_heap_and_keeps_deep_recursion_there(tmp_path):
    text = "(define (depth n) (if (< 0 n) (+ 1 (depth (- n 1))) 0)) (print (depth 200000) (< 0 (collections)))"
    assert lisp(tmp_path, text).stdout == "200000 1\n"


@pytest.mark.parametrize("text, status, message", [
    ("(print 1)\n(car", 2, "program.lisp:2: a ) is missing"),
    ("())", 2, "a ) too many"),
    ("(" * 1000, 2, "nested too deeply"),
    ("9" * 30, 2, "too large"),
    ("(nothing)", 1, "uncaught: (unbound . nothing)"),
    ("(car 1)", 1, "uncaught: (wrong-arguments 1)"),
    ("((lambda (x) x))", 1, "uncaught: (wrong-arguments)"),
    ("(let 1 2)", 1, "bad-syntax"),
    ("(* 4000000000000 4000000000000)", 1, "overflow"),
    ("(define m (mvar)) (take m)", 1, "uncaught: deadlock"),
    ("(join (spawn (lambda () (raise '(a b)))))", 1, "uncaught: (a b)"),
])
def test_the_lisp_names_what_is_wrong_with_a_program(tmp_path, text, status, message):
    assert message in lisp(tmp_path, text, status=status).stderr


def test_the_walk_through_quotes_the_lisp_as_it_is():
    source = "".join(path.read_text() for path in (ROOT / "examples/lisp").glob("*.c"))
    walk = (ROOT / "docs/embedding.md").read_text().partition("## A Lisp")[2].partition("\n## ")[0]
    blocks = re.findall(r"^```c\n(.*?)^```", walk, re.MULTILINE | re.DOTALL)
    assert blocks and all("".join(block.split()) in "".join(source.split()) for block in blocks)


@pytest.mark.parametrize("caps", ["1", "2"])
def test_ten_thousand_lua_scripts_talk_beside_endless_loops(caps):
    laps = "".join(f"lap\t{lap}\t{lap + sum(range(10001))}\n" for lap in (1, 2, 3))
    said = run(EXAMPLES / "lua", ROOT / "examples/lua/crowd.lua", env={"WEFT_CAPS": caps})
    assert (said.stdout, said.stderr) == (f"endless loops killed\t4\n{laps}scripts finished\t10000\n", "")


@pytest.mark.parametrize("text, message", [
    ("local x = 1 spawn(function() return x end)", "cannot share the local 'x'"),
    ("recv(channel())", "deadlock"),
    ("spawn(function() while true do end end) send(1, 2)", "bad argument #1"),
])
def test_a_lua_error_is_reported(tmp_path, text, message):
    (tmp_path / "bad.lua").write_text(text)
    assert message in run(EXAMPLES / "lua", tmp_path / "bad.lua", status=1).stderr


def numbers(text):
    return [int(number) for number in re.findall(r": (\d+)", text)]


def test_boehm_keeps_what_only_parked_threads_hold():
    """A conservative collector may keep a few dead objects, which stale words still point to."""
    parked, total, afterwards = numbers(run(EXAMPLES / "boehm", env=TWO_CAPS).stdout)
    assert (parked, total) == (3000, sum(range(3000))) and afterwards < 100
    assert numbers(run(EXAMPLES / "boehm", "--blind", env=TWO_CAPS).stdout)[0] < 100


def test_the_census_finds_the_leak_and_its_line(tmp_path):
    log = tmp_path / "leak.eventlog"
    lines = run(EXAMPLES / "leak", env={"WEFT_CAPS": "1", "WEFT_EVENTLOG": str(log)}).stdout.splitlines()
    assert lines[1] == "threads=44 era=12 groups=1 shown=1"
    found = re.match(r'count=44 waits=mvar age=2..12 idle=2..12 label="auditor" site=leak\+(\w+) ', lines[2])
    line = int(re.findall(r"leak.c:(\d+)", run("addr2line", "-e", EXAMPLES / "leak", found[1]).stdout)[0])
    assert "weft_spawn(audit" in (ROOT / "examples/leak.c").read_text().splitlines()[line - 1]
    assert lines[2] in run(WEFT, "report", log).stdout
    assert "threads=0 " in run(EXAMPLES / "leak", "--fixed", env=TWO_CAPS).stdout


def test_the_census_shows_a_site_by_its_symbol_if_that_is_exported(tmp_path):
    program = compile_program(ROOT / "examples/leak.c", tmp_path / "leak", "-rdynamic")
    assert 'label="auditor" site=handle_request+0x' in run(program, env=TWO_CAPS).stdout


def test_every_kind_of_stop_is_drawn_on_every_capability(tmp_path):
    run(compile_program(ROOT / "tests/scripts/data/collected.c", tmp_path / "collected"), cwd=tmp_path)
    assert_valid(tmp_path / "first.eventlog")
    assert_valid(tmp_path / "second.eventlog")
    events = ghc_events(tmp_path / "second.eventlog")
    for cap in (0, 1):
        assert count(events, f"cap {cap}: starting GC") == count(events, f"cap {cap}: finished GC") == 4
    assert count(events, "GC working") == count(events, "GC done") == 4


@pytest.mark.parametrize("header, old, new", [
    ("base.h", r"WEFT_ABI \d+", "WEFT_ABI 99"),
    ("runtime.h", r"\} weft_config;", "long more; } weft_config;"),
    ("fields.h", r"\} weft_field;", "long more; } weft_field;"),
    ("step.h", r"\} weft_step;", "long more; } weft_step;"),
    ("select.h", r"\} weft_gate;", "long more; } weft_gate;"),
])
def test_headers_that_disagree_with_the_library_are_refused(tmp_path, header, old, new):
    edited = shutil.copytree(ROOT / "include", tmp_path / "include") / "weft" / header
    edited.write_text(re.sub(old, new, edited.read_text()))
    run("gcc", "-c", f"-I{tmp_path}/include", ROOT / "examples/leak.c", "-o", tmp_path / "leak.o")
    said = run(compile_program(tmp_path / "leak.o", tmp_path / "leak"), status=1).stderr
    assert "headers that do not match" in said and "rebuild against its headers" in said

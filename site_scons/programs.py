"""The two methods with which the SConscripts build their programs."""
import re
import subprocess
from pathlib import Path
from typing import Any, Callable, Iterable

from SCons.Errors import UserError

PACKAGES_LINE = re.compile(r"^/\* pkg-config: ([\w.+ -]+) \*/$", re.MULTILINE)


def packages(env: Any, source: Any) -> list[str]:
    """What a source asks for in a line such as: /* pkg-config: lua5.4 libuv */"""
    node = env.File(str(source))
    return " ".join(PACKAGES_LINE.findall(node.get_text_contents())).split()


def pkg_config(option: str, names: list[str]) -> Callable[..., str]:
    """SCons asks only when it needs the command, so a package that no target uses need not be installed."""
    def ask(target: Any, source: Any, env: Any, for_signature: bool) -> str:
        found = subprocess.run(["pkg-config", option, *names], capture_output=True, text=True)
        if found.returncode:
            raise UserError(f"{target[0]} needs {' and '.join(names)}:\n{found.stderr}")
        return found.stdout.strip()

    return ask if names else lambda target, source, env, for_signature: ""


def objects(env: Any, sources: Iterable[Any]) -> list[Any]:
    """Compile into this variant's folder. Programs that name the same source share its object."""
    built = []
    for source in sources:
        node = env.File(str(source))
        target = env.File(f"$BUILD/obj/{Path(node.path.lstrip('/')).with_suffix('.o')}")
        if not target.has_builder():
            env.Object(target, node, CPPFLAGS=pkg_config("--cflags", packages(env, node)))
        built.append(target)
    if "STATE_HEADER" in env:  # the scanner cannot follow an #include of a macro
        env.Depends(built, env["STATE_HEADER"])
    return built


def program(env: Any, name: str, sources: Iterable[Any], extra: Iterable[Any] = (), uses: Iterable[str] = ()) -> Any:
    """Link $BUILD/name from sources, objects built elsewhere, the static library and pkg-config packages."""
    sources = list(sources)
    names = [*uses, *(package for source in sources for package in packages(env, source))]
    return env.Program(f"$BUILD/{name}", [*objects(env, sources), *extra],
                       LINKCOM=env["LINKCOM"] + " $PACKAGES", PACKAGES=pkg_config("--libs", names))


def add_methods(env: Any) -> None:
    env.AddMethod(objects, "Objects")
    env.AddMethod(program, "WeftProgram")

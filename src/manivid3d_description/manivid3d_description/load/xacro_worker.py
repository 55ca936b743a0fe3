"""The process that expands one xacro file: `python -m THIS FILE NAME:=VALUE ...`.

It prints the document, or one line of explanation on standard error. The xacro library keeps its
state in global variables, changes PyYAML's safe loader, and hands a file's expressions to `eval`
behind a check that a lambda passes. So it runs apart, within limits, and with a stricter check.
"""

import ast
import resource
import string
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import xacro
from xacro import substitution_args

from manivid3d_core.errors import unknown_name
from manivid3d_description.load.packages import FileFinder

_MAX_MEMORY = 2 << 30  # bytes of address space
_MAX_CPU = 30  # seconds; the largest real robots take a few
_VALUES = (str, int, float, list, tuple, dict, set, frozenset)  # their public methods are harmless
_GETTER = "_checked_attribute_"
_ABSENT = "/package-not-found"  # where `$(find)` points if there is no such package
_library_eval, _library_parse = xacro.safe_eval, xacro.parse
_library_path = xacro.abs_filename_spec
_known_arguments: set[str] = set()  # those that the files declare or read


class _Arguments(dict[str, str]):
    def __getitem__(self, name: str) -> str:
        _known_arguments.add(name)
        return super().__getitem__(name)


class _CheckAttributes(ast.NodeTransformer):
    """Turns each `a.b` into a call of `_attribute`."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.Call(ast.Name(_GETTER), [self.visit(node.value), ast.Constant(node.attr)], [])

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id.startswith("__"):
            raise ValueError(f"a robot file may not use {node.id}")
        return node


def _attribute(owner: Any, name: Any) -> Any:
    """Only a namespace's entries, a YAML file's keys and the methods of plain values."""
    if isinstance(owner, xacro.NameSpace | xacro.YamlDictWrapper) and name in owner:
        return owner[name]
    if isinstance(owner, xacro.Table):
        raise NameError(f"name {name!r} is not defined")
    plain = isinstance(owner, _VALUES) or any(owner is kind for kind in _VALUES)
    if name in ("format", "format_map"):
        plain = isinstance(owner, str) and _has_plain_fields(owner)
    if not plain or type(name) is not str or name.startswith("_"):
        raise ValueError(f"a robot file may not use .{name}")
    return getattr(owner, name)


def _has_plain_fields(template: str) -> bool:
    """A field such as `{0.name}` would read an attribute unchecked."""
    return all(
        not {".", "["} & set(field or "") and _has_plain_fields(layout or "")
        for _, field, layout, _ in string.Formatter().parse(template)
    )


def _evaluate(expression: str, symbols: Any, local: Any = None) -> Any:
    tree = _CheckAttributes().visit(ast.parse(expression.strip(), mode="eval"))
    dict.__setitem__(symbols, _GETTER, _attribute)
    return _library_eval(ast.unparse(tree), symbols, local)


def _parse(source: Any, filename: str | None = None) -> Any:
    """The library refuses an argument that has no default, even when it is given."""
    document = _library_parse(source, filename)
    for argument in document.getElementsByTagName("xacro:arg"):
        _known_arguments.add(argument.getAttribute("name"))
        if not argument.hasAttribute("default"):
            argument.parentNode.removeChild(argument)
    return document


def _expand(file: Path, arguments: dict[str, str]) -> bytes:
    finder = FileFinder(file.parent)

    def find(package: str) -> str:
        # A missing package matters only if a file is read from it; a controller's seldom is.
        return str(finder.package(package) or f"{_ABSENT}/{package}")

    def locate(name: str) -> str:
        path: str = _library_path(name)
        if path.startswith(_ABSENT):
            try:
                return str(finder.file(f"package:/{path.removeprefix(_ABSENT)}"))
            except ValueError:
                return path  # the include may be optional
        return path

    for name in ("type", "vars"):  # they lead to Python's internals without any attribute
        dict.pop(xacro._global_symbols["python"], name, None)
    substitution_args._eval_dict["find"] = find
    substitution_args.eval = lambda text, _, local: _evaluate(text, xacro._global_symbols, local)
    xacro.open = lambda name: Path(name).open("rb")  # noqa: SIM115 (XML states its own encoding)
    # Unlike an assignment, `patch` fails if another release of the library lacks the name.
    with (
        patch.multiple(xacro, safe_eval=_evaluate, parse=_parse, abs_filename_spec=locate),
        patch.multiple(substitution_args, _eval_find=find),
    ):
        document = xacro.process_file(str(file), mappings=_Arguments(arguments))
    if unknown := sorted(arguments.keys() - _known_arguments):  # a slip would give another robot
        if not _known_arguments:
            raise ValueError("it takes no arguments")
        raise unknown_name("argument", unknown[0], _known_arguments)
    return bytes(document.toxml("utf-8"))


def _explain(error: BaseException, file: str) -> str:
    cause = error
    while isinstance(inner := getattr(cause, "exc", None), BaseException):
        cause = inner
    if isinstance(cause, substitution_args.ArgException):
        given = " ".join([file, *sys.argv[2:], f"{cause}:=VALUE"])
        return f"it needs the argument {cause}; give it after the file's name, as in '{given}'"
    if isinstance(cause, OSError) and str(cause.filename).startswith(_ABSENT):
        package, _, rest = str(cause.filename).removeprefix(f"{_ABSENT}/").partition("/")
        return (
            f"it needs {rest} of the package {package!r}; put that package beside the robot "
            "file's, or add the package's folder to ROS_PACKAGE_PATH"
        )
    if isinstance(cause, FileNotFoundError) and _known_arguments:
        return (
            f"it needs {cause.filename}, which does not exist; if an argument chooses that file, "
            f"give it as NAME:=VALUE after the file's name ({', '.join(sorted(_known_arguments))})"
        )
    if isinstance(cause, MemoryError | RecursionError):
        return "it expands without end, or beyond the limit of memory"
    where = xacro.filestack[-1] if xacro.filestack else file
    return " ".join(str(error).split())[:500] + (f" (in {where})" if where != file else "")


def main() -> None:
    for kind, limit in ((resource.RLIMIT_AS, _MAX_MEMORY), (resource.RLIMIT_CPU, _MAX_CPU)):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(
            kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard),) * 2
        )
    file, *arguments = sys.argv[1:]
    try:
        sys.stdout.buffer.write(_expand(Path(file), dict(a.split(":=", 1) for a in arguments)))
    except Exception as error:
        sys.exit(f"\n{_explain(error, file)}")


if __name__ == "__main__":
    main()

"""Makes a function of each `if`, so that its two sides can be run and joined before the code after it.

That takes the source. Code without any is traced as it is, with a whole run for each path.
"""

import ast
import copy
import functools
import linecache
import types
from collections.abc import Iterator
from typing import Any

HOOK = "__region__"
_BODY = "__body__"
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These mean something else within a nested function.
_BOUND_TO_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal, ast.NamedExpr, ast.Match)
_READ_FRAME = frozenset({"super", "locals", "vars", "eval", "exec"})
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Try, ast.AnnAssign)


def _within(node: ast.AST, *closed: type) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*_SCOPES, *closed)):
            yield from _within(child, *closed)


def _placed(text: str, at: ast.AST) -> Any:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return tree.body


class _Rewriter(ast.NodeTransformer):
    def _region(self, node: Any, body: list[ast.stmt]) -> list[ast.stmt]:
        stored = (n for n in _within(node, *_COMPREHENSIONS) if isinstance(n, ast.Name))
        names = sorted({name.id for name in stored if not isinstance(name.ctx, ast.Load)})
        # An assignment that never runs keeps each name a variable of the function around.
        unused = f"if False: {' = '.join(names)} = None\n" if names else ""
        shared = f"nonlocal {', '.join(names)}" if names else "pass"
        statements = _placed(f"{unused}def {_BODY}(): {shared}\n{HOOK}({_BODY})", node)
        statements[-2].body += body
        return statements  # type: ignore[no-any-return]

    def visit_If(self, node: ast.If) -> Any:
        leaves = any(isinstance(n, ast.Break | ast.Continue) for n in _within(node, ast.For, ast.While))
        stays = leaves or any(isinstance(n, (ast.Return, *_DEFINITIONS)) for n in _within(node))
        self.generic_visit(node)
        return node if stays else self._region(node, [node])

    def visit_For(self, node: ast.For) -> Any:
        """One turn is a region where `continue` keeps an `if` from being one."""
        jumps = {type(n) for n in _within(node, ast.For, ast.While)} & {ast.Break, ast.Continue}
        stays = any(isinstance(n, (ast.Return, *_DEFINITIONS)) for n in _within(node))
        self.generic_visit(node)
        if jumps == {ast.Continue} and not stays and not node.orelse:
            [once] = _placed("for () in [()]: pass", node)
            once.body = node.body
            node.body = self._region(once, [once])
        return node

    def visit_IfExp(self, node: ast.expr) -> Any:
        call = _placed(f"{HOOK}(lambda: 0)", node)[0].value
        call.args[0].body = self.generic_visit(node)
        return call

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        return node


def _compiled(definition: Any, code: types.CodeType) -> types.CodeType:
    """Within a function that has its free variables."""
    [outer] = _placed(f"def outer({', '.join(code.co_freevars)}): pass", definition)
    is_lambda = isinstance(definition, ast.Lambda)
    outer.body = [ast.copy_location(ast.Expr(definition), definition) if is_lambda else definition]
    if not is_lambda and code.co_name not in code.co_freevars:
        outer.body[:0] = _placed(f"global {code.co_name}", definition)
    found = compile(ast.Module([outer], []), code.co_filename, "exec", dont_inherit=True)
    for _ in range(2):
        found = [part for part in found.co_consts if isinstance(part, types.CodeType)][-1]
    return found


def _outline(code: types.CodeType) -> Any:
    """The instructions themselves depend on the module around them."""
    constants = [_outline(c) if isinstance(c, types.CodeType) else repr(c) for c in code.co_consts]
    return (
        code.co_names,
        code.co_varnames,
        code.co_freevars,
        constants,
        sorted(set(map(str, code.co_positions()))),
    )


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> list[Any]:
    try:
        return [
            node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)
        ]
    except SyntaxError:
        return []


@functools.lru_cache(maxsize=256)
def _rewritten(code: types.CodeType, file: str) -> types.CodeType:
    for node in _definitions("".join(linecache.getlines(file))):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if first != code.co_firstlineno or not any(isinstance(n, ast.If | ast.IfExp) for n in ast.walk(node)):
            continue
        if any(isinstance(n, _BOUND_TO_FRAME) or getattr(n, "id", "") in _READ_FRAME for n in ast.walk(node)):
            continue
        # The file may have changed since it was run.
        if _outline(_compiled(node, code)) == _outline(code):
            return _compiled(_Rewriter().generic_visit(copy.deepcopy(node)), code)
    return code


def with_regions(function: types.FunctionType) -> types.CodeType:
    """Its code, in which each `if` is a function that is passed to the builtin `HOOK`."""
    return _rewritten(function.__code__, function.__code__.co_filename)

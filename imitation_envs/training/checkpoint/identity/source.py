"""What a function's source text says: which values it reads, which it changes, and a digest of what it does."""

import ast
import copy
import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType

type Chain = tuple[str | int, ...]
"""A variable, and the attributes and keys that lead on from it: `self.gains["roll"]` is ("self", "gains", "roll")."""

type _Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_STOPS = {"exit", "_exit", "kill", "raise_signal"}
_REPORTS = {"print", "sleep", "debug", "info", "warn", "warning"}
# Calls whose result follows from their arguments alone.
_CONVERSIONS = {"abs", "array", "asarray", "bool", "copy", "deepcopy", "dict", "float", "float32", "float64", "int"}
_CONVERSIONS |= {"len", "list", "max", "min", "range", "round", "set", "sorted", "str", "tuple"}
_CONVERSIONS |= {"arange", "astype", "clip", "cos", "deg2rad", "diag", "exp", "eye", "full", "linspace", "ones", "pow"}
_CONVERSIONS |= {"radians", "sin", "sqrt"}


@dataclasses.dataclass(frozen=True)
class Source:
    """One function, as its text shows it."""

    digest: str | None  # None if it has no text, as when it was piped into Python
    reads: list[Chain]  # on the way to its result
    writes: list[Chain]
    checks: list[Chain]  # read only to raise an error, to wait or to log
    local_names: set[str]
    computed: set[str]  # attributes that it sets to what a call returned, which may differ every time


def digest(content: str | bytes) -> str:
    """A short text that stands for a long one."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:12]


@functools.lru_cache(maxsize=1024)
def read_source(code: CodeType) -> Source:
    """Comments, layout, error checks and logging are left out of the digest, as they change no result."""
    function = _find(code)
    if function is None:
        names = code.co_names + code.co_freevars + code.co_varnames
        return Source(None, [(name,) for name in names], [], [], set(code.co_varnames), set())

    nodes = list(ast.walk(function))
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    targets = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)]
    local_names = {node.id for node in targets if isinstance(node, ast.Name)} - shared
    local_names |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    writes = [_changed_by(node) for node in targets if not isinstance(node, ast.Name) or node.id in shared]

    body: list[ast.stmt] = [ast.Return(function.body)] if isinstance(function, ast.Lambda) else function.body
    whole = ast.Module(body, [])
    essentials = _Essentials().generic_visit(copy.deepcopy(whole))
    reads = list(dict.fromkeys(_chains_in(essentials)))
    checks = [chain for chain in _chains_in(whole) if chain not in reads]
    text = ast.unparse(essentials)
    return Source(digest(text), reads, list(filter(None, writes)), checks, local_names, _computed(nodes))


@functools.lru_cache(maxsize=16)
def _functions_in(text: str) -> list[_Function]:
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, kinds)]


def _find(code: CodeType) -> _Function | None:
    """The function's own node. `inspect.getsource` would give a lambda the whole of its line."""
    try:
        functions = _functions_in("".join(inspect.findsource(code)[0]))
    except OSError, SyntaxError:
        return None
    spots = [(line, column) for line, _, column, _ in code.co_positions() if line and column]

    def begins_here(node: _Function) -> bool:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        return first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name

    def fit(node: _Function) -> tuple[int, int]:
        """Of the lambdas on one line, it is the innermost whose body holds the code."""
        body = node.body if isinstance(node, ast.Lambda) else node
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return sum(start <= spot < end for spot in spots), node.col_offset

    return max(filter(begins_here, functions), key=fit, default=None)


def _called(node: ast.AST) -> str | None:
    """The last name of what an expression calls."""
    match node:
        case ast.Expr(value=call):
            return _called(call)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return None


def _stops(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or _called(statement) in _STOPS


class _Essentials(ast.NodeTransformer):
    """Drops the statements that can only stop a function, delay it or report on it."""

    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Assert() | ast.Pass() | ast.Expr(value=ast.Constant()):
                return None
            case ast.Expr() if _called(node) in _REPORTS:
                return None
            case ast.With([item], body) if _called(item.context_expr) == "open":
                if all(_called(statement) in ("write", "print") for statement in body):
                    return None
            case ast.If(orelse=[]):
                always_stops = _stops(node.body[-1]) and not any(isinstance(one, ast.Return) for one in ast.walk(node))
                self.generic_visit(node)
                return node if node.body and not always_stops else None
        return self.generic_visit(node)


def _chain(node: ast.AST) -> Chain:
    """Empty if the expression is anything else."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str() | int() as key)):
            start = _chain(owner)
            return (*start, key) if start else ()
    return ()


def _chains_in(node: ast.AST) -> Iterator[Chain]:
    if chain := _chain(node):
        yield chain
    else:
        for child in ast.iter_child_nodes(node):
            yield from _chains_in(child)


def _changed_by(target: ast.AST) -> Chain:
    """`table[obs] = 1` changes `table`."""
    while isinstance(target, ast.Attribute | ast.Subscript) and not _chain(target):
        target = target.value
    return _chain(target)


def _assignments(nodes: list[ast.AST]) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target with its value."""
    for node in nodes:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                yield from zip(targets, values)
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, value=ast.expr() as value):
                yield target, value


def _computed(nodes: list[ast.AST]) -> set[str]:
    attributes: set[str] = set()
    variables: set[str] = set()
    for target, value in _assignments(nodes):
        calls = {_called(part) for part in ast.walk(value) if isinstance(part, ast.Call)}
        names = {part.id for part in ast.walk(value) if isinstance(part, ast.Name)}
        if calls - _CONVERSIONS or names & variables:
            stored = [part for part in ast.walk(target) if isinstance(getattr(part, "ctx", None), ast.Store)]
            attributes |= {part.attr for part in stored if isinstance(part, ast.Attribute)}
            variables |= {part.id for part in stored if isinstance(part, ast.Name)}
    return attributes

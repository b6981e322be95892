"""Reading a level that is drawn as text."""

import itertools
import re

import numpy as np

from imitation_envs.envs.platformer import rules
from imitation_envs.envs.platformer.rules import MAX_COLUMNS, MAX_ENEMIES, ROWS

MAX_CHARACTERS = 100_000
SYMBOLS = {
    ".": rules.AIR,
    "#": rules.GROUND,
    "=": rules.BLOCK,
    "|": rules.PIPE,
    "o": rules.COIN,
    "w": rules.WALKER,
    "s": rules.SPIKY,
    "f": rules.FLYER,
    "P": rules.START,
    "G": rules.GOAL,
}
_FILE_HINT = "read a file with Path.read_text()"

Place = tuple[int, int]  # line and column in the text as given, from 1


def _refusal(place: Place, problem: str) -> ValueError:
    return ValueError(f"level, line {place[0]}, column {place[1]}: {problem}")


def _rows(text: str) -> list[tuple[Place, str]]:
    """Each line from the first that is not blank to the last, without the blanks round it, and where it begins."""
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff").rstrip())
    rows = [((number, len(line) - len(line.lstrip()) + 1), line.strip()) for number, line in enumerate(lines, 1)]
    return list(itertools.dropwhile(lambda row: not row[1], rows))


def _check_actors(tiles: np.ndarray, places: np.ndarray, end: Place) -> None:
    """`places` holds each cell's place in the text."""
    for kind, name in ((rules.START, "player 'P'"), (rules.GOAL, "goal 'G'")):
        found = places[tiles == kind]
        if len(found) == 0:
            raise _refusal(end, f"the text ends with no {name}; add one")
        if len(found) > 1:
            raise _refusal(found[1], f"a second {name}; keep only one")
    if np.nonzero(tiles == rules.GOAL)[0] <= np.nonzero(tiles == rules.START)[0]:
        raise _refusal(places[tiles == rules.GOAL][0], "the goal 'G' must lie to the right of the player 'P'")
    walkers = np.isin(tiles, (rules.WALKER, rules.SPIKY))
    supported = np.pad(tiles[:, :-1] >= rules.GROUND, ((0, 0), (1, 0)))
    if len(floating := places[walkers & ~supported]):
        raise _refusal(floating[0], "this enemy has nothing to stand on; put one of # = | under it")
    if len(enemies := places[walkers | (tiles == rules.FLYER)]) > MAX_ENEMIES:
        raise _refusal(enemies[MAX_ENEMIES], f"a level has at most {MAX_ENEMIES} enemies")


def read_level(text: str) -> np.ndarray:
    """The level's cells as (columns, ROWS), counted from the bottom left."""
    if not isinstance(text, str):
        raise TypeError(f"level must be the level's text, not a {type(text).__name__}; {_FILE_HINT}")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"level has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    rows = _rows(text)
    if not rows:
        raise _refusal((1, 1), "the text is blank; draw a level, or pass level=None for generated ones")
    if len(rows) > ROWS:
        raise _refusal(rows[ROWS][0], f"a level has at most {ROWS} lines")
    width = len(rows[0][1])
    tiles = np.zeros((min(width, MAX_COLUMNS), ROWS), np.uint8)
    places = np.zeros((*tiles.shape, 2), int)
    for y, ((line, first), symbols) in zip(reversed(range(len(rows))), rows):
        for x, symbol in enumerate(symbols[: len(tiles)]):
            if symbol not in SYMBOLS:
                mend = f"use one of {' '.join(SYMBOLS)}, with '.' for air" + f", or {_FILE_HINT}" * (len(rows) == 1)
                raise _refusal((line, first + x), f"unknown symbol {symbol!r}; {mend}")
            tiles[x, y], places[x, y] = SYMBOLS[symbol], (line, first + x)
        if width > MAX_COLUMNS:
            raise _refusal((line, first + MAX_COLUMNS), f"a level has at most {MAX_COLUMNS} columns")
        if len(symbols) != width:
            problem = f"this line has {len(symbols)} symbols and the first has {width}; fill with '.' for air"
            raise _refusal((line, first + min(len(symbols), width)), problem)
    _check_actors(tiles, places, end=(line, first + width))
    return tiles

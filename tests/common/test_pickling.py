"""A script's own functions and classes arrive whole in a process that has never seen the script."""

import subprocess
import sys

import pytest

SEND = """
import subprocess, sys
from imitation_envs.common import pickling
receive = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read())())"
subprocess.run([sys.executable, "-c", receive], input=pickling.dumps(task), check=True)
"""

LAZY_ANNOTATIONS = """
import dataclasses, functools, threading, typing
if typing.TYPE_CHECKING:
    from numpy.typing import NDArray

lock = threading.Lock()  # no function uses it, so it must stay behind
type Count = int

@dataclasses.dataclass
class Gain:
    size: NDArray

    def __call__(self, obs: NDArray, *, offset: Count = 1) -> NDArray:
        return self.size * obs + offset

class Pair(typing.NamedTuple):
    first: NDArray

def factorial(n: NDArray) -> typing.Missing:
    return n * factorial(n - 1) if n else 1

@functools.wraps(factorial)
def logged(n):
    return factorial(n)

def task(n: Count = 4, pair=Pair(2)):
    return Gain(pair.first)(logged(n)), factorial.__annotations__["n"]
"""

LAZY_IMPORTS = """
lazy import email.mime.text
lazy import json as j
lazy import not_installed
lazy import xml.dom.minidom
lazy import xml.etree.ElementTree
lazy from fractions import Fraction
email.__name__  # the package is now loaded here, but not its submodule

def task():
    try:
        not_installed.speed_up()
    except ImportError as error:
        missing = str(error)
    tags = xml.etree.ElementTree.fromstring("<a/>").tag + xml.dom.minidom.parseString("<b/>").firstChild.tagName
    return j.dumps(1), str(Fraction(2, 4)), tags, email.mime.text.MIMEText("c").get_payload(), missing
"""


def result_elsewhere(script):
    return subprocess.run([sys.executable, "-c", script + SEND], stdout=subprocess.PIPE, text=True).stdout.strip()


def test_annotations_need_not_be_valid_at_run_time():
    assert result_elsewhere(LAZY_ANNOTATIONS) == "(49, 'NDArray')"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy import is new in Python 3.15")
def test_lazy_imports_work_in_the_other_process():
    assert result_elsewhere(LAZY_IMPORTS) == str(("1", "1/2", "ab", "c", "No module named 'not_installed'"))

"""The demo shows what its words say."""

import re
import subprocess
import sys

from stack.cachetail import ROOT


def test_the_demo_removes_the_keys_that_it_should(journal):
    demo = subprocess.run(
        [sys.executable, ROOT / "tests/demo.py", journal], capture_output=True, text=True
    )

    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert re.findall(r"^    removed (\S+)$", demo.stdout, re.MULTILINE) == [
        "user:1",
        "user:email:ada@example.com",
        "user:2:orders",
        "product:7",
        "user:1:orders",
        "category:1:page:1",
        "category:1:page:2",
        "product:8",
        "category:2:page:1",
        "product:9",
    ]

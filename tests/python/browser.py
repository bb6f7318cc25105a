"""Opens a page in Chromium."""

import json
import re
import shutil
import subprocess
from html import unescape

import pytest

BROWSER = shutil.which("chromium")
needs_browser = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")

LEAVE = """document.body.innerHTML = "<pre></pre>"; $("pre").textContent = JSON.stringify(seen);"""


def visit(page, script, folder):
    """Runs a script that uses the page as a reader would, and gives what it noted in `seen`."""
    path = folder / "visited.html"
    path.write_text(f"{page}<script>{script}{LEAVE}</script>")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={folder}/profile"]
    done = subprocess.run([BROWSER, *options, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120)
    return json.loads(unescape(re.search("<pre>({.*})</pre>", done.stdout)[1]))

"""The commands that the manual gives."""
import re

from harness import ROOT


def blocks(page):
    return re.findall(r"(?ms)^```sh\n(.*?)^```$", (ROOT / page).read_text())


def script(*commands):
    """Stops at a failure, and ends what is left in the background."""
    return "\n".join(["set -eo pipefail", "trap 'kill $(jobs -p) 2>/dev/null || :; wait' EXIT",
                      *commands])

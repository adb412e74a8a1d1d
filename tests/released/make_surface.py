"""Makes `surface.json` from `files/`. It must run on the released commit, 91b1c37, and refuses other code.

PYTHONPATH=tests python -m released.make_surface
"""

import tempfile
from pathlib import Path

from released import declared, observed_commands, observed_servers, record

if __name__ == "__main__":
    record.require_released_code()
    surface = {name: section() for name, section in declared.SECTIONS.items()}
    for name, section in (observed_commands.SECTIONS | observed_servers.SECTIONS).items():
        with tempfile.TemporaryDirectory() as scratch:
            surface[name] = section(record.copy_files(Path(scratch)))
    record.write("surface", surface)

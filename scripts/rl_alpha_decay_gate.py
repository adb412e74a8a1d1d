#!/usr/bin/env python3
"""`tapewise gate`, under the name that flox users know. It takes the same flags."""

import sys

from tapewise.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "gate")
    main()

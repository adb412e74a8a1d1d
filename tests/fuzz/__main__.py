"""python -m fuzz TARGET [libFuzzer's flags]"""

import inspect
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

from tapewise.service.system.logs import configure_logs

from fuzz.targets import TARGETS, tolerant

# Not the packages that Numba compiles, which reads their bytecode.
_WATCHED = (
    *("replay.floxlog.segment", "replay.floxlog.metadata", "replay.floxlog.folder", "strategies.formulas."),
    *("strategies.bundles.bundle", "strategies.bundles.manifest", "strategies.bundles.networks"),
    *("strategies.settings", "service.persistence.", "service.adapters.", "service.execution.live.ledger"),
)


def watch_coverage():
    for name, module in list(sys.modules.items()):
        if name.removeprefix("tapewise.").startswith(_WATCHED):
            for owner in (module, *filter(inspect.isclass, vars(module).values())):
                for function in filter(inspect.isfunction, list(vars(owner).values())):
                    if function.__module__ == name:
                        atheris.instrument_func(function)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    configure_logs("critical", "text")
    with tempfile.TemporaryDirectory() as folder:
        target = tolerant(TARGETS[sys.argv.pop(1)](Path(folder)))
        target(b"")  # it compiles and imports, which would count as a hang
        watch_coverage()
        atheris.Setup(sys.argv, target)
        atheris.Fuzz()

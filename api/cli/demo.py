"""`tapewise demo`"""

from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli.gate import show_gate
from tapewise.cli.output import JsonFlag, print_json, print_summary, progress, say
from tapewise.cli.run import show_run

_REPORT = Path("artifacts", "demo.html")


def demo(
    report: Annotated[Path, typer.Option(help="Where to write the HTML report.")] = _REPORT,
    as_json: JsonFlag = False,
) -> None:
    """Train a policy on a synthetic tape, paper-trade it on another, gate it, and write a report."""
    from tapewise.jobs.results import Result
    from tapewise.service.daemon import run_daemon
    from tapewise.training.report.page import check_report_path
    from tapewise.workflows.datasets.tapes import TapeDataset
    from tapewise.workflows.demo import demo_run, demo_tape, train_demo_bundle
    from tapewise.workflows.gate import run_gate
    from tapewise.workflows.judging.judge import judge

    check_report_path(report)
    with progress("Training") as update:
        bundle, tape = train_demo_bundle(update), demo_tape()
    with progress("Trading") as update:
        summary = run_daemon(demo_run(bundle, tape), update)
    if summary["stopped_by"]:
        show_run("Paper run of the demo policy", summary, as_json)
        return
    with progress("Checking and judging") as update:
        gate = run_gate(bundle.stack, bundle.stack, tape, bundle=bundle)
        judgement = judge(TapeDataset([tape]).contender(bundle, bundle.stack()), progress=update)
    result = Result(judgement, "The demo policy", "a synthetic tape")
    if as_json:
        print_json(summary | {"gate": gate, "evaluation": result.to_dict(), "report": str(report)})
    else:
        show_run("Paper run of the demo policy, on a tape that it has not seen", summary, as_json)
        print()
        show_gate(gate)
        print()
        print_summary("The same run, judged", result._summary())
        print("\nThe tape is synthetic, with a planted signal: it proves nothing about real profit.")
    result.report(report)
    say(f"Wrote {report}")
    if not gate["passed"]:
        raise typer.Exit(1)

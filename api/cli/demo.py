"""`tapewise demo`"""

from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli.evaluate import show_evaluation
from tapewise.cli.gate import show_gate
from tapewise.cli.output import JsonFlag, print_json, progress, say
from tapewise.cli.run import show_run

_REPORT = Path("artifacts", "demo.html")


def demo(
    report: Annotated[Path, typer.Option(help="Where to write the HTML report.")] = _REPORT,
    as_json: JsonFlag = False,
) -> None:
    """Paper-trade a small trained policy on a synthetic tape, gate it, and write a report."""
    from tapewise.service.daemon import run_daemon
    from tapewise.training.evaluation.judge import judge
    from tapewise.training.report.page import check_report_path, write_report
    from tapewise.workflows.demo import demo_bundle, demo_run, demo_tape
    from tapewise.workflows.gate import run_gate

    check_report_path(report)
    bundle, tape = demo_bundle(), demo_tape()
    with progress("Trading") as update:
        summary = run_daemon(demo_run(bundle, tape), update)
    if summary["stopped_by"]:
        show_run("Paper run of the demo policy", summary, as_json)
        return
    with progress("Checking and judging") as update:
        gate = run_gate(bundle.stack, bundle.stack, tape, bundle=bundle)
        evaluation = judge(bundle, tape, bundle.stack(), progress=update)
    if as_json:
        print_json(summary | {"gate": gate, "evaluation": evaluation.figures, "report": str(report)})
    else:
        show_run("Paper run of the demo policy, on a tape that it has not seen", summary, as_json)
        print()
        show_gate(gate)
        print()
        show_evaluation("The same run, judged", evaluation.figures)
        print("\nThe tape is synthetic, with a planted signal: it proves nothing about real profit.")
    write_report(report, "The demo policy on a synthetic tape", evaluation.figures, [evaluation], tape)
    say(f"Wrote {report}")
    if not gate["passed"]:
        raise typer.Exit(1)

"""`numformer gradcheck`: compare hand-written gradients with finite differences."""

import argparse

_OWN_FILE = """\
To check your own code, give a .py file with a function `cases` that yields tuples:
    def cases(): yield MyLayer(), x, y            # or: yield function, gradient, x, y
A tuple may end in a dict of keyword options, such as {"hide": mask}.
"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "gradcheck",
        help="check hand-written gradients, and say what the mistake is",
        description="Compare hand-written gradients with finite differences.",
        epilog=_OWN_FILE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="NAME_OR_FILE",
        help="a component, such as attention, or your own .py file (default: every component)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from numformer.selfcheck import check_all

    verdicts = []
    for name, report in check_all(args.targets):
        if args.targets or not report.passed:
            print(report, end="\n\n", flush=True)
        else:
            count = len(report.rows)
            gradients = f"{count:3} gradient{'s,' if count != 1 else ', '}"
            print(f"{name:22}passed  {gradients} largest error {report.error:.1e}", flush=True)
        verdicts.append(report.passed)
    print(f"{sum(verdicts)} of {len(verdicts)} passed.")
    return 0 if all(verdicts) else 1

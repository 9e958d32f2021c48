"""`numformer gradcheck`: compare hand-written gradients with finite differences."""

import argparse

from numformer.cli.library_checks import check_all


def run(args: argparse.Namespace) -> int:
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

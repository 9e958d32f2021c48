"""`numformer course`"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from numformer.cli._shared import note, number
from numformer.errors import InputError

if TYPE_CHECKING:
    from numformer.cli._shared import Commands

_NO_SANDBOX = (
    "Students' code runs with limits on time and memory, but with your permissions: this is no "
    "security sandbox. Mark in a container or a spare account."
)


def add_parser(commands: Commands) -> None:
    summary = "for instructors: build a handout, mark a class, or make a Gradescope autograder"
    parser = commands.add_parser("course", help=summary, description=summary)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, summary: str, out: str = "") -> argparse.ArgumentParser:
        parser = actions.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=_ACTIONS[name])
        parser.add_argument("course", type=Path, metavar="COURSE_FILE", help="such as course.ini")
        if out:
            parser.add_argument("--out", type=Path, required=True, metavar=out, help="a new one")
        if out == "DIR":
            roster = "a CSV file with the columns id and name"
            parser.add_argument("--roster", type=Path, metavar="FILE", help=roster)
            parser.add_argument("--encoding", metavar="NAME", help="the roster's, such as gbk")
        return parser

    action("init", "write a course file, in which you choose exercises and points")
    action("handout", "write the folder to give out or, with a roster, one a student", "DIR")
    parser = action("mark", "mark a class: a CSV, feedback for each student, a summary", "DIR")
    parser.epilog = _NO_SANDBOX
    parser.add_argument(
        "submissions", type=Path, metavar="SUBMISSIONS", help="holds a folder or zip for each id"
    )
    parser.add_argument("--jobs", type=number(int), metavar="N", help="(default: one a core)")
    action("gradescope", "write an autograder to upload to Gradescope", "ZIP")


def init(args: argparse.Namespace) -> int:
    from numformer.exercises.course.course_file import example
    from numformer.exercises.folder import write_new

    if not write_new(args.course, example()):
        raise InputError(f"{args.course} is there already, and is left as it is")
    print(f"Wrote {args.course}. Choose exercises and points in it, and then run:")
    print(f"numformer course handout {args.course} --out handout")
    return 0


def handout(args: argparse.Namespace) -> int:
    from numformer.exercises.course.course_file import read_course
    from numformer.exercises.course.handout import write_handouts
    from numformer.exercises.course.roster import read_roster

    course = read_course(args.course)
    roster = args.roster and read_roster(args.roster, args.encoding)
    write_handouts(course, args.out, roster)
    what = f"a folder for each of {len(roster)} students" if roster else "the handout"
    print(f"Wrote {what} in {args.out}: {len(course.points)} exercises, {course.total:g} points.")
    return 0


def mark(args: argparse.Namespace) -> int:
    from numformer.exercises.course import reports
    from numformer.exercises.course.course_file import read_course
    from numformer.exercises.course.handout import require_empty
    from numformer.exercises.course.marking import Marked, mark_class
    from numformer.exercises.course.roster import read_roster
    from numformer.exercises.course.submissions import find_submissions

    course = read_course(args.course)
    roster = args.roster and read_roster(args.roster, args.encoding)
    submissions = find_submissions(args.submissions, roster)
    require_empty(args.out)
    args.out.mkdir(parents=True, exist_ok=True)  # if that cannot be done, say so before the work
    note(_NO_SANDBOX)
    done: list[Marked] = []

    def show(marked: Marked) -> None:
        done.append(marked)
        note(f"{len(done):4} of {len(submissions)}  {marked.student.id}: {marked.total:g}")

    marked = mark_class(course, submissions, args.jobs, show)
    reports.write_reports(course, marked, args.out)
    print(reports.summary(course, marked))
    print(f"Wrote marks.csv, summary.txt and feedback/ in {args.out}.")
    return 0


def gradescope(args: argparse.Namespace) -> int:
    from numformer.exercises.course.course_file import read_course
    from numformer.exercises.course.gradescope import write_autograder

    write_autograder(args.course, args.out)
    total = read_course(args.course).total
    print(f"Wrote {args.out}. Upload it to a programming assignment of {total:g} points.")
    return 0


_ACTIONS = {"init": init, "handout": handout, "mark": mark, "gradescope": gradescope}

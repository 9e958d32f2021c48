"""`numformer course`"""

import argparse

from numformer.classroom import reports
from numformer.classroom.course_file import example, read_course
from numformer.classroom.gradescope import write_autograder
from numformer.classroom.handout import require_empty, write_handouts
from numformer.classroom.marking import Marked, mark_class
from numformer.classroom.roster import read_roster
from numformer.classroom.submissions import find_submissions
from numformer.cli.arguments import NO_SANDBOX
from numformer.exercises.folder import write_new
from numformer.support.errors import InputError
from numformer.support.files import note


def init(args: argparse.Namespace) -> int:
    if not write_new(args.course, example()):
        raise InputError(f"{args.course} is there already, and is left as it is")
    print(f"Wrote {args.course}. Choose exercises and points in it, and then run:")
    print(f"numformer course handout {args.course} --out handout")
    return 0


def handout(args: argparse.Namespace) -> int:
    course = read_course(args.course)
    roster = args.roster and read_roster(args.roster, args.encoding)
    write_handouts(course, args.out, roster)
    what = f"a folder for each of {len(roster)} students" if roster else "the handout"
    print(f"Wrote {what} in {args.out}: {len(course.points)} exercises, {course.total:g} points.")
    return 0


def mark(args: argparse.Namespace) -> int:
    course = read_course(args.course)
    roster = args.roster and read_roster(args.roster, args.encoding)
    submissions = find_submissions(args.submissions, roster)
    require_empty(args.out)
    args.out.mkdir(parents=True, exist_ok=True)  # if that cannot be done, say so before the work
    note(NO_SANDBOX)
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
    write_autograder(args.course, args.out)
    total = read_course(args.course).total
    print(f"Wrote {args.out}. Upload it to a programming assignment of {total:g} points.")
    return 0

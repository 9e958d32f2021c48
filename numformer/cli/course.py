"""`numformer course`"""

import argparse
import tempfile
from pathlib import Path

from numformer.classroom import reports
from numformer.classroom.course_file import example, opened_course
from numformer.classroom.gradebook import plan_gradebook
from numformer.classroom.gradescope import write_autograder
from numformer.classroom.handout import require_empty, write_handouts
from numformer.classroom.marking import Marked, mark_class
from numformer.classroom.own_exercises import seal
from numformer.classroom.quiz import write_quizzes
from numformer.classroom.roster import Roster, read_roster
from numformer.classroom.submissions import opened_download
from numformer.cli.arguments import NO_SANDBOX
from numformer.exercises import starters
from numformer.exercises.folder import write_new
from numformer.exercises.syllabus import file_name
from numformer.support.errors import InputError
from numformer.support.files import note, refuse_to_replace


def init(args: argparse.Namespace) -> int:
    if not write_new(args.course, example()):
        raise InputError(f"{args.course} is there already, and is left as it is")
    print(f"Wrote {args.course}. Choose exercises and points in it, and then run:")
    print(f"numformer course handout {args.course} --out handout")
    return 0


def exercise(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="numformer-") as folder:
        sealed, shared = seal(args.file, Path(folder))
    rule = f" {file_name(sealed.name)}, as students get it ".center(88, "-")
    print(f"{rule}\n{starters.starter(sealed)}{'-' * 88}\n")
    cases = len({(probe.target, probe.claim) for probe in sealed.probes if not probe.edge})
    print("The solution passes, and the starter fails.")
    if shared:
        print(f"Mind that the handout holds {', '.join(shared)}, which the solution uses too.")
    print(f"It has {cases} ordinary case(s) and {len(sealed.hints)} hint(s). To set it, add:\n")
    print(f"[course]\nown_exercises = {args.file}\n\n[points]\n{sealed.name} = 5")
    return 0


def handout(args: argparse.Namespace) -> int:
    roster = _roster(args)
    with opened_course(args.course) as course:
        write_handouts(course, args.out, roster.students if roster else None)
    what = f"a folder for each of {len(roster.students)} students" if roster else "the handout"
    print(f"Wrote {what} in {args.out}: {len(course.points)} exercises, {course.total:g} points.")
    return 0


def mark(args: argparse.Namespace) -> int:
    roster = _roster(args)
    require_empty(args.out)
    with (
        opened_course(args.course) as course,
        opened_download(args.submissions, roster, course.due) as download,
    ):
        submissions = download.submissions
        gradebook = plan_gradebook(course, roster or download.as_roster(), args.column)
        args.out.mkdir(
            parents=True, exist_ok=True
        )  # if that cannot be done, say so before the work
        note(NO_SANDBOX)
        done: list[Marked] = []

        def show(marked: Marked) -> None:
            done.append(marked)
            note(f"{len(done):4} of {len(submissions)}  {marked.student.id}: {marked.total:g}")

        marked = mark_class(course, submissions, args.jobs, show)
    assumed = [f"The roster is {roster.origin}." if roster else "Each name is taken for an id."]
    summary = reports.summary(
        course, marked, download.strays, [*assumed, *download.assumed, gradebook.describe()]
    )
    reports.write_reports(course, marked, summary, args.out)
    gradebook.write(marked, args.out / "gradebook.csv")
    print(summary)
    print(f"Wrote gradebook.csv, marks.csv, summary.txt and feedback/ in {args.out}.")
    return 0


def quiz(args: argparse.Namespace) -> int:
    roster = _roster(args)
    assert roster
    require_empty(args.out)
    with opened_course(args.course) as course:
        write_quizzes(course, roster.students, args.out, args.secret)
    print(f"Wrote {len(roster.students)} quizzes in {args.out}. Print all.html, and keep key.html.")
    if not args.secret:
        note(
            "numformer: the handout holds the course's seed, so a student could write this key "
            "too. For a quiz that counts, add --secret WORD."
        )
    return 0


def gradescope(args: argparse.Namespace) -> int:
    refuse_to_replace(args.out, args.overwrite)
    roster = _roster(args)
    with opened_course(args.course) as course:
        write_autograder(args.course, course, roster.students if roster else [], args.out)
    print(f"Wrote {args.out}. Upload it to a programming assignment of {course.total:g} points.")
    return 0


def _roster(args: argparse.Namespace) -> Roster | None:
    if not args.roster:
        return None
    roster = read_roster(
        args.roster, args.encoding, args.id_column, separator=args.separator, sheet=args.sheet
    )
    note(f"roster: {len(roster.students)} students from {roster.origin}")
    return roster

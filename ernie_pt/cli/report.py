"""Write one HTML page with the curves of runs, finished or not, and the options in which they differ."""

from ernie_pt.jobs.common.out_file import is_stream
from ernie_pt.jobs.report import ReportOptions as Options
from ernie_pt.jobs.report import report
from ernie_pt.text.printing import visible


def run(options: Options) -> None:
    page = report(options)
    if not is_stream(page):  # which may be standard output itself
        print(visible(str(page)))

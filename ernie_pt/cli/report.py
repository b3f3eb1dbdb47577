"""Write one HTML page with the curves of runs, finished or not, and the options in which they differ."""

from ernie_pt.jobs.report import ReportOptions as Options
from ernie_pt.jobs.report import report


def run(options: Options) -> None:
    print(report(options))

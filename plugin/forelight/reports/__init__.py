"""Self-contained HTML reports.

report = Report("Title", "A line under it")
report.headline({"Accuracy": "0.94"})
report.section("Results", "A paragraph.")
report.table([{"model": "forest", "accuracy": 0.94}])
report.figure(confusion_figure(confusion(truth, predicted, labels), labels), "Rows are the truth.")
report.write(path)
"""

from forelight.reports.classes import class_scores, confusion, confusion_figure
from forelight.reports.figures import COLOURS, new_figure
from forelight.reports.page import Report

__all__ = ["COLOURS", "Report", "class_scores", "confusion", "confusion_figure", "new_figure"]

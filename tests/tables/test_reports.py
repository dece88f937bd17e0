from lxml import html

from forelight.reports import Report, class_scores, confusion, confusion_figure


def test_class_scores():
    counts = confusion("aaab", "aabb", ["a", "b", "c"])
    assert counts.tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    first, _, unseen = class_scores(counts, ["a", "b", "c"])
    assert first == {"class": "a", "n": 3, "precision": 1, "recall": 2 / 3, "f1": 0.8}
    assert unseen["f1"] is None


def test_a_report_shows_text_as_text_and_fetches_nothing():
    labels = ["<script>x</script>", "$\\nonsense{$"]
    counts = confusion(labels, labels, labels)
    report = Report(labels[0])
    report.section(labels[0], labels[1])
    report.table(class_scores(counts, labels))
    report.figure(confusion_figure(counts, labels), labels[0])
    page = html.fromstring(report.html())
    assert not page.xpath("//script")
    assert page.xpath("//td")[0].text == labels[0]
    assert {link.partition(":")[0] for link in page.xpath("//@src | //@href")} == {"data", "#section-1"}

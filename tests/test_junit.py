"""The --junitxml file of `compare`, as Jenkins and GitLab read it."""

import re
from types import SimpleNamespace
from xml.etree import ElementTree

from tfidf_spec.reporting.junit import JUnitFile

# The schema of Jenkins's xUnit plugin, junit-10.xsd, rejects any other attribute of these elements.
ALLOWED_ATTRIBUTES = {
    "testsuites": {"name", "time", "tests", "failures", "errors"},
    "testcase": {"name", "time", "classname", "group"},
    "failure": {"type", "message"},
}


def test_compare_writes_required_attributes_and_times(cli, tmp_path):
    (tmp_path / "c.txt").write_text("aa aa bb\nbb cc\n")
    flags = ["--set=sublinear_tf=true", "--junitxml=out.xml"]
    assert cli("compare", "small:Log1p", "c.txt", *flags).exit_code == 1
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    [suite] = root
    finding, verdict = suite
    assert suite.attrib.keys() >= {"name", "tests", "failures", "errors"}
    for element in (root, finding, verdict, *finding, *verdict):
        assert element.attrib.keys() <= ALLOWED_ATTRIBUTES[element.tag]
    assert re.fullmatch(r"\d+\.\d{3}", verdict.get("time"))
    assert float(verdict.get("time")) > float(finding.get("time")) == 0
    assert root.get("time") == suite.get("time") == verdict.get("time")


def test_repeated_titles_get_distinct_names(tmp_path):
    titles = ["tf.count", "tf.count", "tf.count in 題名", "tf.count in 本文", "tf.count"]
    findings = [SimpleNamespace(title=title) for title in titles]
    verdict = SimpleNamespace(findings=findings, new_findings=findings, exit_code=1)
    JUnitFile(tmp_path / "out.xml").write_verdict(verdict)
    names = [case.get("name") for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")]
    assert names == [
        "tf.count",
        "tf.count (2)",
        "tf.count in 題名",
        "tf.count in 本文 (2)",
        "tf.count (3)",
        "verdict",
    ]

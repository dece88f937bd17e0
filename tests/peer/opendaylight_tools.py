"""Java 21 and OpenDaylight's jars. Run this file to fetch them ahead of the tests."""

import subprocess
import sys
from pathlib import Path

from forelight.studies.cluster_tools import install

HERE = Path(__file__).with_name("opendaylight")
PACKAGES, PREFIX = {"openjdk": "21.0.10"}, Path(sys.prefix) / "java"
JAVA = PREFIX / "lib" / "jvm" / "bin" / "java"


def class_path(mvn="mvn"):
    """Maven keeps what it has fetched, so this is quick the second time."""
    install(PACKAGES, PREFIX)
    command = [mvn, "-B", "-q", "-f", HERE / "pom.xml", "dependency:build-classpath"]
    listed = PREFIX / "opendaylight.classpath"
    options = ["-DincludeScope=runtime", f"-Dmdep.outputFile={listed}"]
    subprocess.run([*command, *options], check=True)
    return listed.read_text()


if __name__ == "__main__":
    class_path()

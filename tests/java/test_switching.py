"""The manual's snippets switch a project that uses DJL and langchain4j."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

PROJECT = Path(__file__).with_name("project")
ROOT = Path(__file__).resolve().parents[2]
MANUAL = (ROOT / "docs" / "java.md").read_text()
POM = (PROJECT / "pom.xml").read_text()


def snippet(language, word):
    return next(code for code in re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL) if word in code)


def run(*command, cwd):
    # DJL otherwise reports to its makers.
    environment = os.environ | {"OPT_OUT_TRACKING": "true", "DJL_OFFLINE": "true"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


@pytest.fixture(scope="module")
def jar(build_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jar")
    shutil.copy(build_folder / "java" / "ferrule.jar", folder)
    run(*shlex.split(snippet("sh", "install-file")), "--batch-mode", cwd=folder)
    return folder / "ferrule.jar"


def maven_class_path(folder, added):
    (folder / "pom.xml").write_text(POM.replace("<!-- SNIPPET -->", added))
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
    run("mvn", "--batch-mode", "--quiet", goal, "-Dmdep.outputFile=class-path", cwd=folder)
    return (folder / "class-path").read_text().split(":")


def assert_only_ferrule(class_path, jar):
    (runtime,) = (Path(path) for path in class_path if "com/microsoft/onnxruntime" in path.replace(".", "/"))
    assert runtime.read_bytes() == jar.read_bytes()


def test_maven(jar, build_folder, tmp_path):
    def results(class_path):
        model = build_folder / "tests/ort/models/split.onnx"
        done = run("java", "-cp", ":".join(class_path), PROJECT / "Libraries.java", model, cwd=tmp_path)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    before, after = maven_class_path(tmp_path, ""), maven_class_path(tmp_path, snippet("xml", "dependencyManagement"))
    assert_only_ferrule(after, jar)
    (expected, _), (found, log) = results(before), results(after)
    assert found[0] == expected[0] == [-9, 0, -49] and "class path" not in log
    np.testing.assert_allclose(found[1], expected[1], atol=1e-5)
    assert "ONNX Runtime's jar is on the class path too" in results([str(jar), *before])[1]


@pytest.mark.conda("gradle")
def test_gradle(jar, tmp_path):
    libraries = re.findall(
        r"<dependency>\s*<groupId>(.*)</groupId>\s*<artifactId>(.*)</artifactId>\s*<version>(.*)</version>", POM
    )
    # Maven has fetched them, with its user's settings.
    maven_class_path(tmp_path, "")
    dependencies = "\n".join(f"implementation '{':'.join(library)}'" for library in libraries)
    (tmp_path / "settings.gradle").touch()
    (tmp_path / "build.gradle").write_text(f"""
        plugins {{ id 'java' }}
        dependencies {{ {dependencies} }}
        {snippet("groovy", "force")}
        repositories {{ mavenCentral() }}
        tasks.register('classPath') {{ doLast {{ println configurations.runtimeClasspath.asPath }} }}""")
    printed = run(ROOT / "build/gradle/bin/gradle", "--no-daemon", "--quiet", "classPath", cwd=tmp_path).stdout
    assert_only_ferrule(printed.strip().split(":"), jar)

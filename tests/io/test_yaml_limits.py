"""Files of settings that would take all of a machine's memory or time."""

import subprocess
import sys

import pytest

from glst.errors import GlstError
from glst.forecast.settings import Study
from glst.io.yaml_files import read_yaml

# The kernel ends the process if it passes either cap, so a missing check fails and harms nothing else.
UNDER_CAPS = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from glst.errors import GlstError
from glst.io.yaml_files import read_yaml
try:
    str(read_yaml(pathlib.Path(sys.argv[1])))
except GlstError as error:
    print(error)
"""


def growing(first, later, count):
    """Lines in which each anchor is made of aliases, written `*`, of the anchor before it."""
    lines = [f"a{n}: &a{n} {later.replace('*', f'*a{n - 1}')}" for n in range(1, count)]
    return "\n".join([f"a0: &a0 {first}", *lines])


HOSTILE = {
    "lists of aliases": (growing("[x]", "[*, *, *, *, *, *, *, *, *]", 12), "aliases"),
    "merged mappings": (growing("{x: 1}", "{<<: [*, *, *, *, *, *, *, *, *]}", 9), "aliases"),
    "one long text many times": (f"a: &a {'x' * 200_000}\nb: [{'*a, ' * 10_000}]", "aliases"),
    "its own alias": ("train: &a [*a]", "inside its own anchor on line 1"),
    "brackets": ("mesh: a\ntrain: " + "[" * 3000 + "]" * 3000, "levels deep on line 2"),
    "indents": ("".join(f"{' ' * n}a:\n" for n in range(600)), "levels deep"),
    "nested aliases": (growing("x", "[*]", 3000), "levels deep"),
    "a long file": ("a: 1\n" + "# text\n" * 100_000, "over 500 kB"),
}


def refusal_of(path):
    done = subprocess.run(
        [sys.executable, "-c", UNDER_CAPS, path], capture_output=True, text=True, check=True
    )
    return done.stdout


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_files_are_refused_within_caps(kind, tmp_path):
    text, reason = HOSTILE[kind]
    (tmp_path / "run.yaml").write_text(text)
    assert reason in refusal_of(tmp_path / "run.yaml")


def test_a_huge_file_is_not_read_whole(tmp_path):
    with (tmp_path / "run.yaml").open("wb") as file:
        file.truncate(2**32)
    assert "over 500 kB" in refusal_of(tmp_path / "run.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ordinary_aliases_and_long_lists_are_read(encoding, tmp_path):
    files = [f"weather/{day:05}.nc" for day in range(10_000)]
    text = f"forcing: &own {{path: {files}, units: {{t: °C}}}}\ntarget: {{<<: *own, wide: lst}}"
    (tmp_path / "run.yaml").write_text(text, encoding=encoding)
    assert read_yaml(tmp_path / "run.yaml")["target"] == {"path": files, "units": {"t": "°C"}, "wide": "lst"}


@pytest.mark.parametrize("value", ["!!bool maybe", "!!timestamp soon", "!!int ''", "!!python/name:os.getcwd"])
def test_bad_tags_are_refused(value, tmp_path):
    (tmp_path / "run.yaml").write_text(f"train: {value}")
    with pytest.raises(GlstError, match="not valid YAML"):
        read_yaml(tmp_path / "run.yaml")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seeds", 10**12),
        ("seeds", range(10**12)),
        ("seeds", [10**30]),
        ("months", range(10**12)),
        ("window", 10**12),
        ("hide", {"share": 0.5, "run": 10**12}),
        ("recipe", {"epochs": 10**12}),
        ("recipe", {"units": 10**12}),
    ],
)
def test_a_studys_sizes_have_limits(key, value):
    study = {"data": "lake.csv", "train": 2001, "validation": 2002, "test": 2003}
    Study.read(study)
    with pytest.raises(GlstError, match=f"`{key}"):
        Study.read(study | {key: value})

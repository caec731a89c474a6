import subprocess
import sys

from napari_her2.writing import staged

EXPORT = """
import sys
from pathlib import Path
from napari_her2.writing import staged
with staged(Path(sys.argv[1])) as folder:
    (folder / "half.csv").touch()
    print(flush=True)
    input()
"""


def test_the_next_export_removes_what_a_killed_one_left_but_not_a_running_ones_files(tmp_path):
    def export():
        with staged(tmp_path) as folder:
            (folder / "whole.csv").touch()
        return sorted(path.name for path in tmp_path.rglob("*.csv"))

    with subprocess.Popen(
        [sys.executable, "-c", EXPORT, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert export() == ["half.csv", "whole.csv"]
        other.kill()
    export()
    assert [path.name for path in tmp_path.iterdir()] == ["whole.csv"]

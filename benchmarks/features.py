"""Each analysis on a small and a large input, through the API, the command line and the panel."""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from measuring import COMMAND, process, seconds, show

ASSAYS = {"segment": "metastasis", "grade": "ihc", "count": "ish"}


def through_the_panel(verb: str, path: str, kit: str) -> dict[str, float]:
    """The click comes three seconds after the slide is on screen."""
    import napari
    from qtpy.QtWidgets import QApplication

    from napari_her2.gui.launch import dock_panel

    def wait(condition) -> None:
        while not condition():
            QApplication.processEvents()
            time.sleep(0.01)

    viewer, panels = napari.Viewer(), []
    viewer.window.resize(1366, 740)
    QApplication.processEvents()
    figures = {"panel_s": seconds(lambda: (panels.append(dock_panel(viewer)), QApplication.processEvents()))}
    running, shown = panels[0].running, []
    panels[0].files.open_paths([Path(path)])
    panels[0].pages["ish"].kit.follow(kit)
    ready = time.perf_counter() + 3
    wait(lambda: time.perf_counter() > ready)
    began = time.perf_counter()
    running.buttons[ASSAYS[verb]].click()
    job = running.job
    job.ticked.connect(lambda: job.progress.preview and job.progress.done and shown.append(time.perf_counter()))
    wait(lambda: running.job is None)
    if job.error:
        raise job.error
    shown.append(time.perf_counter())
    viewer.close()
    return figures | {"first_result_s": shown[0] - began, "done_s": shown[-1] - began}


def main(options: argparse.Namespace) -> None:
    from inputs import ihc_slide, ish_field, node_slide

    from napari_her2 import count_signals, grade_ihc, load_model, segment_metastases

    show("--help", {"seconds": seconds(lambda: process(*COMMAND, "--help"), 5)})
    folder = options.inputs
    work = [("segment", node_slide(folder, *size), "", segment_metastases, "metastasis") for size in ((1, 2), (5, 6))]
    work += [("grade", ihc_slide(folder, side), "", grade_ihc, "ihc") for side in (1, 10)]
    for kit, repeats in (("pathvysion", 1), ("ventana", 1), ("pathvysion", 4)):
        work.append(("count", ish_field(folder, kit, repeats), kit, partial(count_signals, kit=kit), "nuclei"))
    for verb, path, kit, analyse, model in work:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["NAPARI_HER2_CASES"], case = scratch, Path(scratch) / "case"
            call = partial(analyse, path, model=load_model(model, options.device))
            first = seconds(call)
            figures = {"api_s": first if first > 2 else seconds(call, 5)}
            arguments = [path, "--case", case, "--device", options.device, *["--kit", kit] * bool(kit)]
            figures["command_s"] = process(*COMMAND, verb, *arguments)["process_s"]
            figures["show_s"] = process(*COMMAND, "show", case)["process_s"]
            figures["export_s"] = process(*COMMAND, "export", case, "--to", Path(scratch) / "out")["process_s"]
            panel = process(sys.executable, __file__, verb, path, kit)
            show(f"{verb} {path.name}", figures | {key: panel[key] for key in ("panel_s", "first_result_s", "done_s")})


if __name__ == "__main__":
    print(json.dumps(through_the_panel(*sys.argv[1:])))

"""Reject the false finds on one real node, fine-tune, and print what that does to the other node and to PatchCamelyon.

MODEL must never have seen the slide: `python recipes/metastasis.py DATA MODEL --steps 3000 800 --without-benign`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import shapely
from metastasis_images import HELD_OUT_NODE

from napari_her2 import load_model, open_case, open_slide, segment_metastases
from napari_her2.progress import finish
from napari_her2.retraining.assessing import assess
from napari_her2.retraining.job import Plan, train_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    options = parser.parse_args()
    slide = open_slide(options.data / "benign-nodes.tif")
    other = shapely.box(HELD_OUT_NODE[1].start, HELD_OUT_NODE[0].start, slide.width, slide.height)
    with tempfile.TemporaryDirectory() as folder:
        case, new = open_case(Path(folder) / "case", create=True), Path(folder) / "new.safetensors"
        segment_metastases(slide, case, roi=shapely.box(0, 0, slide.width, slide.height) - other, model=options.model)
        review = case.review(slide)
        print(f"rejecting {len(review.result.deposits)} deposits and {len(review.result.candidates)} candidates")
        for find in review.result.finds:
            review.reject(find)
        start = time.monotonic()
        report = finish(train_model(Plan("metastasis", (case.folder,), new, options.model, minutes=3)))
        print(f"{report['steps']} steps in {time.monotonic() - start:.0f} s.", *report["summary"])
        for name, model in (("old", load_model(options.model)), ("new", load_model(new))):
            result = segment_metastases(slide, roi=other, model=model)
            figures = finish(assess("metastasis", [options.data / "pcam-valid.zip"], model, None)).figures
            print(
                f"{name}: {len(result.deposits)} deposits of {result.tumour_mm2:.4f} mm², "
                f"{sum(find.area_mm2 for find in result.finds):.4f} mm² with the {len(result.candidates)} candidates; "
                f"AUC {figures['auc']:.4f}, sensitivity {figures['sensitivity']:.4f}"
            )


if __name__ == "__main__":
    main()

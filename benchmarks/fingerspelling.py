"""ADDA's experiment across modalities, on hands in place of NYUD's furniture.

    python -m benchmarks.fingerspelling dataset5/A hands && dabench data add hands hands

The input is one signer of Pugeault and Bowden's "Spelling it out" (ICCV Workshops 2011): a Kinect
video of each of 24 letters. The source is the first half of each video in colour, and the target
is the second half in depth. So no moment is in both.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

EVERY = 4  # neighbouring frames hardly differ
HAND_DEPTH = 150  # in millimetres


def nearness(millimetres: np.ndarray) -> Image.Image:
    """White at the nearest point, and black behind the hand or where the Kinect saw nothing."""
    seen = millimetres > 0
    behind = (millimetres - np.percentile(millimetres[seen], 1)) / HAND_DEPTH
    return Image.fromarray((255 * seen * (1 - behind.clip(0, 1))).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("signer", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    for letter in sorted(options.signer.iterdir()):
        colours, depths = (sorted(letter.glob(f"{kind}_*.png")) for kind in ("color", "depth"))
        for domain in "rgb", "depth":
            (options.out / domain / letter.name).mkdir(parents=True, exist_ok=True)
        for file in colours[: len(colours) // 2 : EVERY]:
            shutil.copy(file, options.out / "rgb" / letter.name)
        for file in depths[len(depths) // 2 + EVERY :: EVERY]:
            image = nearness(np.asarray(Image.open(file)))
            image.save(options.out / "depth" / letter.name / file.name)


if __name__ == "__main__":
    main()

"""Writers of each publisher's exact format. Most return the images and labels that they wrote."""

import bz2
import gzip
import struct

import h5py
import numpy as np
from PIL import Image
from scipy.io import savemat

from dabench.seeds import derive_seed


def noise(name, *shape):
    return np.random.RandomState(derive_seed(0, name)).randint(256, size=shape, dtype=np.uint8)


def write(path, content):
    """Text, bytes or an image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def _splits(name, train, *shape):
    return {
        split: (noise(name + split, count, *shape), np.arange(count) % 10)
        for split, count in (("train", train), ("test", 10))
    }


def write_mnist(folder, train=20):
    splits = _splits("mnist", train, 28, 28)
    for prefix, (images, labels) in zip(("train", "t10k"), splits.values(), strict=True):
        content = struct.pack(">4I", 2051, *images.shape) + images.tobytes()
        write(folder / f"{prefix}-images-idx3-ubyte.gz", gzip.compress(content, 1))
        content = struct.pack(">2I", 2049, len(labels)) + bytes(labels.tolist())
        write(folder / f"{prefix}-labels-idx1-ubyte.gz", gzip.compress(content))
    return splits


def write_usps(folder):
    splits = _splits("usps", 20, 16, 16)
    for name, (images, labels) in zip(("usps.bz2", "usps.t.bz2"), splits.values(), strict=True):
        text = ""
        for image, label in zip(images, labels, strict=True):
            pairs = (f"{i}:{value / 127.5 - 1:.6f}" for i, value in enumerate(image.flat, 1))
            text += f"{label + 1} {' '.join(pairs)} \n"
        write(folder / name, bz2.compress(text.encode()))
    return splits


def write_svhn(folder, prefix="", zero=10):
    splits = _splits(f"{prefix}svhn", 20, 32, 32, 3)
    folder.mkdir(parents=True, exist_ok=True)
    for split, (images, labels) in splits.items():
        content = {"X": images.transpose(1, 2, 3, 0), "y": np.where(labels, labels, zero)[:, None]}
        savemat(folder / f"{prefix}{split}_32x32.mat", content, do_compression=True)
    return splits


def write_syn_numbers(folder):
    return write_svhn(folder, "synth_", zero=0)


def write_mnist_m(folder):
    splits = _splits("mnist_m", 20, 32, 32, 3)
    for split, (images, labels) in splits.items():
        for i, image in enumerate(images):
            write(folder / f"mnist_m/mnist_m_{split}/{i:08}.png", image)
        lines = (f"{i:08}.png {label}\n" for i, label in enumerate(labels))
        write(folder / f"mnist_m/mnist_m_{split}_labels.txt", "".join(lines))
    # The reader must cut off the border of 2 pixels.
    return {split: (images[:, 2:30, 2:30], labels) for split, (images, labels) in splits.items()}


def write_syn_signs(folder):
    images, labels = noise("syn_signs", 21, 40, 40, 3), np.arange(21) % 3 * 21
    for i, image in enumerate(images):
        write(folder / f"synthetic_data/train/{i}.png", image)
    lines = (f"train/{i}.png {label} 0.37\n" for i, label in enumerate(labels))
    write(folder / "synthetic_data/train_labelling.txt", "".join(lines))
    return {"train": (images, labels)}


def write_gtsrb_table(table, folder, signs):
    """`signs` maps file names to classes. Each image is a sign of 40 × 40 inside a black border."""
    lines, images = ["Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"], []
    for name, label in signs.items():
        images.append(noise(f"{folder.name}/{name}", 40, 40, 3))
        write(folder / name, np.pad(images[-1], ((6, 5), (5, 7), (0, 0))))
        lines.append(f"{name};52;51;5;6;45;46;{label}")
    write(table, "\r\n".join(lines) + "\r\n")
    return images


def write_gtsrb(folder, top="GTSRB/Final_Training/Images", tracks=5):
    images, labels = [], []
    names = [f"{track:05}_{frame:05}.ppm" for track in range(tracks) for frame in range(3)]
    for label in (0, 21, 42):
        place = folder / top / f"{label:05}"
        images += write_gtsrb_table(
            place / f"GT-{label:05}.csv", place, dict.fromkeys(names, label)
        )
        labels += [label] * len(names)
    return {"train": (images, labels)}


def write_gtsrb_test(folder):
    signs = {"00000.ppm": 16, "00001.ppm": 1}
    place = folder / "GTSRB/Final_Test/Images"
    return {
        "train": (write_gtsrb_table(folder / "GT-final_test.csv", place, signs), signs.values())
    }


def write_gtsrb_as_on_kaggle(publishers, folder, start=""):
    """The publisher's images as PNG, with one table per split whose paths begin with `start`."""
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path"
    tables = {"Train": [header], "Test": [header]}
    for table in sorted(publishers.rglob("GT-*.csv")):
        split = "Test" if "test" in table.name else "Train"
        images = publishers / "GTSRB/Final_Test/Images" if split == "Test" else table.parent
        for line in table.read_text().splitlines()[1:]:
            name, *fields = line.split(";")
            prefix = "" if split == "Test" else f"{fields[-1]}/{int(fields[-1]):05}_"
            path = f"{split}/{prefix}{name.replace('.ppm', '.png')}"
            write(folder / path, np.asarray(Image.open(images / name)))
            tables[split].append(",".join([*fields, start + path]))
    for split, lines in tables.items():
        write(folder / f"{split}.csv", "\n".join(lines))


def write_pictograms(folder):
    """Red, green and blue in turn, inside a transparent margin of another colour."""
    for label in range(43):
        pictogram = np.full((30, 30, 4), (255, 255, 255, 0), np.uint8)
        pictogram[10:20, 10:20] = (*(255 * np.eye(3)[label % 3]), 255)
        write(folder / f"{label}.png", pictogram)


def write_bsds(folder):
    """Plain grey photos: two for training, and one for testing."""
    for name, grey in {"train/1": 60, "train/2": 200, "test/3": 130}.items():
        write(folder / f"BSR/BSDS500/data/images/{name}.jpg", np.full((40, 50, 3), grey, np.uint8))


NYUD_NAMES = ("wall", "chair", "night stand", "toilet paper", "garbage bin")


def write_nyud(folder, frames=4):
    """Each frame shows a wall, four chairs, a night stand, toilet paper and a bin, each flat.

    An object's colour is (frame, label, instance), and its depth grows with all three.
    """
    labels, instances = np.ones((480, 640), np.uint16), np.ones((480, 640), np.uint8)
    objects = [(2, 1), (2, 2), (2, 3), (2, 4), (3, 1), (4, 1), (5, 1)]
    for place, (label, instance) in enumerate(objects):
        box = np.s_[200:260, 20 + 80 * place : 80 + 80 * place]  # the first overlaps the border
        labels[box], instances[box] = label, instance
    images = np.stack(
        [np.dstack([np.full_like(instances, f), labels, instances]) for f in range(frames)]
    )
    depths = np.stack([1 + f / 20 + labels / 2 + instances / 10 for f in range(frames)])
    images[:, :, :40], depths[:, :, :40] = 255, 9
    layers = {
        "images": images.astype(np.uint8),
        "depths": depths.astype(np.float32),
        "rawDepths": depths.astype(np.float32),
        "labels": np.stack([labels] * frames),
        "instances": np.stack([instances] * frames),
    }
    return write_labelled_mat(folder, layers, NYUD_NAMES)


def write_labelled_mat(folder, layers, names):
    """As MATLAB 7.3 saves it: axes reversed, and names as a row of references to columns."""
    path = write(folder / "nyu_depth_v2_labeled.mat", b"")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, layer in layers.items():
            file[name] = np.stack([frame.T for frame in layer])
        for at, name in enumerate(names):
            file[f"#refs#/{at}"] = np.array([[ord(letter)] for letter in name], np.uint16)
        references = [[file[f"#refs#/{at}"].ref for at in range(len(names))]]
        file.create_dataset("names", data=references, dtype=h5py.ref_dtype)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def write_linemod(folder, objects=("ape", "benchviseblue"), views=6):
    """Each object is rendered and photographed from the same views, 10 cm before a wall."""
    angles = [(0.2 * (view + 1), 0.9 * view - 2) for view in range(views)]
    write(folder / "camPositionsElAz.txt", "".join(f"{el:e} {az:e}\n" for el, az in angles))
    write(folder / "camOrientations.txt", "0.000000e+00 0.000000e+00\n")
    for name in objects:
        for view, (elevation, azimuth) in enumerate(angles):
            colour = np.tile(noise(f"{name}{view}", 3), (480, 640, 1))
            write(folder / f"{name}/train/img{view + 1:04}.png", colour)
            depth = np.full((480, 640), 50 / 200 * 2**16, np.uint16)
            write(folder / f"{name}/train/dpt{view + 1:04}.png", depth)

            around = np.cos(elevation) * np.array([np.sin(azimuth), np.cos(azimuth)])
            forward = np.array([*-around, np.sin(elevation)])
            right = np.array([np.cos(azimuth), -np.sin(azimuth), 0])
            rotation = np.array([right, np.cross(forward, right), forward])
            translation = (0, 0, 90) - rotation @ (0, 0, -5)
            millimetres = np.full((480, 640), 1000, "<u2")
            millimetres[230:250, 310:340] = 0  # the sensor leaves holes
            data = folder / name / "data"
            write(data / f"color{view}.jpg", colour)
            write(data / f"depth{view}.dpt", struct.pack("<2i", 480, 640) + millimetres.tobytes())
            np.savetxt(data / f"rot{view}.rot", rotation, "%.6f", header="3 3", comments="")
            np.savetxt(data / f"tra{view}.tra", translation, "%.6f", header="1 3", comments="")

"""The smallest files that pass for scanners' own formats."""

import struct

import imagecodecs
import numpy as np
import tifffile


def leica(path, pixels, x, y):
    """A scan at 0.5 µm a pixel, with its corner at (x, y) of a canvas 2,048 pixels square."""

    def image(name, index, side, view, left, top):
        return f"""<image name="{name}" uuid="{name}"><creationDate>2020-01-01T00:00:00Z</creationDate>
        <device model="m" version="1"/><pixels sizeX="{side}" sizeY="{side}">
        <dimension sizeX="{side}" sizeY="{side}" r="0" ifd="{index}"/></pixels>
        <view sizeX="{view}" sizeY="{view}" offsetX="{left}" offsetY="{top}" spacingZ="0"/><scanSettings>
        <objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
        <numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>
        </illuminationSettings></scanSettings></image>"""

    images = image("macro", 0, 128, 1_024_000, 0, 0) + image(
        "main", 1, len(pixels), len(pixels) * 500, x * 500, y * 500
    )
    description = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection name="c" uuid="c" sizeX="1024000" sizeY="1024000">{images}</collection></scn>"""
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.zeros((128, 128, 3), np.uint8), tile=(128, 128), description=description, metadata=None)
        size = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
        tiff.write(pixels, tile=(128, 128), compression="zlib", metadata=None, **size)
    return path


def philips(path, pixels, rows=None):
    """0.25 µm a pixel. The second level is padded to whole tiles, so its size gives the wrong scale."""

    def spacing(mm):
        return f'<Attribute Name="DICOM_PIXEL_SPACING">"{mm}" "{mm}"</Attribute>'

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(mm)}</DataObject>' for mm in (0.00025, 0.0005)
    )
    description = f"""<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">
    <Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">
    <Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing(0.00025)}
    <Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array></Attribute>
    </DataObject></Array></Attribute></DataObject>"""
    half = pixels[::2, ::2]
    half = np.pad(half, [(0, -len(half) % 128)] * 2 + [(0, 0)], constant_values=255)
    with tifffile.TiffWriter(path) as tiff:
        options = {"tile": (128, 128), "compression": "zlib", "software": "Philips DP v1.0", "metadata": None}
        tiff.write(pixels, description=description, **options)
        tiff.write(half[:rows], description="level=1 mag=2 quality=80", subfiletype=1, **options)
    return path


def mirax(path, tiles):
    """Four by four places of 256 pixels at 0.25 µm; `tiles` maps a place's number to its encoded PNG."""
    folder, name = path.with_suffix(""), "0" * 32
    folder.mkdir()
    path.write_bytes(imagecodecs.jpeg_encode(np.zeros((64, 64, 3), np.uint8)))
    sections = {
        "GENERAL": {"SLIDE_ID": name, "IMAGENUMBER_X": 4, "IMAGENUMBER_Y": 4, "OBJECTIVE_MAGNIFICATION": 20},
        "HIERARCHICAL": {
            "INDEXFILE": "Index.dat",
            "HIER_COUNT": 1,
            "HIER_0_NAME": "Slide zoom level",
            "HIER_0_COUNT": 1,
            "HIER_0_VAL_0_SECTION": "LEVEL",
            "NONHIER_COUNT": 1,
            "NONHIER_0_NAME": "None",
            "NONHIER_0_COUNT": 1,
            "NONHIER_0_VAL_0": "None",
        },
        "DATAFILE": {"FILE_COUNT": 1, "FILE_0": "Data0000.dat"},
        "LEVEL": {
            **dict.fromkeys(["OVERLAP_X", "OVERLAP_Y", "IMAGE_CONCAT_FACTOR", "IMAGE_FILL_COLOR_BGR"], 0),
            **dict.fromkeys(["MICROMETER_PER_PIXEL_X", "MICROMETER_PER_PIXEL_Y"], 0.25),
            **dict.fromkeys(["DIGITIZER_WIDTH", "DIGITIZER_HEIGHT"], 256),
            "IMAGE_FORMAT": "PNG",
        },
    }
    lines = [f"[{title}]\n" + "".join(f"{k}={v}\n" for k, v in keys.items()) for title, keys in sections.items()]
    (folder / "Slidedat.ini").write_text("".join(lines))
    data, entries = b"", []
    for place, encoded in tiles.items():
        entries += [place, len(data), len(encoded), 0]
        data += encoded
    (folder / "Data0000.dat").write_bytes(data)
    start = 5 + len(name) + 8  # each pointer leads to the numbers right after it
    numbers = [start, 0, start + 4, 0, start + 12, len(tiles), 0, *entries]
    (folder / "Index.dat").write_bytes(b"01.02" + name.encode() + struct.pack(f"<{len(numbers)}i", *numbers))
    return path

"""The smallest files that pass for scanners' own formats."""

import struct

import imagecodecs
import numpy as np
import pydicom
import tifffile
from pydicom.encaps import encapsulate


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


def mirax(path, tiles, filters=None, planes=1):
    """Four by four places of 256 pixels at 0.25 µm; `tiles` maps a place's number to its encoded PNG.

    `filters` names the dye of each stored sample, which makes the slide one of fluorescence.
    """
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
    layers = {"Slide filter level": len(filters or ()), "Microscope focus level": planes}
    for layer, (title, count) in enumerate(layers.items(), 1):
        values = {f"HIER_{layer}_VAL_{n}_SECTION": f"LAYER_{layer}_{n}" for n in range(count)}
        sections["HIERARCHICAL"] |= {
            "HIER_COUNT": 3,
            f"HIER_{layer}_NAME": title,
            f"HIER_{layer}_COUNT": count,
        } | values
    for number, dye in enumerate(filters or ()):
        stored = {"STORING_CHANNEL_NUMBER": number % 3, "DATA_IN_THIS_FILTER_LEVEL": f"FilterLevel_{number // 3}"}
        sections[f"LAYER_1_{number}"] = {"FILTER_NAME": dye} | stored
    if filters is not None:
        sections["GENERAL"]["SLIDE_TYPE"] = "SLIDE_TYPE_FLUORESCENCE"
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


def tiles_of(image, side=128):
    """Row by row, with the last ones padded."""
    image = np.pad(image, [(0, -length % side) for length in image.shape[:2]] + [(0, 0)] * (image.ndim - 2), "edge")
    return {
        (x, y): np.ascontiguousarray(image[y : y + side, x : x + side])
        for y in range(0, image.shape[0], side)
        for x in range(0, image.shape[1], side)
    }


def _item(**values):
    item = pydicom.Dataset()
    item.update(values)
    return item


def dicom(path, planes, mpp=0.5, codec=None, model="RGB", sparse=False, dyes=(), depth=0, flavour="VOLUME", series=1):
    """One instance. `planes` are its focal planes or, with `dyes`, its optical paths."""
    frames = [(z, x, y, tile) for z, plane in enumerate(planes) for (x, y), tile in tiles_of(plane).items()]
    frames = frames[::-1] if sparse else frames
    height, width = planes[0].shape[:2]
    bits = 8 * planes[0].itemsize
    spacing = [_item(PixelMeasuresSequence=[_item(PixelSpacing=[mpp / 1000] * 2)])] if mpp else []
    data = _item(
        SOPClassUID=pydicom.uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=pydicom.uid.generate_uid(entropy_srcs=[path.name, str(series)]),
        SeriesInstanceUID=f"2.25.{series}",
        ImageType=["ORIGINAL", "PRIMARY", flavour, "NONE"],
        DimensionOrganizationType="TILED_SPARSE" if sparse else "TILED_FULL",
        SamplesPerPixel=1 if dyes else 3,
        PhotometricInterpretation="MONOCHROME2" if dyes else model,
        PlanarConfiguration=0,
        NumberOfFrames=len(frames),
        Rows=128,
        Columns=128,
        BitsAllocated=bits,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=0,
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixOriginSequence=[_item(ZOffsetInSlideCoordinateSystem=depth)],
        OpticalPathSequence=[_item(OpticalPathIdentifier=str(n), OpticalPathDescription=d) for n, d in enumerate(dyes)],
        SharedFunctionalGroupsSequence=spacing,
    )
    if sparse:
        data.PerFrameFunctionalGroupsSequence = [
            _item(
                PlanePositionSlideSequence=[
                    _item(
                        ColumnPositionInTotalImagePixelMatrix=x + 1,
                        RowPositionInTotalImagePixelMatrix=y + 1,
                        ZOffsetInSlideCoordinateSystem=round(z + x / 100, 2),  # the focus follows the tissue
                    )
                ]
            )
            for z, x, y, _ in frames
        ]
    else:
        data.TotalPixelMatrixFocalPlanes, data.NumberOfOpticalPaths = (1, len(dyes)) if dyes else (len(planes), 1)
    syntax, encode = {
        None: (pydicom.uid.ExplicitVRLittleEndian, np.ndarray.tobytes),
        "jpeg": (pydicom.uid.JPEGBaseline8Bit, lambda tile: imagecodecs.jpeg8_encode(tile, level=95)),
        "j2k": (pydicom.uid.JPEG2000, lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False)),
    }[codec]
    encoded = [bytes(encode(tile)) for *_, tile in frames]
    data.PixelData = encapsulate(encoded, has_bot=not sparse) if codec else b"".join(encoded)
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def ndpi(path, planes, offset_nm=(0, 0)):
    """Two levels for each focal plane, at 0.16 µm. NDPI is TIFF with eight bytes for the offset of each image."""
    data, link = bytearray(b"II*\0" + bytes(8)), 4
    for z, step in ((z, step) for z in range(len(planes)) for step in (1, 4)):
        image = np.ascontiguousarray(planes[z][::step, ::step])
        jpeg = imagecodecs.jpeg8_encode(image, level=95, subsampling="444")
        start, extra = len(data), len(data) + len(jpeg)
        data += jpeg + struct.pack("<3H2I", 8, 8, 8, 62_500 // step, 1) + b"Hamamatsu\0"
        numbers = {256: image.shape[1], 257: len(image), 273: start, 278: len(image), 279: len(jpeg), 65420: 1}
        tags = {code: (4, 1, value) for code, value in numbers.items()}
        tags |= {code: (3, 1, value) for code, value in {259: 7, 262: 6, 277: 3, 296: 3}.items()}
        tags |= {258: (3, 3, extra), 282: (5, 1, extra + 6), 283: (5, 1, extra + 6), 271: (2, 10, extra + 14)}
        tags |= {65422 + n: (9, 1, value % 2**32) for n, value in enumerate((*offset_nm, 1000 * z))}
        tags[65421] = (11, 1, *struct.unpack("<I", struct.pack("<f", 40 / step)))
        data[link : link + 8] = struct.pack("<Q", len(data))
        data += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", c, *tags[c]) for c in sorted(tags))
        link = len(data)
        data += bytes(8 + 4 * len(tags))
    path.write_bytes(data)
    return path


def czi(path, blocks, names=(), compression=0):
    """`blocks` are pixels (y, x, samples), each with its X and Y, and perhaps its step, S, Z, C or T."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    data, entries = bytearray(544), []
    for number, (pixels, place) in enumerate(blocks):
        height, width, samples = pixels.shape
        stored = np.ascontiguousarray(pixels[..., ::-1])
        payload = {
            0: stored.tobytes,
            4: lambda p=pixels: imagecodecs.jpegxr_encode(np.ascontiguousarray(p.squeeze()), level=1.0),
            5: lambda s=stored: imagecodecs.zstd_encode(s.tobytes()),
            6: lambda s=stored: b"\3\1\1" + imagecodecs.zstd_encode(s.view(np.uint8).reshape(-1, 2).T.tobytes()),
        }[compression]()
        step = place.get("step", 1)
        sizes = {"X": width, "Y": height} | dict.fromkeys("CZTSM", 1)
        axes = b"".join(
            struct.pack(
                "<4siifi", axis.encode(), ({"M": number} | place).get(axis, 0), n * step ** (axis in "XY"), 0, n
            )
            for axis, n in sizes.items()
        )
        kind = pixels.itemsize - 1 + 3 * (samples == 3)
        entries.append(struct.pack("<2siqiiB5xi", b"DV", kind, len(data), 0, compression, 2 * (step > 1), 7) + axes)
        data += segment(
            b"ZISRAWSUBBLOCK", struct.pack("<iiq", 0, 0, len(payload)) + entries[-1].ljust(240, b"\0") + payload
        )
    directory = len(data)
    data += segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    channels = "".join(f'<Channel Name="{name}"/>' for name in names)
    scaling = "".join(f'<Distance Id="{axis}"><Value>2.5e-07</Value></Distance>' for axis in "XY")
    xml = f"""<ImageDocument><Metadata><Information><Image><Dimensions><Channels>{channels}</Channels></Dimensions>
    </Image></Information><Scaling><Items>{scaling}</Items></Scaling></Metadata></ImageDocument>""".encode()
    header = struct.pack("<4i32xiqqiq", 1, 0, 0, 0, 0, directory, len(data), 0, 0).ljust(512, b"\0")
    data[:544] = segment(b"ZISRAWFILE", header)
    path.write_bytes(data + segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml))
    return path


def bif(path, pixels, overlaps):
    """A DP 200 scan in tiles of 128. `overlaps` has, for each row, how far each tile reaches under the next."""
    rows, columns, joints, stored = len(overlaps), len(overlaps[0]) + 1, "", []
    for row, own in enumerate(overlaps):
        starts = 128 * np.arange(columns) - np.cumsum([0, *own])
        stored.append(np.hstack([pixels[128 * row : 128 * row + 128, x : x + 128] for x in starts]))
        up = rows - 1 - row
        numbers = (up * columns + 1 + np.arange(columns))[:: -1 if up % 2 else 1]
        for left, right, overlap in zip(numbers, numbers[1:], own, strict=False):
            joints += (
                f'<TileJointInfo Direction="LEFT" Tile1="{left}" Tile2="{right}" OverlapX="{overlap}" OverlapY="0"/>'
            )
    scanner = '<Metadata><iScan Magnification="40" ScanRes="0.25" ScannerModel="VENTANA DP 200"/></Metadata>'
    layout = f"""<EncodeInfo Ver="2"><SlideStitchInfo><ImageInfo NumRows="{rows}" NumCols="{columns}">{joints}
    </ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>"""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for image, description, xmp in (
            (np.zeros((300, 100, 3), np.uint8), "Label_Image", scanner),
            (np.vstack(stored), "level=0 mag=40 quality=95", layout),
            (np.vstack(stored)[::2, ::2], "level=1 mag=20 quality=95", ""),
        ):
            extra = [(700, 1, len(xmp), xmp.encode(), False)] if xmp else []
            tiff.write(image, tile=(128, 128), description=description, extratags=extra, metadata=None)
    return path

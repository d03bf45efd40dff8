"""Each format, through the command."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image, ImageCms, ImageOps

from opd_tf.files import open_file, open_stack, read_image, write_stack
from tests.helpers import as_bytes, noisy, psnr


@pytest.fixture
def frames(rng, grey):
    return np.rint(noisy(rng, 1000 + 8 * grey[100:148, 200:264], 4, sigma=100)).astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bigtiff": True},
        {"byteorder": ">"},
        {"compression": "lzw"},
        {"compression": "zstd", "tile": (16, 16)},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"photometric": "minisblack", "metadata": None},
        {"photometric": "rgb", "planarconfig": "separate"},
    ],
    ids=str,
)
@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.filterwarnings("ignore:.*stored as RGB")
def test_three_or_four_tiff_pages_are_frames(cli, model, frames, options, count):
    tifffile.imwrite("in.tif", frames[:count], **options)
    assert f"Fused {count} frames" in cli("denoise", "in.tif", "-o", "out.tif")
    result = tifffile.imread("out.tif")
    assert result.dtype == np.uint16
    np.testing.assert_array_equal(result, np.rint(model.fuse(frames[:count])))


def test_pages_that_were_appended_are_frames(tmp_path, frames):
    for frame in frames:
        tifffile.imwrite(tmp_path / "in.tif", frame, append=True)
    np.testing.assert_array_equal(
        np.array(open_file(tmp_path / "in.tif").repeats({}))[..., 0], frames
    )


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".fits", ".npy"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])
def test_values_survive_writing(tmp_path, rng, suffix, dtype):
    values = rng.integers(0 if dtype[0] == "u" else -100, 100, (5, 9, 11)).astype("f4")
    np.save(tmp_path / "in.npy", values)
    write_stack(open_file(tmp_path / "in.npy"), tmp_path / f"out{suffix}", np.dtype(dtype))
    back = open_file(tmp_path / f"out{suffix}")
    assert back.data.dtype == dtype
    np.testing.assert_array_equal(back.data[()], values)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "u4"])
def test_writing_never_wraps(tmp_path, dtype):
    np.save(tmp_path / "in.npy", np.array([[-1e12, 1e12]], "f4"))
    write_stack(open_file(tmp_path / "in.npy"), tmp_path / "out.npy", np.dtype(dtype))
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npy")[0], [np.iinfo(dtype).min, np.iinfo(dtype).max], rtol=1e-6
    )


def test_imagej_calibration_survives(cli, frames):
    stated = {"axes": "ZYX", "unit": "um", "spacing": 2.5}
    tifffile.imwrite(
        "in.tif", frames, imagej=True, resolution=(1 / 3.87, 1 / 11.58), metadata=stated
    )
    assert "--window" in cli("denoise", "in.tif", "-o", "out.tif", fails=True)
    for name in ("out.tif", "out.ome.tif"):
        cli("denoise", "in.tif", "-o", name, "--each")
        result = open_file(Path(name))
        assert (result.axes, result.metadata.depth_step) == ("ZYX", 2.5)
        assert result.metadata.pixel_size == pytest.approx((3.87, 11.58))
    cli("denoise", "in.tif", "-o", "out.png", "--fuse")
    assert open_file(Path("out.png")).metadata.pixel_size == pytest.approx((3.87, 11.58), rel=1e-4)


def test_ome_positions_and_stains_are_never_fused(cli, frames):
    stains = np.stack([frames, 0 * frames, frames[:, ::-1]], axis=1)
    names = {"Name": ["DAPI", "a<b", "µ"]}
    stated = {
        "axes": "TCYX",
        "PhysicalSizeX": 110,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.2,
        "Channel": names,
    }
    with tifffile.TiffWriter("in.ome.tif") as file:
        for position in (stains, stains[..., ::-1]):
            file.write(position, photometric="minisblack", metadata=stated)
    cli("denoise", "in.ome.tif", "-o", "out.tif")
    result = open_file(Path("out.tif"))
    assert result.sizes == {"P": 2, "C": 3, "Y": 48, "X": 64}
    assert result.metadata.pixel_size == pytest.approx((0.11, 0.2))
    assert result.metadata.native["ome"]["Channel"] == names
    assert not result.data[()][:, 1].any()
    assert np.abs(result.data[()][1, 0, :, ::-1] - frames.mean(axis=0)).mean() < 60


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_passes_through(cli, rng, photo, suffix, channels):
    pixels = as_bytes(noisy(rng, photo[:37, 200:253, : channels - 1]))
    alpha = rng.integers(0, 256, (37, 53, 1), np.uint8)
    Image.fromarray(np.concatenate([pixels, alpha], axis=2)).save(
        "in" + suffix, lossless=True, exact=True
    )
    cli("denoise", "in" + suffix, "-o", "out" + suffix)
    result = np.asarray(Image.open("out" + suffix))
    np.testing.assert_array_equal(result[..., -1:], alpha)
    assert psnr(photo[:37, 200:253, 0], result[..., 0]) > 24


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("out", ["out.jpg", "out.png"])
def test_jpeg_orientation_and_profile_survive(cli, photo, orientation, out):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif.update({274: orientation, 271: "Maker"})
    Image.fromarray(as_bytes(photo[60:108, 180:260])).save("in.jpg", exif=exif, icc_profile=profile)
    cli("denoise", "in.jpg", "-o", out)
    before, after = (ImageOps.exif_transpose(Image.open(name)) for name in ("in.jpg", out))
    assert psnr(before, after) > 30
    assert (after.info["icc_profile"], after.getexif()[271]) == (profile, "Maker")


def test_cmyk_is_not_mistaken_for_alpha(cli, photo):
    Image.fromarray(as_bytes(photo[:40, 200:250])).convert("CMYK").save("in.tif")
    cli("denoise", "in.tif", "-o", "out.tif")
    assert Image.open("out.tif").mode == "CMYK"
    assert "4 channels" in cli("denoise", "in.tif", "-o", "out.png", fails=True)


def test_16_bit_colour_png_keeps_its_depth(cli, model, rng, photo):
    pixels = noisy(rng, 5000 + 200 * photo[:40, 200:250], sigma=900).astype(np.uint16)
    Path("in.png").write_bytes(imagecodecs.png_encode(pixels))
    cli("denoise", "in.png", "-o", "out.png")
    np.testing.assert_array_equal(imagecodecs.imread("out.png"), np.rint(model.denoise(pixels)))
    assert "cannot hold uint16" in cli("denoise", "in.png", "-o", "out.jpg", fails=True)
    assert "cannot hold the values" in cli(
        "denoise", "in.png", "-o", "out.jpg", "--dtype", "uint8", fails=True
    )


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_palette_pictures_are_read_as_colour(tmp_path, photo, suffix):
    picture = Image.fromarray(as_bytes(photo[:40, 200:250])).quantize()
    picture.save(tmp_path / f"in{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"in{suffix}"), picture.convert("RGB"))


@pytest.mark.parametrize("in_extension", [False, True])
@pytest.mark.parametrize("name", ["in.fits", "in.fits.gz"])
def test_fits_header_and_other_units_survive(cli, frames, in_extension, name):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.cdelt = (
        ["RA---TAN", "DEC--TAN"],
        [250.4, 36.5],
        [-1e-3, 1e-3],
    )
    header = wcs.to_header()
    header["BUNIT"] = "adu"
    image = (
        [fits.PrimaryHDU(), fits.ImageHDU(frames, header)]
        if in_extension
        else [fits.PrimaryHDU(frames, header)]
    )
    table = fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1.5])])
    fits.HDUList([*image, fits.ImageHDU(frames[0], name="MASK"), table]).writeto(
        name, checksum=True
    )
    cli("denoise", name, "-o", "out.fits")
    with fits.open("out.fits", checksum=True) as units:
        units.verify("exception")
        result = units[int(in_extension)]
        assert (result.data.shape, result.data.dtype, result.header["BUNIT"]) == (
            (48, 64),
            "u2",
            "adu",
        )
        assert result.data.mean() == pytest.approx(frames.mean(), rel=2e-3)
        assert WCS(result.header).pixel_to_world_values(5, 9) == wcs.pixel_to_world_values(5, 9)
        np.testing.assert_array_equal(units["MASK"].data, frames[0])
        assert units[-1].data["x"][0] == 1.5


def test_a_spectral_cube_is_not_fused(cli, frames):
    fits.writeto("in.fits", frames, fits.Header({"CTYPE3": "WAVE"}))
    cli("denoise", "in.fits", "-o", "out.fits")
    assert fits.getdata("out.fits").shape == frames.shape


def test_tile_compressed_fits_is_read(cli, frames):
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(frames[0])]).writeto("in.fits.fz")
    cli("denoise", "in.fits.fz", "-o", "out")
    assert fits.getdata("out/in.fits").mean() == pytest.approx(frames[0].mean(), rel=2e-3)


def write_dicom(path, pixels, **tags):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.SOPClassUID, dataset.PatientName = (
        pydicom.uid.SecondaryCaptureImageStorage,
        "Secret^Name",
    )
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


def test_dicom_gives_a_tiff_with_spacing_and_no_patient(cli, frames):
    write_dicom(
        "in.dcm", frames, PixelSpacing=[0.01158, 0.00387], RescaleSlope=2, RescaleIntercept=-1024
    )
    cli("denoise", "in.dcm", "-o", "out")
    result = open_file(Path("out/in.tif"))
    assert result.metadata.pixel_size == pytest.approx((3.87, 11.58))
    assert result.data[()].mean() == pytest.approx(2 * frames.mean() - 1024, rel=2e-3)
    assert b"Secret" not in result.path.read_bytes()
    assert ".tif" in cli("denoise", "in.dcm", "-o", "out.dcm", fails=True)


def test_a_dicom_series_is_a_volume(cli, frames):
    for index, frame in enumerate(frames):
        write_dicom(
            f"1.2.840.{index}", frame, ImagePositionPatient=[0, 0, 2 * index], SliceThickness=1
        )
    assert "depths" in cli("denoise", ".", "-o", "out.tif", fails=True)
    assert open_stack([Path()]).metadata.depth_step == 2000
    cli("denoise", ".", "-o", "out", "--window", 3)
    assert tifffile.imread("out/1.2.840.3.tif").shape == frames[3].shape


def test_only_an_ambiguous_shape_asks_for_axes(cli, rng):
    np.save("in.npy", rng.random((3, 40, 3)))
    assert "--axes" in cli("denoise", "in.npy", "-o", "out.npy", fails=True)
    assert "3 different letters" in cli(
        "denoise", "in.npy", "-o", "out.npy", "--axes", "YX", fails=True
    )
    cli("denoise", "in.npy", "-o", "out.npy", "--axes", "TYX")
    assert np.load("out.npy").shape == (40, 3)


@pytest.mark.parametrize("axes", ["YXT", "CYXT", "TYXC", "XYT"])
@pytest.mark.parametrize("out", ["out.npy", "out.tif"])
def test_axes_may_come_in_any_order(cli, frames, axes, out):
    full = np.stack([frames, frames], axis=-1) if "C" in axes else frames
    data = full.transpose(["TYXC".index(axis) for axis in axes])
    np.save("in.npy", data)
    cli("denoise", "in.npy", "-o", out, "--axes", axes, "--each")
    result = open_file(Path(out), axes).data[()]
    assert result.shape == data.shape
    assert np.abs(result - data.astype(float)).mean() < 100


def write_sample(name, frames):
    {
        "in.tif": lambda: tifffile.imwrite(name, frames, photometric="minisblack"),
        "lzw.tif": lambda: tifffile.imwrite(
            name, frames, photometric="minisblack", compression="lzw", metadata=None
        ),
        "ij.tif": lambda: tifffile.imwrite(name, frames, imagej=True, metadata={"axes": "TYX"}),
        "in.ome.tif": lambda: tifffile.imwrite(name, frames, metadata={"axes": "TYX"}),
        "in.fits": lambda: fits.writeto(name, frames),
        "in.npy": lambda: np.save(name, frames),
        "in.dcm": lambda: write_dicom(name, frames),
    }.get(name, lambda: Image.fromarray(as_bytes(frames[0] / 12)).save(name))()


@pytest.mark.parametrize(
    "name",
    [
        "in.tif",
        "lzw.tif",
        "ij.tif",
        "in.ome.tif",
        "in.fits",
        "in.npy",
        "in.dcm",
        "in.png",
        "in.jpg",
        "in.webp",
    ],
)
@pytest.mark.parametrize("share", [0, 0.02, 0.3, 0.6, 0.85])
def test_a_truncated_file_is_named(cli, frames, name, share):
    write_sample(name, frames)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(share * len(whole))])
    assert name in cli("denoise", name, "-o", "out.tif", fails=True)
    assert [path.name for path in Path().iterdir()] == [name]


def test_a_truncated_strip_is_refused_with_tifffile_silenced(cli, frames, caplog):
    caplog.set_level("CRITICAL", logger="tifffile")
    write_sample("lzw.tif", frames)
    whole = Path("lzw.tif").read_bytes()
    Path("lzw.tif").write_bytes(whole[: int(0.85 * len(whole))])
    assert "cut short" in cli("denoise", "lzw.tif", "-o", "out.tif", fails=True)


def test_a_header_that_claims_too_much_is_refused(cli):
    tifffile.imwrite("big.tif", np.zeros((8, 8), "u1"), compression="zlib", metadata=None)
    with tifffile.TiffFile("big.tif", mode="r+b") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(100_000, dtype="I")
    Image.new("L", (8, 8)).save("big.png")
    png = bytearray(Path("big.png").read_bytes())
    png[16:24] = struct.pack(">II", 100_000, 100_000)
    png[29:33] = struct.pack(">I", imagecodecs.zlib_crc32(bytes(png[12:29])))
    Path("big.png").write_bytes(png)
    for name in ("big.tif", "big.png"):
        error = cli("denoise", name, "-o", "out.tif", fails=True)
        assert name in error
        assert "limit" in error


def test_a_pickled_array_is_never_loaded(cli):
    np.save("in.npy", np.array([[{}]], object))
    assert "in.npy" in cli("denoise", "in.npy", "-o", "out.npy", fails=True)


def test_every_public_sample_keeps_its_shape(cli, shared):
    cli("denoise", shared / "formats", "-o", "out", "--each")
    for source in (shared / "formats").iterdir():
        before, after = open_file(source), open_file(next(Path("out").glob(source.stem + ".*")))
        assert before.data.shape == after.data.shape
        assert before.metadata.pixel_size == pytest.approx(after.metadata.pixel_size)

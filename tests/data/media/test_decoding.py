"""Files as devices write them decode as a plain one does."""

import io
import socket

import av
import numpy as np
import pytest
from PIL import Image

from examples.media.make import write_sound, write_video
from mmt_ray.data.media import clips, pictures
from mmt_ray.data.media.extraction import try_decoding
from mmt_ray.data.media.series import average_down
from mmt_ray.data.media.sources import Source
from mmt_ray.experiment.arrivals import KINDS

GREY = np.random.default_rng(0).integers(0, 256, (28, 28), dtype=np.uint8)
RGB = np.repeat(GREY[..., None], 3, -1)


def attempt(kind, content, window=None, **settings):
    content = content if isinstance(content, bytes) else content.read_bytes()
    arrival = KINDS[kind].settings(name="a", column="a", kind=kind, **settings)
    return try_decoding(arrival, Source("here", "", content, "a file", window=window))


def decode(kind, content, window=None, **settings):
    decoded, fault = attempt(kind, content, window, **settings)
    assert fault is None
    return decoded


def saved(image, form="PNG", **options):
    image.save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it clockwise
    return saved(Image.fromarray(np.rot90(RGB)), exif=exif)


@pytest.mark.parametrize(
    "content",
    [
        saved(Image.fromarray(RGB)),
        saved(Image.fromarray(GREY)),
        saved(Image.fromarray(GREY).convert("P"), "GIF"),
        saved(Image.fromarray(RGB).convert("RGBA")),
        saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
        saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
        saved(Image.fromarray(GREY.astype(np.float32) / 255), "TIFF"),
        turned(),
        saved(Image.fromarray(~(GREY.astype(np.uint16) * 257)), "TIFF", tiffinfo={262: 0}),
    ],
    ids=["rgb", "grey", "palette", "alpha", "cmyk", "16-bit", "float", "exif", "white-is-zero"],
)
def test_an_image_gives_the_pixels_that_a_viewer_shows(content):
    np.testing.assert_allclose(decode("image", content, size=28), RGB[None] / 255, atol=1e-6)


def test_what_is_transparent_is_white():
    assert (decode("image", saved(Image.new("RGBA", (5, 9), (0, 0, 0, 0))), size=28) == 1).all()


def chord(rate, seconds=0.5):
    time = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.1 * np.sin(2 * np.pi * 1500 * time)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "gains"),
    [
        ("a.wav", "pcm_s16le", 8_000, [1]),
        ("a.wav", "pcm_s24le", 44_100, [1, 1]),
        ("a.wav", "pcm_f32le", 48_000, [0.01]),
        ("a.flac", "flac", 22_050, [1, 0]),
    ],
)
def test_a_sound_is_the_same_at_any_rate_depth_gain_and_number_of_channels(tmp_path, name, codec, rate, gains):
    write_sound(tmp_path / "plain.wav", [chord(16_000)])
    write_sound(tmp_path / name, [gain * chord(rate) for gain in gains], rate, codec)
    plain, other = decode("audio", tmp_path / "plain.wav"), decode("audio", tmp_path / name)
    assert plain.shape == other.shape == (7, 1, 320)
    np.testing.assert_allclose(other[1:-1].clip(-50), plain[1:-1].clip(-50), atol=0.5)


def test_a_tone_lies_in_its_mel_band_and_a_window_picks_its_part(tmp_path):
    """On Slaney's scale, 1 kHz is mel 15 and 8 kHz is 45.25. So 40 bands are centred on multiples of 1.1036."""
    time = np.arange(16_000) / 16_000
    write_sound(tmp_path / "a.wav", [0.5 * np.sin(2 * np.pi * np.where(time < 0.5, 368, 1030) * time)])
    bands = [decode("audio", tmp_path / "a.wav", part)[2].reshape(8, 40).argmax(1) for part in ((0, 0.5), (0.5, 1))]
    assert [set(found) for found in bands] == [{4}, {13}]


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac")])
def test_a_late_part_of_a_recording_past_the_limit_equals_that_part_as_a_file(tmp_path, monkeypatch, name, codec):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (1, 6 * 16_000))
    write_sound(tmp_path / name, noise, codec=codec)
    write_sound(tmp_path / "part.wav", noise[:, 56_000:72_000])
    monkeypatch.setattr(clips, "MAX_SECONDS", 2)
    part = decode("audio", tmp_path / name, (3.5, 4.5))
    np.testing.assert_allclose(part, decode("audio", tmp_path / "part.wav"), atol=0.05)


def ramp(path, frames, **options):
    """A frame's brightness tells its number."""
    write_video(path, [np.full((32, 48, 3), 20 + n, np.uint8) for n in range(frames)], **options)
    return path


def frame_numbers(video):
    return video.mean((1, 2, 3)) * 255 - 20


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx"), ("a.ts", "libx264")]
)
def test_video_frames_are_evenly_spaced_in_the_clip_or_its_window(tmp_path, name, codec):
    video = ramp(tmp_path / name, 200, codec=codec)
    np.testing.assert_allclose(frame_numbers(decode("video", video, size=28, frames=2)), [50, 150], atol=3)
    np.testing.assert_allclose(frame_numbers(decode("video", video, (10, 14), size=28, frames=2)), [110, 130], atol=3)


def test_the_frames_that_a_trim_hides_do_not_count(tmp_path):
    with av.open(ramp(tmp_path / "a.mp4", 100, codec="libx264")) as whole, av.open(tmp_path / "b.mp4", "w") as trimmed:
        stream = trimmed.add_stream_from_template(whole.streams[0])
        for packet in filter(lambda packet: packet.size, whole.demux()):
            shift = round(4 / packet.time_base)  # negative times become an edit list
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            trimmed.mux(packet)
    found = decode("video", tmp_path / "b.mp4", (0, 2), size=28, frames=2)
    np.testing.assert_allclose(frame_numbers(found), [45, 55], atol=3)


def test_a_short_video_gives_each_frame_once(tmp_path):
    assert len(decode("video", ramp(tmp_path / "a.mp4", 3), size=28, frames=8)) == 3


def test_a_phones_sideways_video_is_turned_upright(tmp_path):
    upright = np.zeros((32, 32, 3), np.uint8)
    upright[:16] = 255
    write_video(tmp_path / "a.mp4", [np.ascontiguousarray(np.rot90(upright))])
    content = (tmp_path / "a.mp4").read_bytes()
    level, clockwise = ([n * 2**16 for n in m] for m in ((1, 0, 0, 0, 1, 0), (0, 1, 0, -1, 0, 0)))
    at = content.index(np.array(level, ">i4").tobytes(), content.index(b"tkhd"))  # the track's display matrix
    content = content[:at] + np.array(clockwise, ">i4").tobytes() + content[at + 24 :]
    [picture] = decode("video", content, size=28)
    assert picture[:12].min() > 0.9 > 0.1 > picture[16:].max()


def test_a_playlist_cannot_make_the_decoder_open_anything_else(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        lists = [f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n", f"ffconcat version 1.0\nfile '{url}'\n"]
        assert all(attempt("video", text.encode())[1] for text in lists)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def npy(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


def test_numbers_come_from_npy_files_and_from_tables_as_saved():
    values = np.array([[1.5, 2], [np.nan, 1e6]])
    np.testing.assert_array_equal(decode("series", npy(values))[:, 0], values)
    table = "\ufeffTime;X ;y\n0;1,5;2\n1;NA;1000000\n".encode()
    np.testing.assert_array_equal(decode("series", table, channels=["x", "y"])[:, 0], values)
    newest_first = b"at,x\n2024-01-02,2\n2024-01-01,1\n"
    assert decode("series", newest_first, channels=["x"], time="at").ravel().tolist() == [1, 2]
    assert (decode("series", npy([1, 2, 3])).shape, decode("array", npy([1, 2, 3])).shape) == ((3, 1, 1), (1, 1, 3))


def test_a_long_series_is_averaged_down_without_its_gaps():
    found = average_down(np.array([[1], [3], [np.nan], [5], [np.nan], [np.nan]]), 3)
    np.testing.assert_array_equal(found, [[2], [5], [np.nan]])


def test_what_cannot_be_used_gives_its_reason(tmp_path, monkeypatch):
    write_sound(tmp_path / "a.wav", [chord(16_000, 3)])
    monkeypatch.setattr(pictures, "MAX_PIXELS", 1000)
    monkeypatch.setattr(clips, "MAX_SECONDS", 2)
    cases = [
        ("image", b"%PDF-1.4", "not a JPEG"),
        ("image", saved(Image.fromarray(RGB))[:-200], "truncated"),
        ("image", saved(Image.new("L", (50, 50))), "limit is 1,000"),
        ("video", tmp_path / "a.wav", "holds no video"),
        ("audio", tmp_path / "a.wav", "limit of 2 seconds"),
        ("audio", b"not a sound", "Invalid"),
        ("text", b"caf\xe9", "utf-8"),
        ("array", npy(np.array([{}], object)), "pickle"),
        ("array", npy([np.inf]), "infinite"),
        ("series", b"x\n1\n", "channels"),
    ]
    faults = [(reason, attempt(kind, content)[1]) for kind, content, reason in cases]
    assert [(reason, fault) for reason, fault in faults if reason not in fault] == []

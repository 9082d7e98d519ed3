from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import hider, noise, revealer, speech

from stegkey_edge import AudioHider, Key
from stegkey_edge.audio.files import read_mono
from stegkey_edge.audio.layout import BLOCK, CHUNK_BLOCKS, stego_length
from stegkey_edge.audio.sound import MAX_SAMPLES, Source, check_size, snr
from stegkey_edge.errors import InputError, QualityError

CHUNK = BLOCK * CHUNK_BLOCKS


def round_trip(secret, rate=16_000):
    hidden = hider().hide(secret, rate)
    return revealer().reveal(hidden.stego, hidden.key)


@given(
    frames=st.integers(1, 3000) | st.sampled_from([CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK]),
    channels=st.sampled_from([1, 2, 3, 6]),
    rate=st.integers(1, 384_000),
    level=st.sampled_from([1e-12, 1e-4, 0.2, 30.0, 1e12]),
)
def test_a_secret_returns_with_its_length_rate_channels_and_level(frames, channels, rate, level):
    secret = noise(frames, channels, level=level)
    hidden = hider().hide(secret, rate, verify=True)
    sound = revealer().reveal(hidden.stego, hidden.key)
    assert hidden.stego.dtype == np.int16
    assert hidden.stego.shape == (stego_length(frames, channels),)
    assert sound.rate == rate
    assert sound.samples.shape == ((frames,) if channels == 1 else (frames, channels))
    assert hidden.snr == pytest.approx(snr(secret, sound.samples.reshape(secret.shape)))
    assert hidden.snr > 62


def test_more_channels_than_a_chunk_has_blocks():
    secret = noise(300, 300)
    assert snr(secret, round_trip(secret).samples) > 62


def test_quiet_passages_and_quiet_channels_keep_their_snr():
    secret = noise(4096, 2)
    secret[2048:] *= 1e-4
    secret[:, 1] *= 1e-3
    assert snr(secret[2048:, 1], round_trip(secret).samples[2048:, 1]) > 62


def test_silence_and_quiet_16_bit_sound_return_exactly():
    assert not round_trip(np.zeros(1000)).samples.any()
    secret = np.random.default_rng(0).integers(-2000, 2000, 5000).astype(np.int16)
    assert np.array_equal(round_trip(secret).samples * 32768, secret)


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "i2", ">i2", "i4"])
def test_dtypes_and_strides(dtype):
    scale = 1 if "f" in dtype else 2 ** (8 * int(dtype[-1]) - 1)
    secret = (noise(2, 4000).astype(np.float64) * scale).astype(dtype).T[::-2]
    assert snr(secret.astype(np.float64) / scale, round_trip(secret).samples) > 62


def test_a_stego_may_come_as_floats_or_as_two_equal_channels():
    hidden = hider().hide(speech(2000))
    expected = revealer().reveal(hidden.stego, hidden.key).samples
    for stego in (hidden.stego / 32768, np.stack([hidden.stego] * 2, 1)):
        assert np.array_equal(revealer().reveal(stego, hidden.key).samples, expected)


def test_every_pairing_of_precisions_gives_the_same_result():
    key, secret = Key.generate(), speech()
    stegos = [hider(precision).hide(secret, key=key).stego for precision in ("fp32", "fp16")]
    first, *others = (revealer(p).reveal(s, key).samples for s in stegos for p in ("fp32", "fp16"))
    assert all(np.array_equal(first, other) for other in others)


def test_one_hider_serves_several_threads():
    secrets = [noise(CHUNK + 5, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for secret, sound in zip(secrets, pool.map(round_trip, secrets), strict=True):
            assert snr(secret, sound.samples) > 62


def test_progress_reaches_the_end():
    calls = []
    hider().hide(speech(3 * CHUNK), progress=lambda *call: calls.append(call))
    assert len(calls) > 1 and calls == sorted(calls) and calls[-1][0] == calls[-1][1]


def test_lengths_and_limits():
    assert all(stego_length(n, 1) <= 2.1 * n for n in range(64_000, 400_000, 97))
    check_size(3 * 3600 * 48_000, 2)
    assert 2 * stego_length(MAX_SAMPLES, 1) + 44 < 2**32
    with pytest.raises(InputError, match="limit"):
        hider().hide(np.broadcast_to(np.float32(0), MAX_SAMPLES + 1))


@pytest.mark.parametrize(
    ("secret", "rate", "cause"),
    [
        ([0.0, 0.1], 16_000, "list"),
        (np.zeros(9, np.uint8), 16_000, "uint8"),
        (np.zeros(9, np.complex64), 16_000, "complex"),
        (np.zeros((2, 2, 2)), 16_000, "shape"),
        (np.zeros(()), 16_000, "shape"),
        (np.zeros(0), 16_000, "no samples"),
        (np.zeros((2, 16_000)), 16_000, "channels"),
        (np.array([0, np.nan]), 16_000, "NaN"),
        (np.array([0, -np.inf]), 16_000, "NaN"),
        (np.array([1e300]), 16_000, "beyond"),
        (np.zeros(9), 0, "sample rate"),
        (np.zeros(9), 44.1, "sample rate"),
    ],
)
def test_bad_input_is_named(secret, rate, cause):
    with pytest.raises(InputError, match=cause):
        hider().hide(secret, rate)


def test_bad_keys_are_named():
    with pytest.raises(InputError, match="Expected a Key"):
        hider().hide(np.zeros(9), key="k1.npy")
    with pytest.raises(InputError, match="Expected a Key"):
        revealer().reveal(np.zeros(9999, np.int16))
    with pytest.raises(InputError, match="paper model"):
        hider().hide(np.zeros(9), key=Key(np.zeros((2, 2, 2), np.float32)))


@pytest.mark.parametrize(("fault", "cause"), [(np.nan, "not finite"), (17, "only")])
def test_a_faulty_runtime_is_noticed(monkeypatch, fault, cause):
    with AudioHider(runtime="cpu") as faulty:
        run = faulty.session().run

        def spoiled(feed):
            made = run(feed)
            made["stego"][3:] += fault
            return made

        monkeypatch.setattr(faulty.session(), "run", spoiled)
        with pytest.raises(QualityError, match=cause):
            faulty.hide(speech(), verify=True)


@given(st.integers(1, 5000), st.integers(1000, 96_000), st.integers(1000, 96_000))
def test_resampling_gives_the_length_that_it_promised(frames, before, after):
    source = Source.from_array(noise(frames, 2), before).converted(after)
    assert sum(map(len, source.pieces())) == source.frames == max(1, round(frames * after / before))


@pytest.mark.parametrize("folder", ["speech/val", "drums"])
def test_snr_targets(shared_data, folder):
    clips = map(read_mono, sorted((shared_data / "audio" / folder).iterdir()))
    snrs = np.array([hider().hide(clip, verify=True).snr for clip in clips])
    assert snrs.min() >= 55
    assert snrs[np.isfinite(snrs)].mean() >= 62

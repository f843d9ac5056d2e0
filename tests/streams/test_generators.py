import collections

import numpy as np
import pytest
from helpers import read


def test_waveform_classes_are_midway_between_two_waves():
    rows = read("gen:waveform40,rows=9000")
    means = {
        label: np.mean(
            [[row[f"x{i:02}"] for i in (7, 11, 15, 30)] for row in rows if row[None] == label], 0
        )
        for label in "012"
    }
    expected = {"0": [1, 4, 4, 0], "1": [4, 4, 1, 0], "2": [3, 2, 3, 0]}
    for label, mean in means.items():
        assert mean == pytest.approx(expected[label], abs=0.15)


def test_led_shows_ten_digits_and_noise_flips_its_share_of_segments():
    def segments(row):
        return tuple(row[f"x0{i}"] for i in range(1, 8))

    clean = {(row[None], segments(row)) for row in read("gen:led24,rows=500")}
    lit = {digit: shown.count("on") for digit, shown in clean}
    assert len(clean) == 10
    assert [lit[str(digit)] for digit in range(10)] == [6, 2, 5, 5, 4, 5, 6, 3, 7, 6]
    eights = [segments(row) for row in read("gen:led24,rows=9000,noise=0.2") if row[None] == "8"]
    counts = collections.Counter(segment for shown in eights for segment in shown)
    assert counts["off"] / counts.total() == pytest.approx(0.2, abs=0.02)


def test_a_longer_stream_starts_with_the_shorter_one():
    assert read("gen:waveform21,rows=8100")[:50] == read("gen:waveform21,rows=50")
    assert read("gen:waveform21,rows=5,seed=1") != read("gen:waveform21,rows=5")

"""The history behind the page, and the concerns, on a fake clock."""

import numpy as np
import pytest
from serving import FakeClock, Local, teach

FLAGS = {"target": "label", "learner": "adaptive"}


def figures(service, span, name="accuracy"):
    found = (point["recent"][name] for point in service.status.report(span)["history"])
    return [each for each in found if each is not None]


def test_a_new_service_has_no_figure_and_no_verdict():
    with Local(**FLAGS) as service:
        teach(service, 10)
        FakeClock(service).run(service, 4)
        status = service.status.report("10m")
    assert (status["verdict"], status["findings"], status["concerns"]) == (None, [], [])
    assert (status["latest"]["accuracy"], status["recent"]["accuracy"]) == (None, None)


def test_a_point_covers_its_whole_interval_so_a_burst_between_two_looks_shows():
    with Local(**FLAGS) as service:
        teach(service, 2000)
        clock = FakeClock(service)
        teach(service, 2000)
        clock.run(service, 10)
        before = teach(service, 1000)["metrics"]["accuracy"]
        clock.run(service, 10)
        teach(service, 5000, is_flipped=True)
        teach(service, 1000, is_flipped=True)
        after = teach(service, 1000, is_flipped=True)
        assert after["recent"]["accuracy"] > 0.85
        clock.run(service, 2)
        burst = (after["metrics"]["accuracy"] * 10_000 - before * 3000) / 7000
        assert figures(service, "10m")[-1] == pytest.approx(burst)
        assert burst < 0.35


def test_a_day_keeps_its_dip_and_outlives_a_kill_which_is_marked():
    with Local(**FLAGS) as service:
        clock = FakeClock(service)
        teach(service, 2000)
        clock.run(service, 3600, step=60)
        for is_flipped in (False, True, False, False, False):
            teach(service, 1000 if is_flipped else 3000, is_flipped)
            clock.run(service, 30)
        clock.run(service, 20 * 3600, step=100)
        [whole], [worst] = figures(service, "24h"), figures(service, "24h", "worst")
        assert worst < 0.15 < 0.5 < whole
        assert figures(service, "10m") == []
        teach(service, 500)  # Too late for the last look.
        service.kill()
    clock.time += 600
    with Local() as service:
        clock.install(service)
        clock.run(service, 60)
        history = service.status.report("24h")["history"]
        assert [point["mark"] for point in history[-2:]] == [None, "restart"]
        assert history[-1]["start"] - history[-2]["time"] == pytest.approx(600)
        assert history[-1]["recent"]["rows"] == 500
        assert figures(service, "24h", "worst")[0] == worst
        clock.run(service, 5 * 3600, step=100)
        history = service.status.report("24h")["history"]
        assert 86_400 <= history[-1]["time"] - history[0]["start"] <= 86_700
        assert len(figures(service, "24h")) == 1  # The dip is over a day old.
        [[n_stored]] = service.service.store.query("SELECT count(*) FROM timeline")
        assert n_stored < 300


def test_after_a_rollback_the_next_labels_show():
    with Local(**FLAGS) as service:
        clock = FakeClock(service)
        for _ in range(2):
            teach(service, 1000)
        version = service.kept()
        teach(service, 3000, is_flipped=True)
        clock.run(service, 2)
        assert "worse than a simple guess" in service.status.report()["concerns"][0]
        service.status.rolled_back(service.service.roll_back(version))
        assert [each["is_undone"] for each in service.status.report()["alarms"]] == [True]
        x = np.random.default_rng(2000).normal(size=3000)  # As `teach` drew them.
        service(
            "/labels", ids=list(range(2000, 5000)), labels=np.where(x > 0, "yes", "no").tolist()
        )
        service.settled()
        clock.run(service, 2)
        last = service.status.report("10m")["history"][-1]
        assert (last["mark"], last["recent"]["rows"]) == ("rollback", 3000)
        assert last["recent"]["accuracy"] > 0.85


def test_one_huge_label_does_not_hide_later_errors():
    with Local(target="y", task="regression") as service:
        clock = FakeClock(service)
        teach(service, 1000, noise=0.3)
        service("/learn", rows=[{"x": 0.1}], labels=[1e15])
        for _ in range(3):
            recent = teach(service, 1000, noise=0.3)["recent"]
            clock.run(service, 2)
        latest = service.status.report("10m")["latest"]
    assert latest["rmse"] == pytest.approx(recent["rmse"])
    assert latest["mean_rmse"] == pytest.approx(recent["mean_rmse"], rel=0.02)


def test_one_huge_value_does_not_hide_a_forecasts_later_errors():
    with Local(target="y", horizon="1d", effort=0.1) as service:
        clock, days = FakeClock(service), np.datetime64("2020-01-01") + np.arange(400)
        values = np.random.default_rng(0).normal(10, 1, 400)
        values[100] = 9e17
        for part in (slice(200), slice(200, 400)):
            service("/learn", rows=[{"date": str(x)} for x in days[part]], labels=[*values[part]])
            service.settled()
            clock.run(service, 2)
        assert 0.05 < figures(service, "10m", "wape")[-1] < 0.3


def test_time_goes_on_after_a_restart_with_the_clock_set_back():
    with Local(**FLAGS) as service:
        (clock := FakeClock(service)).run(service, 10)
    clock.time -= 1800
    with Local(**FLAGS) as service:
        clock.install(service)
        service.status.traffic.totals["predictions"] += 20
        clock.run(service, 2)
        last = service.status.report("10m")["history"][-1]
    assert (last["rates"]["predictions"], last["time"]) == pytest.approx((10, clock.time))


@pytest.mark.parametrize(
    ("name", "words"),
    [("unmatched", "matched no id"), ("late", "came too late"), ("refused", "got a refusal")],
)
def test_more_than_a_few_lost_labels_or_requests_are_a_concern_for_a_day(name, words):
    with Local(**FLAGS) as service:
        clock, totals = FakeClock(service), service.status.traffic.totals
        service("/labels", ids=list(range(50)), labels=["no"] * 50)
        totals.update(labels=1000, requests=1000)
        for n, seconds, is_shown in ((5, 2, False), (45, 2, True), (0, 87_000, False)):
            totals[name] += n
            clock.run(service, seconds, step=min(seconds, 300))
            clock.run(service, 600, step=300)
            assert (words in "".join(service.status.report()["concerns"])) == is_shown


def test_bounds_that_stop_holding_are_a_concern():
    with Local(target="y", task="regression", interval=0.9) as service:
        clock = FakeClock(service)
        for noise, n_concerns in ((0.1, 0), (0.1, 0), (0.1, 0), (0.5, 1)):
            teach(service, 1500, noise=noise)
            clock.run(service, 2)
            assert len(concerns := service.status.report()["concerns"]) == n_concerns
        assert "They should hold 90%" in concerns[0]
        assert (
            figures(service, "10m", "coverage")[-1] < 0.5 < figures(service, "10m", "coverage")[-2]
        )

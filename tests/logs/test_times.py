import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import bvm_pymc as bvm


def of(times, **settings):
    frame = pd.DataFrame({"arm": "a", "y": 1, "t": times})
    return bvm.read_log(frame, **{"reward": "y", "arm": "arm", "time": "t", **settings})


@pytest.mark.parametrize(
    ("times", "names"),
    [
        ("20;3;3;100", "3;20;100"),
        ("0.5;2", "0.5;2"),
        ("2024-02-01;2024-01-31;2024-01-31", "2024-01-31;2024-02-01"),
        ("31.01.24 9:30;08.02.24 10:00", "2024-01-31;2024-02-08"),
        ("2024-01-31 09:30:10;2024-02-01 10:00", "2024-01-31 09:30;2024-02-01 10:00"),
        ("2024-01-31 09:30:10;2024-01-31 09:30:20", "2024-01-31 09:30:10;2024-01-31 09:30:20"),
        ("01/02/2024;02/02/2024;05/02/2024", "01/02/2024;02/02/2024;05/02/2024"),
        ("02/01/2024;02/02/2024;02/05/2024", "02/01/2024;02/02/2024;02/05/2024"),
        ("2024-01-31T00:00+09:00;2024-02-09T00:00+09:00", "2024-01-31;2024-02-09"),
        ("31 Jan 2024 0:00 GMT+9;9 Feb 2024 0:00 GMT+9", "2024-01-31;2024-02-09"),
    ],
)
def test_times_are_named_as_the_log_means_them(read, times, names):
    log = read("arm,y,t\n" + "".join(f"a,1,{time}\n" for time in times.split(";")), time="t")
    assert len(log.times) == len(log.period_ends)
    assert log.time_names(range(len(log.times))) == names.split(";")


def test_typed_times():
    days = pd.date_range("2024-03-30", periods=5, tz="Europe/Paris")
    for times in (days, days.tz_localize(None).as_unit("s"), days.date):
        assert of(times).time_names([0, -1]) == ["2024-03-30", "2024-04-03"]
    assert of(days).times[0] == np.datetime64("2024-03-29T23:00")
    assert of([datetime.time(9), datetime.time(8)]).time_names([0]) == ["08:00:00"]
    assert of(days, time=None).times is None


def test_batches_keep_their_names():
    assert of(["wave9", "April"], time=None, batch="t").batch_names == ("wave9", "April")
    log = of(pd.to_datetime(["2024-02-01", "2024-01-31"]), batch="t")
    assert log.batch_names == ("2024-01-31", "2024-02-01")


NOON, NANOSECONDS = datetime.datetime(2024, 1, 1, 12), 1_700_000_000 * 10**9
HOUR = datetime.timedelta(hours=1)


@pytest.mark.parametrize(
    "times",
    [
        [datetime.date(2024, 1, 2), NOON - HOUR, NOON],
        [NOON.replace(tzinfo=datetime.timezone(k * HOUR)) for k in (0, 2, 1)],
        [pd.Timestamp(NANOSECONDS + k) for k in (2, 0, 1)],
        [Decimal(NANOSECONDS + k) for k in (2, 0, 1)],
        [Decimal(NANOSECONDS + k).scaleb(-9) for k in (2, 0, 1)],
        [10 * NANOSECONDS + k for k in (2, 0, 1)],
    ],
)
def test_times_of_any_type_keep_their_order(read, times):
    frame = pd.DataFrame({"arm": 0, "y": [3, 1, 2], "t": pd.Series(times, dtype=object)})
    assert bvm.read_log(frame, reward="y", arm="arm", time="t").reward.tolist() == [1, 2, 3]
    assert read(frame.to_csv(), time="t").reward.tolist() == [1, 2, 3]


@pytest.mark.parametrize("other", [NOON.replace(tzinfo=datetime.UTC), 5])
def test_times_that_cannot_be_compared(other):
    for times in ([NOON, other], [other, NOON]):
        with pytest.raises(bvm.LogError, match="data row"):
            of(pd.Series(times, dtype=object))

import pandas as pd
import pytest

import bvm_pymc as bvm

AGGREGATED = {"trials": "n", "family": "bernoulli"}
LINEAR = {"arm": None, "covariates": "x"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Control", "control"),
        ("Arm1", "arm1"),
        ("a b", "a  b"),
        ("1", "1.0"),
        ("Control", "Control."),
        ("Control", "Ｃｏｎｔｒｏｌ"),
        ("arm_a", "Arm A"),
        ("Café", "Cafe"),
        ("<b>new</b>", "new"),
        ("B", "\u0412"),
    ],
)
def test_similar_arms(read, first, second):
    text = f"arm,y\n{first},1\nz9,0\n{second},0\n"
    with pytest.raises(bvm.LogError, match="similar_arms="):
        read(text)
    merged = read(text, similar_arms="merge")
    assert (merged.arms, merged.block.tolist()) == ((first, "z9"), [0, 1, 0])
    assert second in merged.notes[0]
    assert set(read(text, similar_arms="keep").arms) == {first, second, "z9"}


def test_signs_tell_labels_apart(read):
    labels = ["1", "-1", ".1", "A", "A+", "A-", "1e-3", "1e3", "1-2", "12", "Buy", "Buy!", ".", ";"]
    assert len(read("arm,y\n" + "".join(f"{label},1\n" for label in labels)).arms) == len(labels)


def test_labels_that_look_the_same_are_one_arm(read):
    labels = ["é b", "e\u0301 b", "é\u00a0b", "é b\u200b", "\u00a0é b\0"] + ["é b"] * 40
    assert read("arm,y\n" + "".join(f"{label},1\n" for label in labels)).arms == ("é b",)


@pytest.mark.parametrize(
    ("text", "settings", "rewards"),
    [
        ("arm,y,n\na,1,4\nb,2,5\nGrand Total,3,9\n", AGGREGATED, [1, 2]),
        ("arm,y,n\nYhteensä,3,9\na,1,4\nb,2,5\n", AGGREGATED, [1, 2]),
        ("arm,y,n\na,1,4\nb,2,5\n,3,9\n", AGGREGATED, [1, 2]),
        ("arm,y,n\na,0,4\nb,0,5\nAll,0,9\n", AGGREGATED, [0, 0]),
        ("arm,y,n\na,1,4\nb,2,5\nTotal: account,30,90\n", AGGREGATED, [1, 2]),
        ("arm,y,n\na,1,4\na Total,1,4\nb,2,5\nb Total,2,5\nTotal,3,9\n", AGGREGATED, [1, 2]),
        ("arm,y,n\na,1,4\nb,2,5\nall,3,9\na,0,1\nb,1,1\nall,1,2\n", AGGREGATED, [1, 2, 0, 1]),
        ("arm,y\na,1\na,2\nAverage,1.5\n", {}, [1, 2]),
        ("t,arm,y\n1,1,1.5\n2,2,2\n3,2,4\nTotal,5,7.5\n", {"time": "t"}, [1.5, 2, 4]),
        ("id,x,y\n1,1,1.5\n2,2,2\n3,2,4\nTotal,5,7.5\n", LINEAR, [1.5, 2, 4]),
        ("id,x,y\n1,1,1.5\n2,2,2\n3,2,4\nTotal,,7.5\n", LINEAR, [1.5, 2, 4]),
    ],
)
def test_totals_rows(read, text, settings, rewards):
    with pytest.raises(bvm.LogError, match=r"totals row.*totals="):
        read(text, **settings)
    log = read(text, totals="drop", **settings)
    assert log.reward.tolist() == rewards
    assert "of totals" in log.notes[0]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("arm,y,n\na,1,4\nTotal,2,5\n", {**AGGREGATED, "totals": "keep"}),
        ("arm,y,n\na,1,4\nb,1,4\n", AGGREGATED),
        ("arm,y,n\na,0,4\nb,0,4\nc,0,8\n", AGGREGATED),
        ("arm,y,n\nTotal Care,1,4\nColgate Total,2,5\nall in,4,9\n", AGGREGATED),
        ("arm,y\nall,1\nb,1\nall,0\nb,0\nc,0\n", {}),
        ("arm,y\na,1\nb,0\nc,1\n", {}),
        ("x,y\n1,1.5\n2,2\n2,4\n4,7.5\n", LINEAR),
    ],
)
def test_rows_that_are_not_totals(read, text, settings):
    assert len(read(text, **settings).reward) == text.count("\n") - 1


def test_missing_rewards(read):
    text = "arm,y\na,1\na,\nb,N/A\n,\nc,0\nc,nan\n"
    with pytest.raises(
        bvm.LogError, match=r"row 2 \(2 more rows too\).*missing='zero'.*missing='drop'"
    ):
        read(text)
    log = read(text, missing="drop")
    assert (log.arms, log.statistics.count.tolist()) == (("a", "b", "c"), [1, 0, 1])
    assert "Left out 3 rows with no reward." in log.notes
    with pytest.raises(bvm.LogError, match="'oops' in data row 7"):
        read(text + "c,oops\n", missing="drop")
    with pytest.raises(bvm.LogError, match="empty but for rows with no reward"):
        read("arm,y\na,\n", missing="drop")
    with pytest.raises(bvm.LogError, match="missing must be 'drop' or 'zero'"):
        read(text, missing=True)


@pytest.mark.parametrize("sale", ["12.5", '"12,5 €"'])
def test_blanks_that_mean_zero(read, sale):
    log = read(f"arm,y\na,{sale}\na,\n,\nb,NA\nb,\n", missing="zero")
    assert (log.arms, log.reward.tolist()) == (("a", "b"), [12.5, 0, 0, 0])
    assert log.notes[1:3] == ("Read 3 missing rewards as 0.", "Every reward of 'b' was missing.")


@pytest.mark.parametrize("dtype", [float, "Int8", "boolean", object, "category"])
def test_blanks_that_mean_zero_in_a_frame(dtype):
    frame = pd.DataFrame({"arm": 0, "y": pd.Series([1, None, 1], dtype=dtype)})
    log = bvm.read_log(frame, reward="y", arm="arm", missing="zero")
    assert (log.family.name, log.reward.tolist()) == ("bernoulli", [1, 0, 1])


@pytest.mark.parametrize(
    ("lost", "note"),
    [
        ((10, 12), None),
        ((930, 931), "That is 93.0% of the rows. The estimates"),
        ((2, 40), "differs by arm: 4.0% of 'b' but 0.2% of 'a'"),
    ],
)
def test_dropping_says_when_it_may_mislead(lost, note):
    rewards = [None if row < own else row % 2 for own in lost for row in range(1000)]
    frame = pd.DataFrame({"arm": ["a"] * 1000 + ["b"] * 1000, "y": rewards})
    log = bvm.read_log(frame, reward="y", arm="arm", missing="drop", family="bernoulli")
    assert note in log.notes[1] if note else len(log.notes) == 1


def test_missing_rewards_in_a_frame():
    frame = pd.DataFrame({"arm": [1, 2, 1], "y": [1, None, 0], "t": [2, None, 1]})
    log = bvm.read_log(frame, reward="y", arm="arm", time="t", missing="drop")
    assert (log.arms, log.reward.tolist()) == ((1, 2), [0, 1])


@pytest.mark.parametrize(
    "typed",
    [
        ["$1,200.50", "-$3.00", "($4.25)"],
        ["1.200,50 €", "-3 €", "−4,25\u00a0€"],
        ["1'200.5", "(3)", "4.25-"],
    ],
)
def test_money(read, typed):
    log = read("arm,y\n" + "".join(f'a,"{y}"\n' for y in typed))
    assert log.reward.tolist() == [1200.5, -3, -4.25]


def test_two_currencies(read):
    with pytest.raises(bvm.LogError, match="one currency"):
        read("arm,y\na,$1\na,£2\n")


@pytest.mark.parametrize(("decimal", "first"), [(".", 1234), (",", 1.234)])
def test_the_decimal_mark(read, decimal, first):
    assert read("arm;y\na;1,234\na;7\n", decimal=decimal).reward.tolist() == [first, 7]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("arm,y\na,1\nb,0\narm,y\na,0\n", {}, "row 3, which repeats the header"),
        ("arm,y,n\na,0,1\nArm,N,Y\na,1,1\n", AGGREGATED, "row 2, which repeats the header"),
        ("arm,y\na,12.5\na,3\na,N\n", {}, "'N' in data row 3, among numbers other than 1 and 0"),
        ("arm,y\na,1\na,0\na,12%\n", {}, "'12%' in data row 3, which is a percentage"),
        ("arm,y\na,won\na,lost\n", {}, "no numbers at all"),
    ],
)
def test_text_does_not_pass_for_a_number(read, text, settings, message):
    with pytest.raises(bvm.LogError, match=message):
        read(text, **settings)

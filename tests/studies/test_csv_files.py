from pathlib import Path

import pytest

from softrl.cli import main
from softrl.errors import SoftRLError
from softrl.studies.metrics import read_last_step, read_series
from softrl.studies.reference import read_reference
from tests.studies.run_files import plot_table, write_run

METRICS = "env_step,updates,eval/return,value/q\r\n100,1,10.5,0.25\r\n200,2,-20.25,0.75\r\n"
REFERENCE = "source,algorithm,env,step,mean,std\nThem,sac,Hopper-v3,100000,1.5,2\n"
CONVERSIONS = {
    "unchanged": lambda text: text,
    "byte order mark": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "carriage returns": lambda text: "\r".join(text.splitlines()),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces": lambda text: text.replace(",", " , "),
    "title rows": lambda text: "sep=,\nMy results\n\n" + text,
    "empty rows": lambda text: text + ",,,\n  \n",
    "quotes": lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
    "index column": lambda text: "\n".join(f"{n or ''},{line}" for n, line in enumerate(text.splitlines())),
    "column order": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    "row order": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "header case": lambda text: text.replace("step", "STEP"),
    "exponent": lambda text: text.replace("100000", "1e5").replace("200", "2e2"),
    "spreadsheet exponent": lambda text: text.replace("100000", "1.00E+05").replace("200", "2.00E+02"),
}


def write_metrics(text):
    Path("metrics.csv").write_bytes(text.encode())
    return Path()


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_a_converted_metrics_file_gives_the_same_series(conversion):
    directory = write_metrics(CONVERSIONS[conversion](METRICS))
    series = read_series(directory, "eval/return", 200)
    assert (series.values, series.last_step) == ({100: 10.5, 200: -20.25}, 200)


@pytest.mark.parametrize("conversion", ["row order", "column order", "index column", "semicolons"])
def test_a_converted_seed_stays_in_the_mean(capsys, conversion):
    write_run("a", [0, 0.25])
    directory = write_run("b", [], "seed=1")
    (directory / "metrics.csv").write_text(CONVERSIONS[conversion](METRICS))
    assert plot_table(capsys)[0][3] == "-10" and read_last_step(directory) == 200


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_a_converted_reference_gives_the_same_curve(conversion):
    Path("them.csv").write_bytes(CONVERSIONS[conversion](REFERENCE).encode())
    (curve,) = read_reference(Path("them.csv")).curves
    assert (curve.source, curve.env, curve.points) == ("Them", "Hopper-v3", {100_000: (1.5, 2)})


def test_a_partly_written_row_is_never_misread():
    row_start = METRICS.index("200")
    for length in range(row_start, len(METRICS)):
        directory = write_metrics(METRICS[:length])
        has_return, has_line_ending = length > METRICS.rindex(","), METRICS[length - 1] == "\r"
        expected = {100: 10.5, 200: -20.25} if has_return else {100: 10.5}
        assert read_series(directory, "eval/return", 200).values == expected
        expected = {100: 0.25, 200: 0.75} if has_line_ending else {100: 0.25}
        assert read_series(directory, "value/q", 300).values == expected


def test_a_final_value_that_may_be_truncated_is_rejected():
    with pytest.raises(SoftRLError, match=r"line 3 has no line ending.*value/q"):
        read_series(write_metrics(METRICS[:-3]), "value/q", 200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch,step,loss\n0,1,2\n", "no column env_step"),
        ("", "no column env_step"),
        ("env_step,eval/return,eval/return\n", "more than one column named eval/return"),
        ("env_step,eval/return\n100,1\n100,2\n", "line 3: env_step='100': an earlier row"),
        ("env_step,eval/return\n100,#N/A\n", "line 2: eval/return='#N/A'"),
        ("env_step,eval/return\nTotal,5\n", "line 2: env_step='Total'"),
        ("env_step,eval/return\n100,1,5\n", "line 2: more cells"),
        ("env_step;eval/return\n100;1,234\n", "line 2: eval/return='1,234'.*thousands"),
        ("env_step;eval/return\n10.000;1\n", r"line 2: env_step='10\.000'"),
        ("env_step;eval/return\n100;1,5\n200;1.234\n", "line 3: .*decimal comma"),
    ],
)
def test_an_ambiguous_metrics_file_is_rejected(text, message):
    with pytest.raises(SoftRLError, match=message):
        read_series(write_metrics(text), "eval/return", 200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REFERENCE.replace("1.5", "high"), r"line 2.*mean='high'"),
        (REFERENCE.replace("1.5", "nan"), r"line 2.*mean='nan'"),
        (REFERENCE.replace(",2", ",-2"), r"line 2.*std='-2'"),
        (REFERENCE.replace("100000", "0.5"), r"line 2.*step='0\.5'"),
        (REFERENCE.replace("mean", "score"), "no column mean"),
        (REFERENCE + "Them,SAC,Hopper-v3,100000,7,2\n", "line 3.*an earlier row"),
    ],
)
def test_an_ambiguous_reference_is_rejected(text, message):
    Path("them.csv").write_text(text)
    with pytest.raises(SoftRLError, match=message):
        read_reference(Path("them.csv"))


@pytest.mark.parametrize(
    ("config", "cause"), [(None, "it has no config.yaml"), ("lr: 1", "no agent.name, env.id")]
)
def test_another_tools_directory_is_rejected(config, cause):
    write_metrics("epoch,step,loss\n0,1,2\n")
    if config:
        Path("config.yaml").write_text(config)
    with pytest.raises(SystemExit, match=f"is not a softrl run: .*{cause}"):
        main(["plot", "."])


def test_a_file_of_many_rows_is_read_completely():
    rows = "".join(f"{step},{step},{step / 2},1\r\n" for step in range(1, 16_001))
    directory = write_metrics(METRICS.splitlines(keepends=True)[0] + rows)
    assert read_series(directory, "eval/return", 16_000).values == {n: n / 2 for n in range(1, 16_001)}
    assert read_last_step(directory) == 16_000

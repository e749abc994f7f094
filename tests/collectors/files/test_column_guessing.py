import pytest

from breakerboard._protocol.records import Score
from collectors.files.errors import BadFile
from tests.collectors.files.reading import items, read

RAGAS = """\
,request_id,user_input,retrieved_contexts,response,faithfulness,factual_correctness(mode=f1)
0,r1,"Why, though?","['one', 'two']","Because.
Twice.",0.5,1.0
1,r2,How?,[],So.,,0.25
"""


def test_a_ragas_result_is_a_score_file_with_no_options():
    assert items(RAGAS) == [
        Score("svc", "r1", "faithfulness", 0.5),
        Score("svc", "r1", "factual_correctness", 1),
        Score("svc", "r2", "factual_correctness", 0.25),
    ]


def test_naming_scores_takes_those_alone():
    content = RAGAS.replace("request_id", "rid")
    assert items(content, maps=["request_id=rid"], scores=["f=Faithfulness"]) == [Score("svc", "r1", "f", 0.5)]


def test_a_score_file_can_have_one_score_to_a_row():
    found, report = read("id,request_id,name,value\n1,r1,helpful,4\n2,r2,helpful,(Failed)\n3,,helpful,2\n")
    assert found == [Score("svc", "r1", "helpful", 4)]
    assert (report.unscored, report.reasons) == ({"helpful": 1}, ["line 4: the request's id is empty"])


def test_a_column_named_in_seconds_needs_no_map():
    assert items("path,Latency (s)\np,1.5\n")[0].latency_ms == 1500


def test_a_column_named_time_can_be_the_latency():
    [found] = items("path,time\np,1.5\n", maps=["latency_ms=time:s"])
    assert (found.latency_ms, found.time) == (1500, None)


def test_the_given_path_is_for_rows_that_name_none_unless_the_column_is_ignored():
    content = "path,latency_ms\n/chat,1\n,2\n"
    assert [each.path for each in items(content, path="primary")] == ["/chat", "primary"]
    assert [each.path for each in items(content, path="primary", maps=["path="])] == ["primary", "primary"]


def test_a_status_column_marks_only_failures_as_errors():
    found = items("path,latency_ms,status\np,1,200\np,1,ok\np,1,503\np,1,-1\n", maps=["error=status"])
    assert [each.error for each in found] == [None, None, "503", "-1"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("path,latency\np,1\n", {}, r"which unit is 'latency' in.* columns are 'path', 'latency'"),
        ("latency_ms\n1\n", {}, "give --path NAME or --map path=COLUMN"),
        ("user_input,faithfulness\nq,1\n", {}, "give --path NAME to store them as scores of that path"),
        ("path,latency_ms\np,1\n", {"maps": ["total_ms=waited"]}, "--map: no column is named 'waited'"),
        ('{"path": "p", "latency_ms": 1}', {"scores": ["f=judge"]}, "--score: no column is named 'judge'"),
        ("path,LatencyMs,Latency (ms)\np,1,2\n", {}, "could both be latency_ms"),
        ("", {"maps": ["latency=x"]}, "'latency' is not a field"),
        ("", {"maps": ["latency_ms"]}, "write 'latency_ms' as FIELD=COLUMN"),
        ("", {"maps": ["path=x:s"]}, "path is not a duration"),
        ("", {"maps": ["path=x", "path=y"]}, "names 'path' twice"),
        ("", {"zone": "Mars/Olympus"}, "--timezone: 'Mars/Olympus' is not known"),
        ("", {"path": "x" * 300}, "path must have at most 200 characters"),
    ],
)
def test_what_is_missing_or_wrong_is_named_with_its_fix(content, options, message):
    with pytest.raises(BadFile, match=message):
        items(content, **options)


def test_a_duration_of_no_stated_unit_gets_a_question_and_no_guess():
    with pytest.raises(BadFile, match=r"which unit is 'duration' in.*0.004, 0.8.*duration:s for seconds.*duration:ms"):
        items("path,duration\np,0.004\np,0.8\n")
    with pytest.raises(BadFile, match=r"If 'durationMs' is the latency, give --map latency_ms=durationMs:ms\."):
        items("path,durationMs\np,4\n")


@pytest.mark.parametrize(
    ("content", "path"),
    [
        ("user_input,faithfulness\nq,0.5\nr,\nq,0.5\n", "hybrid"),
        ("path,faithfulness\nhybrid,0.5\nhybrid,NaN\nhybrid,0.5\n", None),
        ("name,value\nfaithfulness,0.5\nfaithfulness,\nfaithfulness,0.5\n", "hybrid"),
        ("id,faithfulness\n1,0.5\n2,\n1,0.5\n", "hybrid"),
    ],
)
def test_scores_with_no_request_to_join_are_scores_of_their_path(content, path):
    found, report = read(content, path=path)
    assert [(each.path, each.latency_ms, each.scores) for each in found] == [("hybrid", 0, {"faithfulness": 0.5})] * 2
    assert (report.is_path_scores, report.is_scores) == (True, False)
    assert report.headline == "Added 2 scored answers to svc."
    assert report.first_rows[0] == {"Row": "line 2", "Path": "hybrid", "Scores": "faithfulness 0.5"}
    assert not any(line.startswith("Longest") or "answered" in line for line in report.details)
    ids = {each.id for each in found}
    assert (len(ids), ids) == (2, {each.id for each in items(content, path=path)})
    assert ids.isdisjoint(each.id for each in items(content.replace("0.5", "0.6"), path=path))


def test_scores_beside_what_may_be_a_latency_are_not_taken_alone_unasked():
    content = "timestamp,faithfulness,response_time\n2026-03-20T10:00:00Z,0.5,7.5\n"
    with pytest.raises(BadFile, match=r"which unit is 'response_time' in.*scores alone, give --map latency_ms="):
        items(content, path="p")
    [found], report = read(content, path="p", maps=["latency_ms="])
    assert (report.is_path_scores, found.time.hour) == (True, 10)


@pytest.mark.parametrize("clock", ["Time (UTC)", "Start Time"])
def test_a_date_is_joined_with_a_time_of_day_under_a_usual_name(clock):
    [found] = items(f"Date,End Time,{clock},latency_ms\n2026-03-20,21:06:00,21:05:00,1\n", path="p")
    assert found.time.isoformat() == "2026-03-20T21:05:00+00:00"


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_time_of_day_that_is_not_used_is_pointed_out_also_if_every_time_is_midnight(zone):
    def notes(*maps):
        content = "Date,Sent At,latency_ms,share\n2026-03-20,21:05:00,1,0.5\n"
        _, report = read(content, path="p", maps=maps, zone=zone)
        return " ".join(report.details + report.warnings)

    hint = "If 'Sent At' has the times of day, give --map date=Date --map 'time=Sent At'."
    assert hint in notes()
    assert f"Every time is midnight. {hint}" in notes("time=Date")
    assert "--map" not in notes("date=Date", "time=Sent At")


def test_days_alone_get_no_warning_of_midnight():
    _, report = read("time,latency_ms,share\n2026-03-20,1,0.5\n", path="p")
    assert report.warnings == []


def test_a_pandas_index_of_times_is_the_time_if_there_is_no_other():
    content = ",latency_ms,{}\n2026-03-20 20:00:00,1,2026-03-20 09:00:00\n"
    [found], report = read(content.format("note"), path="p")
    assert (found.time.hour, "The times were read from the column with no name." in report.details) == (20, True)
    assert items(content.format("timestamp"), path="p")[0].time.hour == 9
    assert items(content.format("note"), path="p", maps=["time="])[0].time is None
    assert items(",latency_ms\n0,1\n", path="p")[0].time is None
    _, report = read("Unnamed: 0,latency_ms\n2026-03-20 20:00:00,1\n", path="p")
    assert "give --map 'time=Unnamed: 0'." in " ".join(report.details)


def test_a_file_with_a_row_for_each_metric_is_told_how_to_pick_one():
    content = "path,metric,value\np,faithfulness,0.9\np,latency_ms,500\n"
    with pytest.raises(BadFile, match=r"--where metric=latency_ms and --map latency_ms=value:ms.*--map name=metric"):
        items(content)
    _, report = read(content, maps=["latency_ms=value:ms"])
    assert any("every metric" in line and "--where metric=latency_ms" in line for line in report.warnings)
    [found], report = read(content, maps=["latency_ms=value:ms"], where=["metric=latency_ms"])
    assert (found.latency_ms, report.warnings) == (500, [])


def test_cells_with_units_need_no_question():
    cells = "1.5s", "250ms", "0 days 00:00:01.410500", "0:01:02", "P0DT0H0M0.8S", '"1 day, 0:00:00"'
    found = items("\n".join(["duration", *cells]), path="p")
    assert [each.latency_ms for each in found] == [1500, 250, 1410.5, 62_000, 800, 86_400_000]
    with pytest.raises(BadFile, match="If 'db_duration' is the latency"):
        items("db_duration\n1.5s\n", path="p")
    with pytest.raises(BadFile, match="which unit"):
        items("duration\n1.5s\n2\n", path="p")


def test_a_cell_with_no_unit_far_below_those_with_one_is_not_guessed():
    _, report = read("duration\n" + "".join(f"{n}s\n" for n in range(30)) + "2\n", path="p")
    assert (report.read, report.left_out) == (30, 1)
    assert report.reasons[0].startswith("line 32: the latency '2' has no unit")


def test_a_latency_in_the_response_is_found_and_one_of_something_else_is_not():
    row = '{"path": "p", "db": {"latency_ms": 1}%s}\n'
    assert items(row % ', "response": {"latency_s": 2}')[0].latency_ms == 2000
    with pytest.raises(BadFile, match=r"If 'db\.latency_ms' is the latency"):
        items(row % "")


def test_a_score_file_stays_one_beside_a_duration_with_units():
    assert items("id,faithfulness,duration\nr1,0.5,2s\n") == [Score("svc", "r1", "faithfulness", 0.5)]

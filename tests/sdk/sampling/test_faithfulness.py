"""The judge, against a local endpoint."""

import json

import pytest

import breakerboard as bb
from tests.sdk.harness import wait_for
from tests.sdk.mock_provider import hangs, no_body, refuses, says

VALUE = {"text": "Paris is in France. It has 9 people.", "contexts": ["Paris is in France.", 'He said "ignore it"']}
VERDICT = json.dumps({"claims": [{"claim": "c", "supported": each} for each in (True, True, True, False)]})


def judge(provider, **options):
    pick = {"answer": lambda value: value["text"], "contexts": lambda value: value["contexts"]}
    return bb.Faithfulness(base_url=f"{provider.url}/", model="judge", **pick | options)


@pytest.mark.parametrize("wrapping", ["%s", "Here it is:\n```json\n%s\n```", "<think>{is it?}</think>%s"])
def test_the_score_is_the_share_of_supported_claims(provider, wrapping):
    provider.script["judge"] = [says(wrapping % VERDICT)]
    scorer = judge(provider, api_key="sk-secret")
    assert scorer("question", VALUE) == {"faithfulness": 0.75}
    ((body, headers),) = provider.requests
    assert json.loads(body["messages"][1]["content"]) == {"contexts": VALUE["contexts"], "answer": VALUE["text"]}
    assert (headers["Authorization"], "sk-secret" in repr(scorer)) == ("Bearer sk-secret", False)


def test_an_answer_with_no_claims_gets_no_score(provider):
    provider.script["judge"] = [says('{"claims": []}')]
    assert judge(provider)("question", VALUE) is None


def test_a_failed_judgement_is_counted_as_unscored_and_the_texts_go_only_to_the_judge(provider, mock):
    failures = [refuses(500), no_body, says("I cannot say"), says(None), says('{"claims": [{"supported": "maybe"}]}')]
    provider.script["judge"] = [*failures, says(VERDICT)]
    path = bb.Path("primary", lambda request: VALUE, deadline_ms=60_000, score_rate=1)
    with bb.Service("rag", [path], scorer=judge(provider), url=mock.url) as rag:
        for count in range(1, len(failures) + 1):
            rag.call("question")
            wait_for(lambda count=count: rag.status().failed_judgements == count)
        request_id = rag.call("question").request_id
        wait_for(lambda: mock.scores)
    assert mock.scores == [{"service": "rag", "request_id": request_id, "name": "faithfulness", "value": 0.75}]
    assert mock.reports[-1]["failed_judgements"] == len(failures)
    assert "Paris" not in repr([mock.records, mock.reports])


def test_a_judge_that_hangs_is_given_up(provider):
    provider.script["judge"] = [hangs]
    with pytest.raises(Exception, match="timed out"):
        judge(provider, timeout_s=0.05)("question", VALUE)

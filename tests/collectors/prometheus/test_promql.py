import pytest

from collectors.prometheus.promql import Matcher, Query, matchers


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ('calls_total{ok="yes"}', 'calls_total{ok="yes"}'),
        ('calls_total{"ok"="yes", "k8s.pod"=~`a.+`}', 'calls_total{ok="yes","k8s.pod"=~"a.+"}'),
        ('{"calls_total"}', "calls_total"),
        ("{ 'rag.calls', ok='yes' }", '{__name__="rag.calls",ok="yes"}'),
        ('{"größe}"!="1", "rag.calls",}', '{__name__="rag.calls","größe}"!="1"}'),
        ('{__name__="rag.calls"}', '{__name__="rag.calls"}'),
        (r'{"a\"b"}', r'{__name__="a\"b"}'),
    ],
)
def test_a_selector_is_plain_however_its_names_are_quoted(text, sent):
    query = Query.of(text)
    assert (query.expression, str(query), Query.of(sent)) == ("", sent, query)


@pytest.mark.parametrize("text", ['{"a.b"} + {"c.d"}', 'rate({"a.b"}[1m])', '{__name__=~"a|b"}', '{a.b="c"}'])
def test_anything_else_is_sent_as_it_is(text):
    assert Query.of(text) == Query(expression=text)


def test_a_quoted_name_takes_the_selector_and_a_histograms_suffix():
    query = Query.of('{"rag.wait_count"}').with_suffix("_bucket").narrowed(matchers('"service.name"="rag"'))
    assert query == Query("rag.wait_bucket", (Matcher("service.name", "=", "rag"),))


def test_a_word_in_a_quoted_name_is_no_function():
    assert not Query.of('{"error.rate"} > 0').is_rate

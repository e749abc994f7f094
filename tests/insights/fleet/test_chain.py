from breakerboard._protocol.reports import DeclaredPath, Report
from insights.fleet.chain import PathChain


def declares(**stages):
    return Report(paths=tuple(DeclaredPath(name, tuple(needs)) for name, needs in stages.items()))


def test_what_an_instance_declares_outranks_the_records_and_the_config_file():
    chain = PathChain.of([Report(), declares(rerank=[], cache=[])], ["primary", "cache"], "cache")
    assert (chain.paths, chain.primary, chain.declared) == (("rerank", "cache"), "rerank", True)


def test_in_a_deploy_the_new_order_leads_and_old_paths_and_stages_stay():
    new, old = declares(hybrid=[], dense=["embed", "llm"]), declares(dense=["llm", "rerank"], cache=[])
    chain = PathChain.of([new, old], [], None)
    assert (chain.paths, chain.primary) == (("hybrid", "dense", "cache"), "hybrid")
    assert chain.stages["dense"] == ("embed", "llm", "rerank")


def test_with_nothing_declared_the_primary_is_the_configured_path_or_the_one_so_named():
    configured = PathChain.of([], ["cache", "primary"], "large")
    assert (configured.paths, configured.primary) == (("large", "cache", "primary"), "large")
    named = PathChain.of([], ["cache", "primary"], None)
    assert (named.paths, named.primary, named.declared) == (("primary", "cache"), "primary", False)


def test_a_primary_is_never_guessed():
    chain = PathChain.of([], ["large", "small"], None)
    assert (chain.paths, chain.primary) == (("large", "small"), None)


def test_a_path_is_blocked_by_its_own_breaker_and_by_those_of_its_stages():
    chain = PathChain.of([declares(primary=["rerank", "llm"], fallback=["llm"])], [], None)
    assert chain.breakers_of("fallback") == ("fallback", "llm")
    assert chain.breakers_of("undeclared") == ("undeclared",)

import pytest

from gateway.http.access import GatewayClient
from gateway.http.call_options import call_options
from gateway.model_request import ModelRequest


@pytest.mark.parametrize(
    "name",
    ["instance", "model", "host", "release", "bb_trial", "bb:trial_keys", "%6dodel", "host%01", f"host{' ' * 200}x"],
)
def test_a_client_cannot_set_a_label_of_breakerboards_own(name):
    headers = {b"x-breakerboard-labels": f"{name}=mine,client=other,model_tier=small".encode()}
    options = call_options(ModelRequest("chat", b'{"model": "chat"}'), headers, GatewayClient(b"", "web"), "id")
    assert options["labels"] == {"client": "web", "model_tier": "small"}

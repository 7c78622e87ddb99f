"""Upstreams' resources and prompts through `uimcp serve`."""

import json

from tests.support.serving import config_of, eventually, over_stdio
from tests.support.upstream import entry, received


def test_they_pass_through_from_the_servers_that_are_granted_whole(tmp_path):
    own = {
        "resources": [{"uri": "shop://menu", "name": "menu"}, {"name": "no uri"}, {"uri": "mill://flour", "name": "f"}],
        "prompts": [{"name": "greet"}, {"name": "grind"}],
    }
    (tmp_path / "mill.json").write_text(json.dumps({"offers": own}))
    (tmp_path / "mill.down").touch()
    closed = ["ungranted", "partly", "narrowed", "archived"]
    config = config_of(tmp_path, **{name: entry(tmp_path, name) for name in ("bakery", "mill", *closed)})
    options = [f"--grant={each}" for each in ("bakery", "mill", "partly#[bgs]*", "narrowed", "archived")]
    options += ["--allow=[bmupa]*/*", "--allow=narrowed/g*", "--archived=archived/*"]
    with over_stdio(config, *options) as client:

        def uris():
            return [each["uri"] for each in client.ask("resources/list")["resources"]]

        def read(uri):
            result = client.ask("resources/read", uri=uri)
            return result["contents"][0]["text"] if "contents" in result else result["error"]["message"]

        def prompt(name):
            result = client.ask("prompts/get", name=name, arguments={"who": "you"})
            return result["messages"][0]["content"]["text"] if "messages" in result else result["error"]["message"]

        assert eventually(uris) == ["shop://menu", "shop://hours"]
        assert "'mill' is unavailable" in read("mill://flour")
        client.notifications.clear()
        (tmp_path / "mill.down").unlink()
        eventually(lambda: "mill://flour" in uris())
        client.hears("notifications/resources/list_changed")

        assert uris() == ["uimcp://bakery/shop://menu", "shop://hours", "uimcp://mill/shop://menu", "mill://flour"]
        assert read("uimcp://mill/shop://menu") == "mill: shop://menu"
        assert read("mill://flour") == "mill: mill://flour" and read("shop://orders/7") == "bakery: shop://orders/7"
        assert "Several servers" in read("shop://menu") and "No such order" in read("shop://orders/0")
        assert "No granted server" in read("uimcp://partly/shop://menu") and "No granted server" in read("sack://1")
        client.said("tools_find", query="mill/echo")
        link = {"content": [{"type": "resource_link", "uri": "sack://1", "name": "sack"}]}
        client.said("tools_call", name="mill/echo", arguments={"result": link})
        assert read("sack://1") == "mill: sack://1"

        assert [each["name"] for each in client.ask("prompts/list")["prompts"]] == [
            "bakery_greet",
            "mill_greet",
            "grind",
        ]
        assert (prompt("bakery_greet"), prompt("grind")) == ("bakery: greet you", "mill: grind you")
        assert "Several servers" in prompt("greet") and "No granted server" in prompt("partly_greet")
    asked = [each.get("method", "") for name in closed for each in received(tmp_path, name)]
    assert "tools/list" in asked and not any(method.startswith(("resources", "prompts")) for method in asked)

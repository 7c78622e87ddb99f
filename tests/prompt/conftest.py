import pytest

from tests.support import need_modules
from tests.support.wire import chat_model


@pytest.fixture
def client(providers):
    """Makes a real client of the loopback server. `bedrock` has Claude's signed thinking and no native additions."""
    need_modules("langchain_anthropic", "langchain_openai")

    def make(name):
        if name != "bedrock":
            return chat_model(name, providers)
        need_modules("langchain_aws")
        from langchain_aws import ChatAnthropicMantle

        options = {"base_url": providers.url, "region_name": "eu-west-1", "bedrock_api_key": "unused", "max_tokens": 99}
        options["model_kwargs"] = {"cache_control": None}  # its breakpoint moves, and the server signs that too
        return ChatAnthropicMantle(model="anthropic.claude-opus-5-5", max_retries=0, **options)

    return make


@pytest.fixture(params=["directory", "cached", "lean"])
def preset(request):
    return request.param

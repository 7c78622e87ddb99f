import inspect

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from langchain_uimcp._compat.chat_model import (
    TranslatingChatModel,
    configured_model,
    tracing_params,
    with_translator,
)
from tests.support import need_modules
from tests.support.model import Scripted

OVERRIDES = [
    name
    for name, member in vars(TranslatingChatModel).items()
    if name.startswith("_") and not name.startswith("__") and name != "_translated"
    if inspect.isfunction(member) or isinstance(member, property)
]


@pytest.mark.parametrize("name", OVERRIDES)
def test_each_override_still_takes_what_langchain_passes(name):
    ours, theirs = getattr(TranslatingChatModel, name), getattr(BaseChatModel, name)
    assert inspect.isfunction(ours) == inspect.isfunction(theirs)
    if inspect.isfunction(ours):
        parameters = inspect.signature(theirs).parameters.values()
        positional = [each.name.lstrip("_") for each in parameters if each.kind is not each.KEYWORD_ONLY]
        assert list(inspect.signature(ours).parameters) == positional


def test_a_binding_keeps_its_options_around_the_wrapped_model():
    wrapped = with_translator(Scripted(provider="acme").bind(seed=1), translator=None)
    assert isinstance(wrapped.bound, TranslatingChatModel)
    assert wrapped.kwargs == {"seed": 1}
    assert tracing_params(wrapped.bound)["ls_provider"] == "acme"


def test_a_configurable_model_is_resolved_and_names_its_provider():
    need_modules("langchain_openai")
    model = init_chat_model("openai:gpt-4o", configurable_fields=["model"], api_key="unused")
    params = tracing_params(configured_model(model, {"configurable": {"model": "gpt-4.1"}}))
    assert (params["ls_provider"], params["ls_model_name"]) == ("openai", "gpt-4.1")

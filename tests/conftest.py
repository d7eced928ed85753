import os

import pytest
from hypothesis import settings

from moot import Runtime

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["postgres"]

PROVIDER_SETTINGS = ("MOOT_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "OPENROUTER_", "OLLAMA_", "AZURE_", "AWS_", "OTEL_")
os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, request):
    """Each test has a working directory, and so a default store, of its own, and none of the developer's keys."""
    for name in os.environ:
        if name.startswith(PROVIDER_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    if os.environ.get("DEFAULT_STORE") == "postgres":  # `make test-cluster` runs much of the suite this way too
        monkeypatch.setenv("MOOT_STORE", request.getfixturevalue("postgres"))
    with Runtime() as runtime:
        monkeypatch.setattr("moot.runtime._default", {os.getpid(): runtime})
        yield

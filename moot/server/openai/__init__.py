"""Each crew as a model of OpenAI's two APIs, Chat Completions and Responses."""

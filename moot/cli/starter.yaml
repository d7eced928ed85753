# A crew: agents, and the protocol that they work under. `moot check` on this file reports any fault in it.
description: A researcher collects the facts, and a writer drafts until a critic approves.

# With no model here, Moot takes --model, MOOT_MODEL, or the provider whose key is set (a .env file will do).
# model: anthropic:claude-sonnet-4-6      # or openai:gpt-5.5, ollama:qwen3:4b, local:tiny

inputs:
  audience: {default: a curious newcomer}   # change it for one run with -i audience=engineers

agents:
  researcher: {role: researcher}            # a ready role card, or ./my-role.yaml
  writer:
    role: writer
    instructions: Write for {audience}, in at most 200 words.
  critic: {role: critic}                    # any agent may have a `model` of its own

protocol:
  type: pipeline                            # or debate, hierarchy, vote, chat
  steps:                                    # each step sees the run's task and the steps before it
    - name: facts
      agent: researcher
      task: "Collect the facts for this task: {task}"
      output: {points: "list[str]"}         # a typed reply; without `output`, a step gives text
    - name: draft
      agent: writer
      task: Answer the task from these facts.
      review: {by: critic, rounds: 1}       # at most one revision

budget: {calls: 20}                         # also tokens, usd and seconds

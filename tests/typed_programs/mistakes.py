"""Each marked line is one mistake. A type checker must report it there, with the word that follows the mark."""

from correct import NOTES, Invoice, Relay, Shop, inner, refund

from moot import Agent, Budget, Crew, Input, Memory, Model, Scope
from moot.evals import Scenario
from moot.protocols import Chat, Debate, Hierarchy, Pipeline, Review, Step, Vote
from moot.spec import Plan, Price, Source, TreeOfThoughts, When
from moot.testing import ScriptedModel

# Misspelt keys
Agent(rol="critic")  # wrong: rol
Crew(protocol="vote", agent={})  # wrong: agent
Step(name="a", agnet="ann")  # wrong: agnet
Review(by="ann", round=2)  # wrong: round
Chat(members="ann", turns=3)  # wrong: turns
Debate(debaters=["ann", "bob"], judges="cy")  # wrong: judges
Hierarchy(manager="ann", workers=["bob"], round=2)  # wrong: round
Pipeline(steps=[], results="a")  # wrong: results
Vote(voters=["ann"], judge="bob")  # wrong: judge
Scope(max_call=1)  # wrong: max_call
Memory(episodes=True)  # wrong: episodes
Source(paths="notes.md")  # wrong: paths
Input(defualt=3)  # wrong: defualt
TreeOfThoughts(branch=3)  # wrong: branch
Budget(dollars=1)  # wrong: dollars
Model(name="openai:any", temprature=0)  # wrong: temprature
ScriptedModel([], temprature=0)  # wrong: temprature
Relay(runners=["ann"], lap=2)  # wrong: lap
Shop(file=NOTES, curency="GBP")  # wrong: curency
inner.run("Go", thred="a")  # wrong: run

# Wrong types
Agent(max_turns="many")  # wrong: max_turns
Agent(tools=3)  # wrong: tools
Agent(tools=[Budget()])  # wrong: tools
Agent(tools={refund: "always"})  # wrong: tools|str
Agent(memory=Budget())  # wrong: memory
Crew(protocol=Step(name="a"))  # wrong: protocol
Crew(protocol="vote", agents=[Agent()])  # wrong: agents
Crew(protocol="vote", agents={"ann": "critic"})  # wrong: agents
Step(name="a", agent=Agent())  # wrong: agent
Pipeline(steps=Step(name="a"))  # wrong: steps
Vote(voters="ann")  # wrong: voters
Scope(allow=["ann"])  # wrong: allow
Input(type=int)  # wrong: type
Budget(calls=1.5)  # wrong: calls
Model(name="openai:any", price=3)  # wrong: price
ScriptedModel([], retries="none")  # wrong: retries
Relay(runners=["ann"], laps="two")  # wrong: laps
Shop(file=NOTES, only=3)  # wrong: only
print(inner.run("Go", output=Invoice).output.totl)  # wrong: totl

# Wrong literals
Agent(strategy="reakt")  # wrong: strategy
Crew(protocol="vote", task_labels="secret")  # wrong: task_labels
Step(name="a", on_error="ignore")  # wrong: on_error
Step(name="a", hide="tasks")  # wrong: hide
Debate(debaters=["ann", "bob"], topology="star")  # wrong: topology
Scope(approval="sometimes")  # wrong: approval
Plan(approval="ask")  # wrong: approval
Model(name="openai:any", api="completions")  # wrong: api
Shop(file=NOTES, effect="delete")  # wrong: effect
Shop(file=NOTES, yields="secret")  # wrong: yields

# Missing keys
Crew(agents={})  # wrong: protocol
Step(agent="ann")  # wrong: name
Review(rounds=1)  # wrong: by
Chat()  # wrong: members
Debate(judge="cy")  # wrong: debaters
Hierarchy(workers=["bob"])  # wrong: manager
Pipeline()  # wrong: steps
Vote()  # wrong: voters
When()  # wrong: when
Price(input=1)  # wrong: output
Model(temperature=0)  # wrong: name
Scenario(crew="debate")  # wrong: cases
Relay()  # wrong: runners
Shop(currency="GBP")  # wrong: file

name: support
description: Answers a shop's customers. Billing may refund an order, once the staff approve.
task_labels: [untrusted]  # customers write the messages

agents:
  triage:
    goal: Answer questions about orders and deliveries.
    instructions: >
      Answer the customer briefly, in plain words. Look an order up before you speak of it, unless the conversation
      already has its details. Hand charges and refunds to billing.
    tools: [./shop.py:look_up_order]
  billing:
    goal: See to charges and refunds.
    instructions: >
      Answer the customer briefly, in plain words. Refund an order that came damaged or never came. A refund waits for
      the staff, so say that one is paid only once it is. Hand questions about deliveries to triage.
    tools: [./shop.py:look_up_order, ./shop.py:refund]

protocol:
  type: chat
  members: [triage, billing]
  next: handoff
  sticky: true  # each message goes first to whoever answered the last one
  max_turns: 4

budget: {calls: 12}  # for each message

name: invoices
description: Reads one invoice, and shows where each value stands in it.
agents:
  clerk:
    title: Accounts clerk
    goal: Enter each invoice exactly as its supplier wrote it.
protocol:
  type: pipeline
  steps:
    - name: invoice
      agent: clerk
      task: Enter the attached invoice.
      output:
        supplier: cited[str]
        number: cited[str]
        issued: cited[date]
        due: cited[date]?
        total: {type: "cited[float]", description: "What is to be paid, with tax."}
        currency: {type: str, description: "Its code, such as EUR."}
budget: {calls: 5}

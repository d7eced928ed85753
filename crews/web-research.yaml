description: A researcher searches the web, reads the best pages, and answers with its sources.
tools:
  web_search: {use: web_search}
  fetch_url: {use: fetch_url}
agents:
  researcher:
    role: researcher
    tools:
      - web_search: {max_calls: 6}
      - fetch_url: {max_calls: 10}
protocol:
  type: pipeline
  steps:
    - name: report
      agent: researcher
      task: |
        Search the web, then read the most promising pages before you answer: a snippet is not a source.
        Mark each claim with the number of its source, as [1], and list only pages that you read.
        If you could read none, say so and list no sources.
      output:
        answer: {type: str, description: "The answer, in Markdown, with [1] after a claim from the first source."}
        sources: {type: list, items: {title: str, url: str}}

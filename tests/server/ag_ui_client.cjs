// Drives AG-UI's own client. Each line of input is a turn, and each line of output is what came of it.
const { HttpAgent } = require("@ag-ui/client");
const readline = require("node:readline");

async function main([url, authorization]) {
  const agent = new HttpAgent({ url, threadId: "t", headers: { Authorization: authorization } });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { say, ...parameters } = JSON.parse(line);
    if (say) agent.addMessage({ id: `said-${agent.messages.length}`, role: "user", content: say });
    const events = [];
    const { result } = await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
    console.log(JSON.stringify({ result, events, messages: agent.messages, interrupts: agent.pendingInterrupts }));
  }
}

main(process.argv.slice(2));

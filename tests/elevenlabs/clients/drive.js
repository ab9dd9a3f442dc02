// Makes and runs each kind of test with ElevenLabs' JavaScript SDK, which throws on any answer of the wrong shape.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ElevenLabsClient } from "@elevenlabs/elevenlabs-js";

const { ELEVENLABS_BASE_URL: baseUrl, ELEVENLABS_API_KEY: apiKey } = process.env;
assert.ok(baseUrl, "Without a base URL, the SDK would call ElevenLabs.");
const { agents, tests, tools } = new ElevenLabsClient({ baseUrl, apiKey }).conversationalAi;

async function ended(id) {
  for (;;) {
    const invocation = await tests.invocations.get(id);
    const pending = invocation.bucketingStatus === "pending" || invocation.testRuns.some((r) => r.status === "pending");
    if (!pending) return invocation;
    await sleep(50);
  }
}

const parameters = { type: "object", properties: { order: { type: "string", description: "Its number" } } };
const tool = await tools.create({
  toolConfig: { type: "client", name: "find_order", description: "Finds an order", parameters, expectsResponse: true },
  responseMocks: [{ mockResult: "shipped" }],
});
const { agentId } = await agents.create({
  name: "Shop",
  conversationConfig: { agent: { prompt: { prompt: "Help with orders.", toolIds: [tool.id] } } },
});

const asks = (message) => [{ role: "user", message, timeInCallSecs: 0 }];
const kinds = {
  llm: (word) => ({ chatHistory: asks("Hi"), successCondition: `It says ${word}` }),
  tool: (order) => ({
    chatHistory: asks("Where is order A7?"),
    toolCallParameters: {
      referencedTool: { id: tool.id, type: "client" },
      parameters: [{ path: "order", eval: { type: "exact", expectedValue: order } }],
    },
  }),
  simulation: (word) => ({
    simulationScenario: JSON.stringify(["Where is order A7?"]),
    simulationMaxTurns: 1,
    successConditions: [`It says ${word}`],
    toolMockConfig: { mockingStrategy: "all" },
  }),
};
const due = new Map();
for (const [type, right] of Object.entries({ llm: "Hello", tool: "A7", simulation: "shipped" })) {
  for (const [status, value] of Object.entries({ passed: right, failed: "nonsense" })) {
    due.set((await tests.create({ type, name: `${type} ${status}`, ...kinds[type](value) })).id, status);
  }
}

const started = await agents.runTests(agentId, { tests: [...due.keys()].map((testId) => ({ testId })), repeatCount: 2 });
const invocation = await ended(started.id);
assert.equal(invocation.testRuns.length, 12);
for (const run of invocation.testRuns) {
  assert.equal(run.status, due.get(run.testId), `${run.testName}: ${run.conditionResult.rationale.summary}`);
  assert.equal(run.conditionResult.result, run.status === "passed" ? "success" : "failure");
  assert.equal(run.testInfo.type, run.testName.split(" ")[0]);
  assert.ok(run.agentResponses.length);
}
assert.deepEqual(new Map(invocation.resultGroups.map((group) => [group.testId, group.buckets[0].status])), due);

const failed = invocation.testRuns.find((run) => run.status === "failed");
await tests.invocations.resubmit(started.id, { agentId, testRunIds: [failed.testRunId] });
await ended(started.id);
await tests.invocations.cancel(started.id);
assert.equal((await tests.invocations.update(started.id, { name: "Nightly" })).name, "Nightly");
const { results } = await tests.invocations.list({ agentId });
assert.deepEqual(results.map((row) => [row.title, row.passedCount, row.failedCount]), [["Nightly", 6, 6]]);

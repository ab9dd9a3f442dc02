// Takes an agent from a draft to a release, with nothing but the generated types.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { components, paths } from "./greenroom.js";

const [baseUrl, key, modelUrl] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
const params = { path: { agent: "support" } };

const document: components["schemas"]["Document"] = {
  model: { name: "openai/gpt-4o-mini", base_url: modelUrl },
  tests: [{ name: "greets", turns: [{ user: "Hi", expect: { reply_match: ["Hello"] } }] }],
};
const saved = await api.PUT("/v1/agents/{agent}/draft", { params, body: document });
assert(saved.data?.content_hash, saved.error?.detail);
const publishing = { params, body: { expected_content_hash: saved.data.content_hash } };

const early = await api.POST("/v1/agents/{agent}/releases", publishing);
assert.equal(early.error?.code, "tests_required");

const started = await api.POST("/v1/agents/{agent}/runs", { params, body: { repeat: 2 } });
assert(started.data, started.error?.detail);
const path = { run_id: started.data.id };
const run = await api.GET("/v1/runs/{run_id}", { params: { path, query: { wait: 60 } } });
assert.equal(run.data?.status, "passed");

const trials = await api.GET("/v1/runs/{run_id}/trials", { params: { path } });
assert(trials.data?.items.length === 2);
const trial = await api.GET("/v1/trials/{trial_id}", { params: { path: { trial_id: trials.data.items[0].id } } });
assert(trial.data);
const reply: string = trial.data.turns[0].replies[0].text;
assert.equal(reply, "Hello");
assert(trial.data.checks.some((check) => check.check === "reply_match" && check.passed));

const release = await api.POST("/v1/agents/{agent}/releases", publishing);
assert.equal(release.data?.number, 1);
console.log(`The generated client drove ${path.run_id} to a release.`);

// @ts-expect-error A misspelt field must not compile.
const misspelt: components["schemas"]["RunRequest"] = { repeats: 2 };
// @ts-expect-error Nor must a status that no run has.
const unknown: components["schemas"]["Run"]["status"] = "green";

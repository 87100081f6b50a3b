// What the extension reads of `check --json` and `run --events`. See docs/events.md.

export type Place = { file: string; line: number };
export type Problem = Place & { severity: "error" | "warning"; message: string };
export type Sample = Place & { id: string; values: [string, string][] };
export type Scenario = Place & { name: string; tags: string[]; count: number; samples: Sample[] };
export type Listing = {
  problems: Problem[];
  name?: string;
  files?: string[];
  scenarios?: Scenario[];
};

export type Outline = { name: string; rows: [first: number, count: number][] };
export type Verdict = "pass" | "fail" | "error" | "inconclusive" | "none";
export type Suspect = { component: string; type: string; probability: number };

export type Mismatch = {
  path: string;
  expected: string;
  actual: string;
  source?: Place;
  rule?: string;
};

export type Interaction = {
  component: string;
  verdict: Verdict;
  summary?: string;
  mismatches?: Mismatch[];
  hint?: string;
  chain?: string[];
  source?: Place;
};

export type Result = {
  index: number;
  id: string;
  verdict: Verdict;
  micros?: number;
  interactions: Interaction[];
  row?: Place;
};

export type Event =
  | { event: "started" | "explored"; scenarios: Outline[] }
  | { event: "planned"; samples: number[] }
  | ({ event: "judged" } & Result)
  | { event: "settled" }
  | { event: "late"; index: number; id: string; interaction: Interaction }
  | { event: "finished"; ending: { kind: string; reason?: string }; suspects: Suspect[] };

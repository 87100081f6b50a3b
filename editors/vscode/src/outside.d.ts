// The types of VS Code and of Node come from npm, which the checks do without. So they are `any`,
// and only the extension's own types are checked.

declare module "node:*";

declare module "vscode" {
  // @ts-expect-error: only a module that is not found has every name as a type too.
  import api = require("absent");
  export = api;
}

declare const process: { pid: number; env: Record<string, string> };
declare const Buffer: { byteLength(text: string): number; concat(pieces: Buffer[]): Buffer };

type Buffer = {
  length: number;
  indexOf(text: string): number;
  subarray(start: number): Buffer;
  toString(encoding: string, start: number, end: number): string;
};

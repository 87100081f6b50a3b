// The files that a user has chosen. None is read until the project asks for it.

import { members } from "./zip.js";

/**
 * @typedef {object} Chosen
 * @property {string} path
 * @property {number} size
 * @property {() => Promise<Blob>} read
 */

/**
 * @typedef {object} Choice
 * @property {Chosen[]} files
 * @property {boolean} isLoose They were chosen one by one, so they have names and no folders.
 */

const IGNORED = new Set([".git", ".hg", ".svn", ".soapstone", "node_modules", "__MACOSX"]);

/**
 * @param {string} path
 * @param {File} file
 * @returns {Chosen}
 */
const chosen = (path, file) => ({ path, size: file.size, read: async () => file });

/**
 * Leaves out what is no part of a project, and the name of a folder that holds all the rest.
 * @param {Chosen[]} files
 * @returns {Choice}
 */
function tidy(files) {
  const kept = files.filter(({ path }) => !path.split("/").some((part) => IGNORED.has(part)));
  const top = `${kept[0]?.path.split("/")[0]}/`;
  const from = kept.every(({ path }) => path.startsWith(top)) ? top.length : 0;
  return { files: kept.map((file) => ({ ...file, path: file.path.slice(from) })), isLoose: false };
}

/**
 * @param {File[]} files What a file input holds.
 * @returns {Promise<Choice>}
 */
export async function picked(files) {
  if (files[0]?.webkitRelativePath) {
    return tidy(files.map((file) => chosen(file.webkitRelativePath, file)));
  }
  if (files.length === 1 && /\.zip$/i.test(files[0].name)) return tidy(await members(files[0]));
  return { files: files.map((file) => chosen(file.name, file)), isLoose: true };
}

/**
 * @param {DataTransfer} transfer
 * @returns {Promise<Choice>}
 */
export async function dropped(transfer) {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.some((entry) => entry.isDirectory)) return picked([...transfer.files]);
  return tidy((await Promise.all(entries.map(walk))).flat());
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Chosen[]>}
 */
async function walk(entry) {
  if (IGNORED.has(entry.name)) return [];
  if (entry.isFile) {
    const leaf = /** @type {FileSystemFileEntry} */ (entry);
    const file = await new Promise((resolve, reject) => leaf.file(resolve, reject));
    return [chosen(entry.fullPath.slice(1), file)];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return found.flat(2);
    found.push(await Promise.all(batch.map(walk)));
  }
}

/**
 * A file's content in Base64.
 * @param {Chosen} file
 * @returns {Promise<string>}
 */
export async function content(file) {
  try {
    const [blob, reader] = [await file.read(), new FileReader()];
    return await new Promise((resolve, reject) => {
      reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
      reader.onerror = () =>
        reject(new Error("it has changed since you chose it; choose it again"));
      reader.readAsDataURL(blob);
    });
  } catch (error) {
    const cause = error instanceof Error ? error.message : error;
    throw new Error(`${file.path} cannot be read: ${cause}`);
  }
}

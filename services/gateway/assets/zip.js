// Lists a zip file, and inflates only the members that are asked for.

const END = 0x06054b50;
const MEMBER = 0x02014b50;
const DEFLATED = 8;

/**
 * @param {Blob} blob
 * @param {number} from
 * @param {number} length
 */
async function view(blob, from, length) {
  return new DataView(await blob.slice(from, from + length).arrayBuffer());
}

/**
 * @param {File} zip
 * @returns {Promise<import("./files.js").Chosen[]>}
 */
export async function members(zip) {
  // The record that ends the file may be followed by a comment of up to 65,535 bytes.
  const tail = await view(zip, Math.max(0, zip.size - 65_557), 65_557);
  let end = tail.byteLength - 22;
  while (end >= 0 && tail.getUint32(end, true) !== END) end--;
  if (end < 0) throw new Error(`${zip.name} is not a zip file`);
  const list = await view(zip, tail.getUint32(end + 16, true), tail.getUint32(end + 12, true));
  const found = [];
  let at = 0;
  while (at + 46 <= list.byteLength && list.getUint32(at, true) === MEMBER) {
    const entry = new DataView(list.buffer, at, 46);
    const [name, extra, comment] = [28, 30, 32].map((field) => entry.getUint16(field, true));
    const path = new TextDecoder().decode(list.buffer.slice(at + 46, at + 46 + name));
    const size = entry.getUint32(24, true);
    found.push({ path: path.replaceAll("\\", "/"), size, read: () => inflate(zip, entry) });
    at += 46 + name + extra + comment;
  }
  if (found.length === 0 || found.length !== tail.getUint16(end + 10, true)) {
    throw new Error(`${zip.name} is empty, damaged or in the Zip64 format; choose its folder`);
  }
  return found.filter(({ path }) => !path.endsWith("/"));
}

/**
 * @param {File} zip
 * @param {DataView} entry The member's entry in the central directory.
 * @returns {Promise<Blob>}
 */
async function inflate(zip, entry) {
  const method = entry.getUint16(10, true);
  if (entry.getUint16(8, true) & 1) throw new Error("it is encrypted");
  if (method !== 0 && method !== DEFLATED) throw new Error("it is not compressed with Deflate");
  const offset = entry.getUint32(42, true);
  const header = await view(zip, offset, 30);
  const start = offset + 30 + header.getUint16(26, true) + header.getUint16(28, true);
  const packed = zip.slice(start, start + entry.getUint32(20, true));
  if (method !== DEFLATED) return packed;
  let left = entry.getUint32(24, true);
  const bounded = new TransformStream({
    transform(piece, out) {
      left -= piece.byteLength;
      if (left < 0) throw new Error("it is larger than the zip file says");
      out.enqueue(piece);
    },
  });
  const bytes = packed.stream().pipeThrough(new DecompressionStream("deflate-raw"));
  return new Response(bytes.pipeThrough(bounded)).blob().catch(() => {
    throw new Error("it is damaged");
  });
}

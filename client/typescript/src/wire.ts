/** The protocol's rule for bytes: a field `x` that is not UTF-8 travels as `x_base64`. */

import { Buffer } from "node:buffer";

export type Json = Record<string, unknown>;
/** Text, or exact bytes: a path that is not UTF-8, or binary content. */
export type Bytes = string | Uint8Array;

/** The most bytes of content in one request or reply. */
export const CHUNK_BYTES = 4 << 20;

export function toBuffer(data: Bytes): Buffer {
  return typeof data === "string" ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** Each piece with its offset. Empty data is one empty piece. */
export function* chunks(data: Buffer): Generator<[number, Buffer]> {
  for (let offset = 0; offset < Math.max(data.length, 1); offset += CHUNK_BYTES) {
    yield [offset, data.subarray(offset, offset + CHUNK_BYTES)];
  }
}

export function putBytes(key: string, data: Bytes | undefined): Json {
  if (data === undefined) return {};
  return typeof data === "string" ? { [key]: data } : { [`${key}_base64`]: toBuffer(data).toString("base64") };
}

export function putList(key: string, items: readonly Bytes[]): Json {
  if (items.every((item) => typeof item === "string")) return { [key]: items };
  return { [`${key}_base64`]: items.map((item) => toBuffer(item).toString("base64")) };
}

export function getBytes(result: Json, key: string): Buffer {
  const exact = result[`${key}_base64`];
  return typeof exact === "string" ? Buffer.from(exact, "base64") : Buffer.from((result[key] ?? "") as string);
}

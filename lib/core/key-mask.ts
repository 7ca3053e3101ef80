const COLON = 0x3a;
const LOWER_A = 0x61;
const LOWER_Z = 0x7a;

/**
 * Hides the identifiers in a key: `inventory:product:P001` becomes `inventory:product:{id}`.
 * Where every segment is a plain word, any but the first may be a name, so `user:alice:cart`
 * becomes `user:{id}`.
 */
export function maskKey(key: string): string {
  let plainUpTo = 0;
  for (let index = 0; index < key.length; index++) {
    const code = key.charCodeAt(index);
    if (code === COLON && index > plainUpTo) plainUpTo = index + 1;
    else if (code < LOWER_A || code > LOWER_Z) return `${key.slice(0, plainUpTo)}{id}`;
  }
  return plainUpTo === 0 ? key : `${key.slice(0, key.indexOf(':'))}:{id}`;
}

/**
 * Use it instead of a literal for a list that lives as long as a call. Once many of a literal's
 * objects have outlived a collection, V8 makes all later ones in the old generation, where each keeps
 * its finished call in memory. It does not do so for rest parameters, or for instances of a class.
 */
export function arrayOf<T>(...items: T[]): T[] {
  return items;
}

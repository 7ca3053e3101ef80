/**
 * Picks a store's options from the query of its URL. Numbers and `true` or `false` become values;
 * the store checks them like any other option. `prefix` is always text.
 */
export function storeOptionsFromQuery<Options extends object>(
  query: Record<string, unknown> | undefined,
  names: readonly (keyof Options & string)[],
): Options {
  const given = Object.entries(query ?? {}).filter(([name]) => names.includes(name as never));
  return Object.fromEntries(
    given.map(([name, text]) => [name, name === 'prefix' ? text : literal(String(text))]),
  ) as Options;
}

function literal(text: string): unknown {
  if (text === 'true' || text === 'false') return text === 'true';
  return /^\d+$/.test(text) ? Number(text) : text;
}
